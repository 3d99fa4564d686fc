from caldrift.studies.sacd.turns import *  # noqa: F403
