from caldrift.studies.cabstop.stopping import *  # noqa: F403
