"""Does ECE move with the reasoning budget, and in what shape? (CDUR, Definition 3.3)"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from caldrift.analysis import resampling as rs
from caldrift.analysis.calibration import Floats
from caldrift.analysis.intervals import ESTIMATE, Row, contrast
from caldrift.analysis.summary import scored

ALPHA = 0.05
GAP_WARNING = 0.20  # CDUR 7.5: a model with a larger gap "should be treated with caution".
NO_DRIFT, NOT_TESTABLE = "no detectable drift", "not testable"


def holm(p: Floats) -> Floats:
    order = np.argsort(p, kind="stable")
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p)))), 1)
    return adjusted


def pairwise(sums: Floats, rng: np.random.Generator, resamples: int = rs.RESAMPLES) -> list[Row]:
    """Later minus earlier, for every pair of conditions and every measure.

    A change is `detected` when its Holm-adjusted permutation p is below 0.05 and its interval excludes zero.
    """
    pairs = list(combinations(range(sums.shape[1]), 2))
    results = [contrast(sums[:, pair], (-1, 1), rng, max(resamples, 50 * len(pairs))) for pair in pairs]
    rows: list[Row] = []
    for name in ("ece", *rs.MEANS):
        p, low, high = (np.array([result[name][field] for result in results]) for field in ("p", "low", "high"))
        adjusted = holm(p)
        detected = (adjusted < ALPHA) & (low * high > 0)
        for at, (first, second) in enumerate(pairs):
            row = {"measure": name, "first": first, "second": second, **results[at][name]}
            rows.append(row | {"p_holm": adjusted[at], "detected": bool(detected[at])})
    return rows


def shape(changes: Mapping[tuple[int, int], float]) -> str:
    """The name of a curve, from its changes between positions (i, j) with i < j."""
    falls, rises = ([pair for pair, change in changes.items() if change * sign > 0] for sign in (-1, 1))
    if not falls or not rises:
        return "falling" if falls else "rising" if rises else NO_DRIFT
    # With both, the larger turn decides: a dip or a peak that two of the changes share.
    turns = [(changes[b] - changes[a], "U-shaped") for a in falls for b in rises if a[1] <= b[0]]
    turns += [(changes[a] - changes[b], "inverted U") for a in rises for b in falls if a[1] <= b[0]]
    return max(turns)[1] if turns else "U-shaped" if min(map(sum, falls)) < min(map(sum, rises)) else "inverted U"


def verdict(rows: Sequence[Row]) -> str:
    tested = [row for row in rows if row["measure"] == "ece" and np.isfinite(row["p"])]  # type: ignore[call-overload]
    detected = {(row["first"], row["second"]): row["estimate"] for row in tested if row["detected"]}
    return shape(detected) if tested else NOT_TESTABLE  # type: ignore[arg-type]


def _sums(trials: pd.DataFrame) -> tuple[list[str], Floats]:
    conditions = list(trials.condition.unique())
    return conditions, rs.question_sums(scored(trials), "condition", conditions)


def comparisons(trials: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    rows = []
    for model, group in trials.groupby("model", sort=False):
        names, sums = _sums(group)
        for row in pairwise(sums, np.random.default_rng(seed)):
            rows.append({"model": model} | row | {key: names[row[key]] for key in ("first", "second")})  # type: ignore[call-overload]
    columns = ["model", "measure", "first", "second", "questions", *ESTIMATE, "se", "p", "p_holm", "detected"]
    return pd.DataFrame(rows, columns=columns)


def _best_budget(names: list[str], sums: Floats, seed: int) -> Row:
    """B*, the condition with the lowest ECE, and the fewest conditions that hold it in 95% of resamples."""
    point = np.nan_to_num(rs.measures(sums.sum(axis=0))["ece"], nan=np.inf).round(9)
    resampled = np.nan_to_num(rs.measures(rs.bootstrap(sums, np.random.default_rng(seed)))["ece"], nan=np.inf).round(9)
    lowest = resampled == resampled.min(axis=1, keepdims=True)
    wins = (lowest / lowest.sum(axis=1, keepdims=True)).mean(axis=0)
    ranked = np.argsort(-wins, kind="stable")
    plausible = sorted({*ranked[: np.searchsorted(wins[ranked].cumsum(), 0.95) + 1], point.argmin()})
    known = point[np.isfinite(point)]
    steps = {(at, at + 1): step for at, step in enumerate(np.diff(known))}
    path = np.sign([step for step in steps.values() if step])
    return {
        "observed": "zigzag" if np.count_nonzero(np.diff(path)) > 1 else shape(steps).replace(NO_DRIFT, "flat"),
        "best": names[point.argmin()],
        "best_share": wins[point.argmin()],
        "best_set": ", ".join(names[at] for at in plausible),
    }


def verdicts(trials: pd.DataFrame, compared: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Per model: the tested shape, the shape that the bare estimates suggest, B*, and the paper's warning."""
    rows = []
    for model, group in trials.groupby("model", sort=False):
        names, sums = _sums(group)
        position = {name: at for at, name in enumerate(names)}
        own = compared[compared.model == model]
        found = verdict(own.assign(**{key: own[key].map(position) for key in ("first", "second")}).to_dict("records"))
        row: Row = {"model": model, "verdict": found}
        if found == NOT_TESTABLE:
            few = f"no two conditions share {rs.MIN_QUESTIONS} questions with valid trials"
            row["reason"] = few if len(names) > 1 else "there is only one condition"
        else:
            row |= _best_budget(names, sums, seed)
        gaps = rs.measures(sums.sum(axis=0))["gap"].round(9)
        rows.append(row | {"gap_warning": ", ".join(np.array(names)[gaps > GAP_WARNING])})
    columns = ["model", "verdict", "reason", "observed", "best", "best_share", "best_set", "gap_warning"]
    return pd.DataFrame(rows, columns=columns)
