from caldrift.studies.sacd.protocol import *  # noqa: F403
