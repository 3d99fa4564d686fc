from caldrift.studies.sacd.figures import *  # noqa: F403
