from caldrift.analysis.drift import *  # noqa: F403
