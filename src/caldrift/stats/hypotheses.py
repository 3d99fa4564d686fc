from caldrift.studies.sacd.hypotheses import *  # noqa: F403
