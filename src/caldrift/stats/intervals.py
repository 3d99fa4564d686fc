from caldrift.analysis.intervals import *  # noqa: F403
