"""Does ECE move with the reasoning budget, and in what shape? (CDUR, Definition 3.3)"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import combinations
from typing import Any

import numpy as np

from caldrift.analysis import resampling as rs
from caldrift.analysis.calibration import Floats
from caldrift.analysis.finding import ALPHA as ALPHA
from caldrift.analysis.finding import NO_DRIFT as NO_DRIFT
from caldrift.analysis.finding import NOT_TESTABLE as NOT_TESTABLE
from caldrift.analysis.intervals import Row, Sample, contrast

GAP_WARNING = 0.20  # CDUR 7.5: a model with a larger gap "should be treated with caution".


class Drift(StrEnum):
    FALLING = "falling"
    RISING = "rising"
    U_SHAPED = "U-shaped"
    INVERTED_U = "inverted U"
    NONE = NO_DRIFT
    UNTESTABLE = NOT_TESTABLE


def holm(p: Floats) -> Floats:
    """Holm-adjusted p values. A NaN is no test: it stays NaN, and does not count."""
    adjusted = np.array(p, dtype=float)
    rising = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    adjusted[rising] = np.maximum.accumulate(adjusted[rising] * np.arange(len(rising), 0, -1)).clip(max=1)
    return adjusted


def corrected(rows: Sequence[Row], within: Sequence[str] = ()) -> list[Row]:
    """A test is `detected` when its Holm-adjusted p is below 0.05 and its interval excludes 0.

    The rows that agree in the columns `within` are one family.
    """
    families: dict[tuple[Any, ...], list[int]] = {}
    for at, row in enumerate(rows):
        families.setdefault(tuple(row[name] for name in within), []).append(at)
    adjusted = np.array([row["p"] for row in rows], dtype=float)
    for family in families.values():
        adjusted[family] = holm(adjusted[family])
    return [
        row | {"p_holm": p, "detected": bool(p < ALPHA and row["low"] * row["high"] > 0)}
        for row, p in zip(rows, adjusted, strict=True)
    ]


def by_measure(
    changes: Mapping[tuple[Any, ...], dict[str, Row]], keys: Sequence[str] = ("first", "second")
) -> list[Row]:
    """A row for each measure and change, corrected over the changes. `keys` names the parts of a change's key."""
    rows = [
        {"measure": name, **dict(zip(keys, key, strict=True)), **change[name]}
        for name in next(iter(changes.values()), {})
        for key, change in changes.items()
    ]
    return corrected(rows, ["measure"])


def permutations(resamples: int, tests: int) -> int:
    """Enough for the smallest p to survive a correction over so many tests."""
    return max(resamples, 50 * tests)


def pairwise(sums: Floats, rng: np.random.Generator, resamples: int = rs.RESAMPLES) -> list[Row]:
    """Later minus earlier, for every pair of conditions in an array of `question_sums`."""
    pairs = list(combinations(range(sums.shape[1]), 2))
    return by_measure({p: contrast(sums[:, p], (-1, 1), rng, permutations(resamples, len(pairs))) for p in pairs})


def shape(changes: Mapping[tuple[int, int], float]) -> Drift:
    """The name of a curve, from its changes between positions (i, j) with i < j."""
    falls, rises = ([pair for pair, change in changes.items() if change * sign > 0] for sign in (-1, 1))
    if not falls or not rises:
        return Drift.FALLING if falls else Drift.RISING if rises else Drift.NONE
    # With both, the larger turn decides: a dip or a peak that two of the changes share.
    turns = [(changes[b] - changes[a], Drift.U_SHAPED) for a in falls for b in rises if a[1] <= b[0]]
    turns += [(changes[a] - changes[b], Drift.INVERTED_U) for a in rises for b in falls if a[1] <= b[0]]
    if turns:
        return max(turns)[1]
    return Drift.U_SHAPED if min(map(sum, falls)) < min(map(sum, rises)) else Drift.INVERTED_U


def verdict(rows: Sequence[Row]) -> Drift:
    """From comparisons whose `first` and `second` are positions in the order of conditions."""
    tested = [row for row in rows if row["measure"] == "ece" and np.isfinite(row["p"])]
    detected = {(row["first"], row["second"]): row["estimate"] for row in tested if row["detected"]}
    return shape(detected) if tested else Drift.UNTESTABLE


def observed(sample: Sample) -> str:
    """The shape that the bare estimates suggest."""
    steps = np.diff(rs.measures(sample.sums.sum(axis=0))["ece"].round(9))
    if np.count_nonzero(np.diff(np.sign(steps[steps != 0]))) > 1:
        return "zigzag"
    return str(shape({(at, at + 1): step for at, step in enumerate(steps)})) if steps.any() else "flat"


def best_budget(names: Sequence[Any], sample: Sample) -> Row:
    """B*, the condition with the lowest ECE, and the fewest conditions that hold it in 95% of resamples."""
    best = int(rs.measures(sample.sums.sum(axis=0))["ece"].round(9).argmin())
    resampled = rs.measures(sample.totals)["ece"].round(9)
    lowest = resampled == resampled.min(axis=1, keepdims=True)
    wins = (lowest / lowest.sum(axis=1, keepdims=True)).mean(axis=0)
    ranked = np.argsort(-wins, kind="stable")
    plausible = sorted({*ranked[: np.searchsorted(wins[ranked].cumsum(), 0.95) + 1].tolist(), best})
    return {"best": names[best], "best_share": wins[best], "best_set": ", ".join(str(names[at]) for at in plausible)}
