"""95% intervals on every measure, and paired comparisons between conditions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from caldrift.analysis import resampling as rs
from caldrift.analysis.calibration import Floats, bin_of
from caldrift.analysis.measures import MEANS
from caldrift.analysis.summary import counts, scored

ESTIMATE = ["estimate", "low", "high"]
NAMES = ("ece", *MEANS, "auroc")
_BOUNDED = [name + end for name in NAMES for end in ("", "_low", "_high")]
COLUMNS = ["n", "left_out", "questions", *_BOUNDED, "floor", "floor_95", "doubtful"]
Row = dict[str, Any]


def _untested(questions: int) -> Row:
    return {"questions": questions, **dict.fromkeys([*ESTIMATE, "se", "p"], np.nan)}


def _levels(sums: Floats, totals: Floats) -> dict[str, tuple[float, ...]]:
    total = sums.sum(axis=0)
    point, spread = rs.measures(total), rs.measures(totals)
    found = {name: (float(point[name]), *rs.percentiles(spread[name], len(sums))) for name in MEANS}
    low, high = rs.ece_interval(float(point["ece"]), *rs.ece_errors(total, totals), len(sums))
    gap, gap_low, gap_high = found["gap"]
    # ECE is never below the size of the gap. A gap of doubtful sign would add both its tails to the error rate.
    if abs(gap) > rs.SURE * np.nanstd(spread["gap"]):
        low = np.max([low, gap_low, -gap_high])
    return {**found, "ece": (float(point["ece"]), *np.clip([low, high], 0, 1))}


def _changes(sums: Floats, totals: Floats, weight: Floats, rng: np.random.Generator, resamples: int) -> dict[str, Row]:
    n, total = len(sums), sums.sum(axis=0)
    point, spread = rs.measures(total), rs.measures(totals)
    null = rs.measures(rs.swapped(sums, sums[:, ::-1], rng, resamples))
    found: dict[str, Row] = {}
    for name in ("ece", *MEANS):
        estimate, values = float(point[name] @ weight), spread[name] @ weight
        low, high = rs.percentiles(values, n)
        if name == "ece":
            least, most = rs.ece_errors(total, totals)
            under, over = np.where(weight > 0, least, most) @ weight, np.where(weight > 0, most, least) @ weight
            low, high = np.clip(
                rs.ece_interval(estimate, under, over, n), weight.clip(max=0).sum(), weight.clip(0).sum()
            )
        p = rs.p_value(estimate, null[name] @ weight)
        found[name] = {"questions": n, "estimate": estimate, "low": low, "high": high, "se": values.std(), "p": p}
    return found


@dataclass(frozen=True)
class Sample:
    """Conditions on the same questions, with one set of resamples that all their intervals and comparisons share."""

    sums: Floats  # (question, condition, sum)
    totals: Floats  # (resample, condition, sum)
    placements: Floats  # (question, condition, wrong or right, count or sum)
    aurocs: Floats  # (resample, condition)

    @classmethod
    def draw(
        cls, valid: pd.DataFrame, by: str, levels: Sequence[object], seed: int, resamples: int, bins: int = 10
    ) -> Self:
        """Every question of `valid` must have every level."""
        sums, placements = rs.question_sums(valid, by, levels, bins), rs.placement_sums(valid, by, levels)
        both = np.concatenate([sums, placements.reshape(*sums.shape[:2], 4)], axis=-1)
        totals = rs.bootstrap(both, np.random.default_rng(seed), resamples)
        aurocs = rs.auroc_of(totals[..., -4:].reshape(resamples, -1, 2, 2), placements.sum(axis=0))
        return cls(sums, totals[..., :-4], placements, np.clip(aurocs, 0, 1))

    def of(self, conditions: list[int]) -> "Sample":
        return Sample(*(array[:, conditions] for array in (self.sums, self.totals, self.placements, self.aurocs)))

    @property
    def auroc(self) -> Floats:
        return rs.auroc_of(self.placements.sum(axis=0), self.placements.sum(axis=0))

    def level(self) -> Row:
        """The first condition's measures. Each measure `x` comes with `x_low` and `x_high`."""
        found = _levels(self.sums[:, 0], self.totals[:, 0])
        found["auroc"] = rs.auroc_bounds(self.placements[:, 0], self.aurocs[:, 0])
        return {name + end: v for name in NAMES for end, v in zip(("", "_low", "_high"), found[name], strict=True)}

    def change(self, seed: int, permutations: int) -> dict[str, Row]:
        """The second condition minus the first, for each measure."""
        if len(self.sums) < rs.MIN_QUESTIONS:
            return untested(len(self.sums))
        rng, weight = np.random.default_rng([seed, 1]), np.array([-1.0, 1.0])
        return _changes(self.sums, self.totals, weight, rng, permutations) | {"auroc": self._auroc_change()}

    def _auroc_change(self) -> Row:
        """DeLong's test, clustered by question. The rarer of right and wrong answers sets the degrees of freedom."""
        scarce = rs.rarer_outcome(self.placements)
        if scarce < rs.MIN_QUESTIONS:
            return _untested(len(self.sums))
        estimate, se = float(np.diff(self.auroc)[0]), float(np.nanstd(np.diff(self.aurocs)))
        *bounds, p = rs.t_test(estimate, max(se, 1e-9), scarce)
        low, high = np.clip(bounds, -1, 1)
        # No paired test can give less than the chance that every question falls the same way.
        p = max(p, 2.0 ** (1 - len(self.sums)))
        return {"questions": len(self.sums), "estimate": estimate, "low": low, "high": high, "se": se, "p": p}


def untested(questions: int) -> dict[str, Row]:
    return {name: _untested(questions) for name in NAMES}


def intervals_of(sums: Floats, rng: np.random.Generator, resamples: int = rs.RESAMPLES) -> dict[str, tuple[float, ...]]:
    """From one condition's (question, sum) array: each measure's estimate, low and high."""
    return _levels(sums, rs.bootstrap(sums, rng, resamples))


def noise_floor(
    confidence: Floats, rng: np.random.Generator, simulations: int = 1000, bins: int = 10
) -> tuple[float, float]:
    """The mean and 95th percentile of the ECE that a perfectly calibrated model shows with these confidences."""
    levels, stated = np.unique(np.round(confidence, 3), return_counts=True)
    misses = levels * stated - rng.binomial(stated, levels, (simulations, len(levels)))
    by_bin = np.add.reduceat(misses, np.unique(bin_of(levels, bins), return_index=True)[1], axis=1)
    simulated = np.abs(by_bin).sum(axis=1) / stated.sum()
    return float(simulated.mean()), float(np.quantile(simulated, 0.95))


def floors(trials: pd.DataFrame, seed: int, bins: int = 10) -> Row:
    if not (confidence := scored(trials).confidence.to_numpy(float)).size:
        return {}
    mean, high = noise_floor(confidence, np.random.default_rng(seed), bins=bins)
    return {"floor": mean, "floor_95": high}


def described(trials: pd.DataFrame, sample: Sample | None) -> Row:
    """One group's counts, and the measures of its sample."""
    return counts(trials) | (sample.level() | {"questions": len(sample.sums)} if sample else {"questions": 0})


def intervals(trials: pd.DataFrame, by: list[str], seed: int = 0, bins: int = 10) -> pd.DataFrame:
    """One row per group, with seeds pooled. Each measure `x` comes with `x_low` and `x_high`."""
    rows = []
    for key, group in trials.groupby(by, sort=False):
        valid = scored(group)
        sample = Sample.draw(valid, by[0], [key[0]], seed, rs.RESAMPLES, bins) if len(valid) else None
        rows.append(dict(zip(by, key, strict=True)) | described(group, sample) | floors(group, seed, bins))
    return pd.DataFrame(rows, columns=[*by, *COLUMNS])


def contrast(
    sums: Floats, weights: Sequence[float], rng: np.random.Generator, resamples: int = rs.RESAMPLES
) -> dict[str, Row]:
    """A weighted sum of conditions, such as (-1, 1), on the questions that have all of them.

    The permutation test reverses the order of a question's conditions, which must negate the weights.
    """
    sums = sums[(sums[..., 0] > 0).all(axis=1)]
    if len(sums) < rs.MIN_QUESTIONS:
        return {name: _untested(len(sums)) for name in ("ece", *MEANS)}
    return _changes(sums, rs.bootstrap(sums, rng, resamples), np.asarray(weights, dtype=float), rng, resamples)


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
