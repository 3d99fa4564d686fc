from caldrift.studies.cdur.lockin import *  # noqa: F403
