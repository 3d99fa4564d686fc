"""Calibration measures: arrays in, one number out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caldrift.errors import CaldriftError

Floats = NDArray[np.float64]
CONFIDENT = 0.90  # CDUR 5.6: a wrong answer at or above this is "wrong and confident".
MOST_BINS = 200  # For tables and intervals, which keep a sum for every question and bin.
EDGE = 5e-8  # A confidence this little below an edge is on it: 0.7 that was once a float32 is 0.69999999.


def as_floats(values: ArrayLike) -> Floats:
    """Short floats are taken as the decimals that they print as."""
    array = np.asarray(values)
    return (array.astype(str) if array.dtype in (np.float16, np.float32) else array).astype(float, copy=False)


def _checked(confidence: ArrayLike, correct: ArrayLike) -> tuple[Floats, Floats]:
    try:
        stated, outcome = as_floats(confidence), as_floats(correct)
    except (TypeError, ValueError) as fault:
        raise CaldriftError(f"confidence and correct must hold numbers, with none missing ({fault})") from None
    if stated.ndim != 1 or stated.shape != outcome.shape:
        raise CaldriftError(
            f"confidence and correct must be lists of one length, not {stated.shape} and {outcome.shape}"
        )
    if not stated.size:
        raise CaldriftError("calibration needs at least one response")
    if not (inside := (stated >= 0) & (stated <= 1)).all():
        raise CaldriftError(
            f"every confidence must lie in [0, 1], unlike {stated[~inside][0]:g}; leave out responses that state none"
        )
    if not (binary := (outcome == 0) | (outcome == 1)).all():
        raise CaldriftError(f"correct must hold only true and false, or 1 and 0, not {outcome[~binary][0]:g}")
    return stated, outcome


def checked_bins(bins: int, most: int = MOST_BINS) -> int:
    """The number of bins, or an error that says what is allowed."""
    if isinstance(bins, bool) or not isinstance(bins, int | np.integer) or not 1 <= bins <= most:
        raise CaldriftError(f"bins must be a whole number from 1 to {most:,}, not {bins!r}")
    return int(bins)


def bin_of(confidence: ArrayLike, bins: int = 10) -> NDArray[np.intp]:
    """Bins are [0, 0.1) ... [0.9, 1]. Stated confidences sit on edges, so rounding error must not move them down."""
    bins = checked_bins(bins, 10**6)
    return np.minimum(((as_floats(confidence) + EDGE) * bins).astype(np.intp), bins - 1)


def ece(confidence: ArrayLike, correct: ArrayLike, bins: int = 10) -> float:
    """Expected calibration error over equal-width bins (CDUR, Equation 6).

    >>> ece(confidence=[1.0, 1.0, 1.0, 1.0], correct=[True, False, True, False])
    0.5
    """
    stated, outcome = _checked(confidence, correct)
    return float(np.abs(np.bincount(bin_of(stated, bins), stated - outcome)).sum() / stated.size)


def rms_calibration_error(confidence: ArrayLike, correct: ArrayLike, last_bin: bool = True) -> float:
    """The root mean square of confidence minus accuracy, over bins of 100 responses in order of confidence.

    The last bin takes the remainder, and ties keep their order. Without `last_bin`, that bin's error counts as 0, as
    it does in the script of Humanity's Last Exam. NaN where no bin is left.
    """
    if not (size := np.size(confidence)) or (size < 200 and not last_bin):
        return np.nan
    stated, outcome = _checked(confidence, correct)
    place = np.minimum(np.arange(size) // 100, max(size // 100 - 1, 0))
    squares = np.bincount(place, (stated - outcome)[np.argsort(stated, kind="stable")]) ** 2 / np.bincount(place)
    return float(np.sqrt((squares if last_bin else squares[:-1]).sum() / size))


def brier(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The mean squared difference between confidence and being right."""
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
