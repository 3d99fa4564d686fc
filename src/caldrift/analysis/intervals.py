"""95% intervals on every measure, and paired comparisons between conditions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from caldrift.analysis import resampling as rs
from caldrift.analysis.calibration import Floats, bin_of
from caldrift.analysis.summary import scored

ESTIMATE = ["estimate", "low", "high"]
Row = dict[str, object]


def intervals_of(sums: Floats, rng: np.random.Generator, resamples: int = rs.RESAMPLES) -> dict[str, tuple[float, ...]]:
    """From one condition's (question, sum) array: each measure's estimate, low and high."""
    total, totals = sums.sum(axis=0), rs.bootstrap(sums, rng, resamples)
    point, spread = rs.measures(total), rs.measures(totals)
    found = {name: (float(point[name]), *rs.percentiles(spread[name], len(sums))) for name in rs.MEANS}
    low, high = rs.ece_interval(float(point["ece"]), *rs.ece_errors(total, totals), len(sums))
    gap, gap_low, gap_high = found["gap"]
    # ECE is never below the size of the gap. A gap of doubtful sign would add both its tails to the error rate.
    if abs(gap) > rs.SURE * np.nanstd(spread["gap"]):
        low = np.max([low, gap_low, -gap_high])
    return {**found, "ece": (float(point["ece"]), *np.clip([low, high], 0, 1))}


def noise_floor(confidence: Floats, rng: np.random.Generator, simulations: int = 1000) -> tuple[float, float]:
    """The mean and 95th percentile of the ECE that a perfectly calibrated model shows with these confidences."""
    levels, counts = np.unique(np.round(confidence, 3), return_counts=True)
    misses = levels * counts - rng.binomial(counts, levels, (simulations, len(levels)))
    simulated = np.abs(misses @ np.eye(rs.BINS)[bin_of(levels, rs.BINS)]).sum(axis=1) / counts.sum()
    return float(simulated.mean()), float(np.quantile(simulated, 0.95))


def intervals(trials: pd.DataFrame, by: list[str], seed: int = 0) -> pd.DataFrame:
    """One row per group, with seeds pooled. Each measure `x` comes with `x_low` and `x_high`."""
    rows = []
    for key, group in trials.groupby(by, sort=False):
        valid, rng = scored(group), np.random.default_rng(seed)
        row: Row = dict(zip(by, key, strict=True))
        row |= {"n": len(valid), "left_out": (group.status != "ok").sum(), "questions": valid.question_id.nunique()}
        if len(valid):
            found = intervals_of(rs.question_sums(valid, by[0], [key[0]])[:, 0], rng)
            for name, values in (found | {"auroc": rs.auroc_interval(valid, "confidence", rng)}).items():
                row |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
            row["floor"], row["floor_95"] = noise_floor(valid.confidence.to_numpy(float), rng)
        rows.append(row)
    columns = [name + end for name in ("ece", *rs.MEANS, "auroc") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=[*by, "n", "left_out", "questions", *columns, "floor", "floor_95"])


def contrast(
    sums: Floats, weights: Sequence[float], rng: np.random.Generator, resamples: int = rs.RESAMPLES
) -> dict[str, Row]:
    """A weighted sum of conditions, such as (-1, 1), on the questions that have all of them.

    The permutation test reverses the order of a question's conditions, which must negate the weights.
    """
    sums, weight = sums[(sums[..., 0] > 0).all(axis=1)], np.asarray(weights, dtype=float)
    n, names = len(sums), ("ece", *rs.MEANS)
    if n < rs.MIN_QUESTIONS:
        return {name: {"questions": n, **dict.fromkeys([*ESTIMATE, "se", "p"], np.nan)} for name in names}
    total, totals = sums.sum(axis=0), rs.bootstrap(sums, rng, resamples)
    point, spread = rs.measures(total), rs.measures(totals)
    null = rs.measures(rs.swapped(sums, sums[:, ::-1], rng, resamples))
    found: dict[str, Row] = {}
    for name in names:
        estimate, values = float(point[name] @ weight), spread[name] @ weight
        low, high = rs.percentiles(values, n)
        if name == "ece":
            least, most = rs.ece_errors(total, totals)
            under, over = np.where(weight > 0, least, most) @ weight, np.where(weight > 0, most, least) @ weight
            low, high = rs.ece_interval(estimate, under, over, n)
        p = rs.p_value(estimate, null[name] @ weight)
        found[name] = {"questions": n, "estimate": estimate, "low": low, "high": high, "se": values.std(), "p": p}
    return found


def mean_interval(values: pd.Series, seed: int = 0) -> Row:
    """The mean of one value per question, with a sign-flip test against zero."""
    rng, column = np.random.default_rng(seed), values.dropna().to_numpy(float)[:, None]
    row: Row = dict(zip(ESTIMATE, rs.ratio_interval(column, np.ones(len(column)), rng), strict=True))
    enough = len(column) >= rs.MIN_QUESTIONS
    p = rs.p_value(column.sum(), rs.swapped(column, -column, rng)) if enough else np.nan
    return {
        "questions": len(column),
        **row,
        "se": column.std(ddof=1) / len(column) ** 0.5 if enough else np.nan,
        "p": p,
    }


def mean_intervals(table: pd.DataFrame, by: list[str], column: str) -> pd.DataFrame:
    rows = [
        dict(zip(by, key, strict=True)) | mean_interval(group.groupby("question_id")[column].mean())
        for key, group in table.groupby(by, sort=False)
    ]
    return pd.DataFrame(rows, columns=[*by, "questions", *ESTIMATE])
