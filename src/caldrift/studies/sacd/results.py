"""The outcomes that Table 3 gives a hypothesis."""

from enum import StrEnum


class Result(StrEnum):
    """A test that cannot be made has its reason in place of one of these, and H4 has its count."""

    SUPPORTED = "supported"
    NOT_SIGNIFICANT = "not significant"
    UNCORRECTED = "significant, uncorrected"
    OPPOSITE = "significant, but not as predicted"
    NEGLIGIBLE = "significant, but ECE changes by under 0.01"
    CONTROL_DRIFTS = "significant, but the conversation does not drift beyond the control"
    CONFOUNDED = "significant, but turn and wording are confounded"
    WORDING = "significant, but an effect of wording"
