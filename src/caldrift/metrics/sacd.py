from caldrift.studies.sacd.tables import *  # noqa: F403
