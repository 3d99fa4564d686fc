"""95% intervals on every measure, and paired comparisons between conditions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from caldrift.analysis import resampling as rs
from caldrift.analysis.calibration import Floats, bin_of
from caldrift.analysis.measures import MEANS, extremes
from caldrift.analysis.summary import counts, scored, with_abstentions

ESTIMATE = ["estimate", "low", "high"]
NAMES = ("ece", *MEANS, "auroc")
_BOUNDED = [name + end for name in NAMES for end in ("", "_low", "_high")]
COLUMNS = ["n", "left_out", "questions", *_BOUNDED, "floor", "floor_95", "doubtful"]
_MOST_SHARED = 20_000_000  # Numbers that a sample may keep for its permutation tests.
Row = dict[str, Any]


def _untested(questions: int) -> Row:
    return {"questions": questions, **dict.fromkeys([*ESTIMATE, "se", "p"], np.nan)}


def _at_the_edge(each: dict[str, Floats]) -> bool:
    """Whether few of a condition's questions are wrong, or few are right, or few belie their confidence."""
    return rs.near_an_end(each["accuracy"]) or rs.is_rare(each["brier"], share=0.1)


def _levels(sums: Floats, totals: Floats) -> dict[str, tuple[float, ...]]:
    n, total = len(sums), sums.sum(axis=0)
    point, spread = {name: float(value) for name, value in rs.measures(total).items()}, rs.measures(totals)
    bounds = {name: rs.percentiles(spread[name], n) for name in MEANS}
    bounds["ece"] = rs.ece_interval(point["ece"], *rs.ece_errors(total, totals), n)
    if n >= rs.MIN_QUESTIONS:
        each = rs.measures(sums[sums[:, 0] > 0])
        ranges = extremes(each["confidence"].min()) | {"ece": (-1.0, 1.0)}  # A question can cancel its bin's error.
        only = ["wrong_confident_rate"] if rs.near_an_end(each["wrong_confident_rate"]) else []
        for name in ranges if _at_the_edge(each) else only:
            # The unseen question is like a seen one with the opposite grade, which moves no measure by more than 1.
            least, most = np.clip(ranges[name], point[name] - 1, point[name] + 1)
            bounds[name] = rs.allow_for_unseen(point[name], *bounds[name], n, least, most)
    (low, high), (gap_low, gap_high) = bounds["ece"], bounds["gap"]
    # ECE is never below the size of the gap. A gap of doubtful sign would add both its tails to the error rate.
    if abs(point["gap"]) > rs.SURE * np.nanstd(spread["gap"]):
        low = np.max([low, gap_low, -gap_high])
    bounds["ece"] = tuple(np.clip([low, high], 0, 1))
    return {name: (point[name], *bounds[name]) for name in bounds}


def resampled_changes(sums: Floats, totals: Floats, weight: Floats) -> dict[str, Row]:
    """Each measure's weighted sum over the conditions, with the interval that the resamples alone give."""
    n, total = len(sums), sums.sum(axis=0)
    point, spread = rs.measures(total), rs.measures(totals)
    found: dict[str, Row] = {}
    for name in ("ece", *MEANS):
        estimate, values = float(point[name] @ weight), spread[name] @ weight
        if name == "ece":
            least, most = rs.ece_errors(total, totals)
            under, over = np.where(weight > 0, least, most) @ weight, np.where(weight > 0, most, least) @ weight
            low, high = np.clip(
                rs.ece_interval(estimate, under, over, n), weight.clip(max=0).sum(), weight.clip(0).sum()
            )
        else:
            low, high = rs.percentiles(values, n)
        found[name] = {"questions": n, "estimate": estimate, "low": low, "high": high, "se": values.std()}
    return found


def _thinly_seen(sums: Floats, weight: Floats) -> list[str]:
    """The measures whose change rests on few questions: near an edge, or where the conditions mostly agree."""
    each = [rs.measures(condition) for condition in sums.swapaxes(0, 1)]
    moved = {name: np.abs(weight @ [one[name] for one in each]) for name in ("gap", "accuracy")}
    if any(map(_at_the_edge, each)) or rs.is_rare((moved["gap"] > 1e-9).astype(float)):
        return ["ece", *extremes(0.0)]
    return ["accuracy"] if rs.is_rare(moved["accuracy"]) else []


def _changes(sums: Floats, totals: Floats, weight: Floats, null: Floats) -> dict[str, Row]:
    """`null` holds the totals when the conditions are exchanged at random within questions."""
    found, permuted, reach = resampled_changes(sums, totals, weight), rs.measures(null), weight.clip(0).sum()
    for row in (found[name] for name in _thinly_seen(sums, weight)):
        estimate, low, high = (row[end] for end in ESTIMATE)
        row["low"], row["high"] = rs.allow_for_unseen(estimate, low, high, len(sums), -reach, reach)
    return {name: row | {"p": rs.p_value(row["estimate"], permuted[name] @ weight)} for name, row in found.items()}


@dataclass(frozen=True)
class Sample:
    """Conditions on the same questions, with one set of resamples that all their intervals and comparisons share."""

    sums: Floats  # (question, condition, sum)
    totals: Floats  # (resample, condition, sum)
    placements: Floats  # (question, condition, wrong or right, count or sum)
    aurocs: Floats  # (resample, condition)
    part_of: tuple["Sample", list[int]] | None = None
    _tossed: dict[tuple[int, int], Floats] = field(default_factory=dict)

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
        """The conditions at these positions."""
        sums, totals, placements, aurocs = (
            a[:, conditions] for a in (self.sums, self.totals, self.placements, self.aurocs)
        )
        return Sample(sums, totals, placements, aurocs, (self, conditions))

    def _exchanged(self, seed: int, permutations: int) -> Floats:
        """The two conditions' totals when each question exchanges them by a coin toss.

        Every pair has the same tosses, so the pairs of one sample share a single product, where memory allows.
        """
        whole, (a, b) = self, (0, 1)
        if self.part_of and permutations * self.part_of[0].sums[0].size <= _MOST_SHARED:
            whole, (a, b) = self.part_of
        if (seed, permutations) not in whole._tossed:
            # One condition with no count of tokens must not leave the others with none.
            first = np.broadcast_to(np.nan_to_num(whole.sums[:, :1]), whole.sums.shape)
            rng = np.random.default_rng([seed, 1])
            whole._tossed[seed, permutations] = rs.swapped(first, whole.sums, rng, permutations)
        moved = whole._tossed[seed, permutations][:, b] - whole._tossed[seed, permutations][:, a]
        return self.sums.sum(axis=0) + np.stack([moved, -moved], axis=1)

    @property
    def auroc(self) -> Floats:
        return rs.auroc_of(self.placements.sum(axis=0), self.placements.sum(axis=0))

    def level(self) -> Row:
        """The first condition's measures. Each measure `x` comes with `x_low` and `x_high`."""
        found = _levels(self.sums[:, 0], self.totals[:, 0])
        found["auroc"] = rs.auroc_bounds(self.placements[:, 0], self.aurocs[:, 0])
        return {name + end: v for name in found for end, v in zip(("", "_low", "_high"), found[name], strict=True)}

    def change(self, seed: int, permutations: int) -> dict[str, Row]:
        """The second condition minus the first, for each measure."""
        if len(self.sums) < rs.MIN_QUESTIONS:
            return untested(len(self.sums))
        null = self._exchanged(seed, permutations)
        return _changes(self.sums, self.totals, np.array([-1.0, 1.0]), null) | {"auroc": self.auroc_change()}

    def auroc_change(self) -> Row:
        """DeLong's test, clustered by question. The rarer of right and wrong answers sets the degrees of freedom."""
        scarce = rs.rarer_outcome(self.placements)
        if scarce < rs.MIN_QUESTIONS:
            return _untested(len(self.sums))
        estimate, se = float(np.diff(self.auroc)[0]), float(np.nanstd(np.diff(self.aurocs)))
        thin = any(map(rs.thin_ranking, self.placements.swapaxes(0, 1)))
        low, high, p = rs.auroc_test(estimate, max(se, 1e-9), scarce, thin, -1)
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
    return with_abstentions(pd.DataFrame(rows, columns=[*by, *COLUMNS, "not_attempted"]))


def contrast(
    sums: Floats, weights: Sequence[float], rng: np.random.Generator, resamples: int = rs.RESAMPLES
) -> dict[str, Row]:
    """A weighted sum of conditions, such as (-1, 1), on the questions that have all of them.

    The permutation test reverses the order of a question's conditions, which must negate the weights.
    """
    sums = sums[(sums[..., 0] > 0).all(axis=1)]
    if len(sums) < rs.MIN_QUESTIONS:
        return {name: _untested(len(sums)) for name in ("ece", *MEANS)}
    totals = rs.bootstrap(sums, rng, resamples)
    return _changes(sums, totals, np.asarray(weights, dtype=float), rs.swapped(sums, sums[:, ::-1], rng, resamples))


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
    """The mean of `column` in each group, with its 95% interval. Each question counts once."""
    rows = [
        dict(zip(by, key, strict=True)) | mean_interval(group.groupby("question_id")[column].mean())
        for key, group in table.groupby(by, sort=False)
    ]
    return pd.DataFrame(rows, columns=[*by, "questions", *ESTIMATE])
