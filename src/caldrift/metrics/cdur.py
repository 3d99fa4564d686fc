from caldrift.studies.cdur.tables import *  # noqa: F403
