from caldrift.studies.cdur.protocol import *  # noqa: F403
