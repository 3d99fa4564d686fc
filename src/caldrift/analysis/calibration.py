"""Calibration measures: arrays in, one number out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caldrift.errors import CaldriftError

Floats = NDArray[np.float64]
CONFIDENT = 0.90  # CDUR 5.6: a wrong answer at or above this is "wrong and confident".


def _checked(confidence: ArrayLike, correct: ArrayLike) -> tuple[Floats, Floats]:
    stated, outcome = np.asarray(confidence, dtype=float), np.asarray(correct, dtype=float)
    if stated.ndim != 1 or stated.shape != outcome.shape:
        raise CaldriftError(
            f"confidence and correct must be lists of one length, not {stated.shape} and {outcome.shape}"
        )
    if not stated.size:
        raise CaldriftError("calibration needs at least one response")
    if not ((stated >= 0) & (stated <= 1)).all():
        raise CaldriftError("every confidence must lie in [0, 1]; leave out responses that state none")
    if not ((outcome == 0) | (outcome == 1)).all():
        raise CaldriftError("correct must hold only true and false, or 1 and 0")
    return stated, outcome


def bin_of(confidence: ArrayLike, bins: int = 10) -> NDArray[np.intp]:
    """Bins are [0, 0.1) ... [0.9, 1]. Stated confidences sit on edges, so rounding error must not move them down."""
    if not isinstance(bins, int | np.integer) or not 1 <= bins <= 10**6:
        raise CaldriftError(f"bins must be a whole number from 1 to a million, not {bins!r}")
    return np.minimum((np.asarray(confidence, dtype=float) * bins + 1e-9).astype(np.intp), bins - 1)


def ece(confidence: ArrayLike, correct: ArrayLike, bins: int = 10) -> float:
    """Expected calibration error over equal-width bins (CDUR, Equation 6)."""
    stated, outcome = _checked(confidence, correct)
    return float(np.abs(np.bincount(bin_of(stated, bins), stated - outcome)).sum() / stated.size)


def brier(confidence: ArrayLike, correct: ArrayLike) -> float:
    stated, outcome = _checked(confidence, correct)
    return float(np.mean((stated - outcome) ** 2))


def auroc(score: ArrayLike, correct: ArrayLike) -> float:
    """The chance that a right answer outscores a wrong one, ties counting half. NaN without both kinds."""
    levels = np.unique(np.asarray(score, dtype=float), return_inverse=True)[1]
    outcome = np.asarray(correct, dtype=float)
    return float(auroc_of_counts(np.bincount(levels, outcome), np.bincount(levels, 1 - outcome)))


def auroc_of_counts(right: NDArray[Any], wrong: NDArray[Any]) -> Floats:
    """AUROC from the numbers of right and wrong answers at each score, in rising order along the last axis."""
    outscored = np.cumsum(wrong, axis=-1) - wrong / 2
    with np.errstate(invalid="ignore"):
        return (right * outscored).sum(axis=-1) / (right.sum(axis=-1) * wrong.sum(axis=-1))
