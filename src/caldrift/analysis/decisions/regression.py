"""Did the new version get worse? The candidate passes only where the data show that it did not."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from caldrift.analysis import resampling as rs
from caldrift.analysis.curve import Curve
from caldrift.analysis.finding import Estimate
from caldrift.analysis.intervals import Row, Sample, mean_interval, resampled_changes


class Outcome(StrEnum):
    NO_WORSE = "no worse"
    WORSE = "worse"
    NOT_SHOWN = "not shown"
    UNDECIDED = "undecided"  # Not shown, on a measure that does not have to be.


@dataclass(frozen=True)
class Checked:
    within: Any  # The model for two conditions, or the condition for two models.
    measure: str
    questions: int
    loss: Estimate  # By how much the candidate is worse.
    tolerance: float
    must_be_shown: bool = True

    @property
    def verdict(self) -> Outcome:
        if self.loss.high <= self.tolerance:
            return Outcome.NO_WORSE
        if self.loss.low > self.tolerance:
            return Outcome.WORSE
        return Outcome.NOT_SHOWN if self.must_be_shown else Outcome.UNDECIDED

    def __str__(self) -> str:
        loss = f"a loss of {self.loss} on {self.questions:,} questions" if self.loss.known else "too few to compare"
        return f"{self.verdict:9}  {self.within}, {self.measure}: {loss}"


def _furthest_ece_can_move(sample: Sample) -> float:
    """ECE changes by no more than its bins do. For two versions that mostly agree, this bound is the tighter one."""
    moved, resampled = (np.diff(rs.residuals(t), axis=-2)[..., 0, :] for t in (sample.sums.sum(axis=0), sample.totals))
    return float(np.abs(moved).sum() + rs.percentiles(np.abs(resampled - moved).sum(axis=-1), len(sample.sums))[1])


def _fall(change: Row) -> Row:
    return change | {"estimate": -change["estimate"], "low": -change["high"], "high": -change["low"]}


def _loss_on_all_questions(curve: Curve, counts: Callable[[pd.DataFrame], pd.Series]) -> Row:
    """The fall in the share of responses that count. A question that the candidate lacks has none."""
    before, after = (counts(trials).groupby(trials.question_id).mean() for trials in curve.by_condition)
    return mean_interval(before - after.reindex(before.index, fill_value=0))


def _judged(within: Any, measure: str, row: Row, tolerance: float, must_be_shown: bool = True) -> Checked:
    # By the rule of three, n questions cannot exclude a change on 3 in n, even if they all agree.
    high = np.maximum(row["high"], row["estimate"] + 3 / row["questions"])
    loss = Estimate(row["estimate"], row["low"], high)
    return Checked(within, measure, row["questions"], loss, tolerance, must_be_shown)


def check(within: Any, curve: Curve, tolerance: float) -> list[Checked]:
    """A verdict on each measure. `curve` has the baseline, then the candidate."""
    if len(curve.conditions) < 2 or not (sample := curve.sample([0, 1])) or len(sample.sums) < rs.MIN_QUESTIONS:
        return [Checked(within, "every measure", 0, Estimate(), tolerance)]
    # The gate is one-sided, and its allowance for questions that the sample missed is the rule of three.
    change = resampled_changes(sample.sums, sample.totals, np.array([-1.0, 1.0]))
    change["ece"]["high"] = min(change["ece"]["high"], _furthest_ece_can_move(sample))
    losses = {
        "accuracy": _fall(change["accuracy"]),
        "Brier score": change["brier"],
        "ECE": change["ece"],
        # Or a candidate could pass by failing to answer the hard questions.
        "usable responses": _loss_on_all_questions(curve, lambda trials: trials.status == "ok"),
    }
    found = [_judged(within, measure, row, tolerance) for measure, row in losses.items()]
    if any((trials.status != "ok").any() for trials in curve.by_condition):
        # Two versions can lose equally many responses, the one on hard questions and the other on easy ones.
        right = _loss_on_all_questions(curve, lambda trials: trials.correct == 1)
        found.append(_judged(within, "right answers of all asked", right, tolerance, right["estimate"] > tolerance))
    # AUROC is too noisy to be shown no worse, above all with few errors. It fails only a loss that is detected.
    return [*found, _judged(within, "AUROC", _fall(sample.auroc_change()), tolerance, must_be_shown=False)]
