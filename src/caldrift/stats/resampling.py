from caldrift.analysis.resampling import *  # noqa: F403
