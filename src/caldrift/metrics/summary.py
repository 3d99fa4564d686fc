from caldrift.analysis.summary import *  # noqa: F403
