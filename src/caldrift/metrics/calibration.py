from caldrift.analysis.calibration import *  # noqa: F403
