from caldrift.studies.cdur.figures import *  # noqa: F403
