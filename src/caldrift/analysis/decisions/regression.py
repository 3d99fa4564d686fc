"""Did the new version get worse? The candidate passes only where the data show that it did not."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from caldrift.analysis import resampling as rs
from caldrift.analysis.curve import Curve
from caldrift.analysis.finding import Estimate
from caldrift.analysis.intervals import Sample, mean_interval


class Outcome(StrEnum):
    NO_WORSE = "no worse"
    WORSE = "worse"
    NOT_SHOWN = "not shown"


@dataclass(frozen=True)
class Checked:
    within: Any  # The model for two conditions, or the condition for two models.
    measure: str
    questions: int
    loss: Estimate  # By how much the candidate is worse.
    tolerance: float

    @property
    def verdict(self) -> Outcome:
        if self.loss.high <= self.tolerance:
            return Outcome.NO_WORSE
        return Outcome.WORSE if self.loss.low > self.tolerance else Outcome.NOT_SHOWN

    def __str__(self) -> str:
        return f"{self.verdict:9}  {self.within}, {self.measure}: a loss of {self.loss} on {self.questions:,} questions"


def _furthest_ece_can_move(sample: Sample) -> float:
    """ECE changes by no more than its bins do. For two versions that mostly agree, this bound is the tighter one."""
    moved, resampled = (np.diff(rs.residuals(t), axis=-2)[..., 0, :] for t in (sample.sums.sum(axis=0), sample.totals))
    return float(np.abs(moved).sum() + rs.percentiles(np.abs(resampled - moved).sum(axis=-1), len(sample.sums))[1])


def _usable(trials: pd.DataFrame) -> pd.Series:
    return (trials.status == "ok").groupby(trials.question_id).mean()


def check(within: Any, curve: Curve, tolerance: float) -> list[Checked]:
    """`curve` has the baseline, then the candidate."""
    if len(curve.conditions) < 2 or not (sample := curve.sample([0, 1])):
        return [Checked(within, "every measure", 0, Estimate(), tolerance)]
    change, (before, after) = curve.change(0, 1), map(_usable, curve.by_condition)
    change["ece"]["high"] = min(change["ece"]["high"], _furthest_ece_can_move(sample))
    right = change["accuracy"]
    losses = {
        "accuracy": right | {"estimate": -right["estimate"], "low": -right["high"], "high": -right["low"]},
        "Brier score": change["brier"],
        "ECE": change["ece"],
        # Or a candidate could pass by failing to answer the hard questions.
        "usable responses": mean_interval(before - after.reindex(before.index, fill_value=0)),
    }
    found = []
    for measure, row in losses.items():
        # By the rule of three, n questions cannot exclude a change on 3 in n, even if they all agree.
        high = np.maximum(row["high"], row["estimate"] + 3 / row["questions"])
        loss = Estimate(row["estimate"], row["low"], high)
        found.append(Checked(within, measure, row["questions"], loss, tolerance))
    return found
