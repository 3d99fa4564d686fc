from caldrift.analysis.robustness import *  # noqa: F403
