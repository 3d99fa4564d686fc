from caldrift.studies.cdur.signatures import *  # noqa: F403
