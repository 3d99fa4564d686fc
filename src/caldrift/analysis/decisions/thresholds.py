"""Above what confidence can an answer be accepted? A promise about new questions that holds 95% of the time."""

from dataclasses import dataclass
from enum import StrEnum
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from caldrift.analysis.finding import ALPHA, Finding
from caldrift.analysis.summary import scored
from caldrift.analysis.text.labels import model_names
from caldrift.errors import CaldriftError

_CANDIDATES = 25
_CELL = ["model", "condition"]


def _curve(valid: pd.DataFrame) -> list[dict[str, float]]:
    confidence, correct = valid.confidence.to_numpy(float), valid.correct.to_numpy(float)
    question, candidates = pd.factorize(valid.question_id)[0], np.unique(confidence)
    if len(candidates) > _CANDIDATES:  # Chosen without a look at the grades.
        candidates = np.unique(np.quantile(confidence, np.arange(_CANDIDATES) / _CANDIDATES, method="lower"))
    rows = []
    for threshold in candidates:
        accepted = confidence >= threshold
        accuracy, per_question = correct[accepted].mean(), np.bincount(question[accepted])
        # Kish's effective size, as if a question's draws were copies of each other.
        size = per_question.sum() ** 2 / (per_question**2).sum()
        low = stats.beta.ppf(ALPHA / len(candidates), accuracy * size, (1 - accuracy) * size + 1) if accuracy else 0.0
        rows.append(
            {"threshold": threshold, "n": accepted.sum(), "coverage": accepted.mean(), "accuracy": accuracy, "low": low}
        )
    return rows


def risk_coverage(trials: pd.DataFrame) -> pd.DataFrame:
    """`low` is a Clopper-Pearson bound, corrected so that it holds for all of a curve's thresholds at once."""
    rows = [
        {"model": model, "condition": condition} | row
        for (model, condition), valid in scored(trials).groupby(_CELL, sort=False)
        for row in _curve(valid)
    ]
    return pd.DataFrame(rows, columns=[*_CELL, "threshold", "n", "coverage", "accuracy", "low"])


def choose(curves: pd.DataFrame, trials: pd.DataFrame, accuracy: float) -> pd.DataFrame:
    """`coverage` is the share of usable answers accepted. `most_promised` is the best promise of any threshold."""
    if not isinstance(accuracy, Real) or not 0 < accuracy < 1:
        raise CaldriftError(f"accuracy must lie between 0 and 1, such as 0.95, not {accuracy!r}")
    rows = []
    for model, condition in trials[_CELL].drop_duplicates().itertuples(index=False):
        curve = curves[(curves.model == model) & (curves.condition == condition)]
        enough = curve[curve.low >= accuracy].head(1).to_dict("records") or [{"coverage": 0.0}]
        row = {"model": model, "condition": condition, "target": accuracy, "most_promised": curve.low.max()}
        rows.append(enough[0] | row)
    return pd.DataFrame(rows, columns=[*_CELL, "threshold", "coverage", "accuracy", "target", "most_promised"])


class Acceptance(StrEnum):
    FOUND = "a threshold exists"
    NONE = "no safe threshold"


@dataclass(frozen=True)
class ThresholdFinding:
    model: str
    verdict: Acceptance
    target: float
    thresholds: dict[Any, tuple[float, float]]  # By condition: the threshold, and the share that it accepts.
    without: tuple[Any, ...]
    most_promised: float
    figure: str = "risk_coverage"

    def __str__(self) -> str:
        opening, target = f"{self.model}: which answers can be accepted?", f"{100 * self.target:g}% accuracy"
        if self.verdict is Acceptance.NONE:
            most = (
                "" if np.isnan(self.most_promised) else f" The most that any can promise is {self.most_promised:.0%}."
            )
            return f"{opening} No threshold of confidence reaches {target}.{most}"
        found = "; ".join(
            f"{threshold:.6g} or more at {condition} ({coverage:.0%} of answers)"
            for condition, (threshold, coverage) in self.thresholds.items()
        )
        others = f" No threshold reaches it at {', '.join(map(str, self.without))}." if self.without else ""
        return f"{opening} For {target}, those with a confidence of {found}.{others}"


def findings(chosen: pd.DataFrame) -> list[Finding]:
    found: list[Finding] = []
    for model, name in model_names(chosen.model).items():
        own = chosen[chosen.model == model]
        usable = {row.condition: (row.threshold, row.coverage) for row in own.dropna(subset="threshold").itertuples()}
        verdict, without = Acceptance.FOUND if usable else Acceptance.NONE, tuple(own.condition[own.threshold.isna()])
        found.append(ThresholdFinding(name, verdict, own.target.iloc[0], usable, without, own.most_promised.max()))
    return found
