from caldrift.studies.cabstop.policies import *  # noqa: F403
