"""The measures that are means over responses. One entry here gives its value, its interval and its comparisons."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from caldrift.analysis.calibration import CONFIDENT, EDGE, Floats


class Scored(NamedTuple):
    """Responses that have both a confidence and a grade."""

    confidence: Floats
    correct: Floats
    tokens: Floats

    @classmethod
    def of(cls, valid: pd.DataFrame) -> Self:
        return cls(*(valid[name].to_numpy(float, na_value=np.nan) for name in cls._fields))


MEANS: dict[str, Callable[[Scored], Floats]] = {
    "confidence": lambda r: r.confidence,
    "accuracy": lambda r: r.correct,
    "gap": lambda r: r.confidence - r.correct,
    "brier": lambda r: (r.confidence - r.correct) ** 2,
    "wrong_confident_rate": lambda r: (1 - r.correct) * (r.confidence >= CONFIDENT - EDGE),
    "tokens": lambda r: r.tokens,
}


def extremes(least_confidence: float) -> dict[str, tuple[float, float]]:
    """The least and the most that one response can score, for each of MEANS that depends on the grade."""
    corners = Scored(np.array([least_confidence, 1.0] * 2), np.array([0.0, 0.0, 1.0, 1.0]), np.ones(4))
    values = {name: per_response(corners) for name, per_response in MEANS.items()}
    return {name: (float(v.min()), float(v.max())) for name, v in values.items() if (v[:2] != v[2:]).any()}
