from caldrift.studies.cabstop.figures import *  # noqa: F403
