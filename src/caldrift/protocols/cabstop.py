from caldrift.studies.cabstop.protocol import *  # noqa: F403
