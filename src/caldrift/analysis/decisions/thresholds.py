"""Above what confidence can an answer be accepted? A promise about new questions that holds 95% of the time."""

from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from caldrift.analysis.finding import ALPHA, Finding
from caldrift.analysis.summary import NOT_ATTEMPTED, gradable, scored, with_abstentions
from caldrift.analysis.text.labels import model_names
from caldrift.errors import CaldriftError

FOUND, NONE = "a threshold exists", "no safe threshold"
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
        right = accuracy * size
        low = special.betaincinv(right, size - right + 1, ALPHA / len(candidates)) if right else 0.0
        rows.append(
            {"threshold": threshold, "n": accepted.sum(), "coverage": accepted.mean(), "accuracy": accuracy, "low": low}
        )
    return rows


def risk_coverage(trials: pd.DataFrame) -> pd.DataFrame:
    """For each threshold of confidence, how many answers reach it, and how accurate those are.

    `coverage` is their share of the usable answers. `accepted` is their share of the questions asked, which is lower
    where answers were lost or not attempted. `low` is a Clopper-Pearson bound on the accuracy, corrected so that it
    holds for all of a curve's thresholds at once.
    """
    rows = [
        {"model": model, "condition": condition, "accepted": row["n"] / len(asked)} | row
        for (model, condition), asked in gradable(trials).groupby(_CELL, sort=False)
        for row in _curve(scored(asked))
    ]
    return pd.DataFrame(rows, columns=[*_CELL, "threshold", "n", "coverage", "accuracy", "low", "accepted"])


def choose(curves: pd.DataFrame, trials: pd.DataFrame, accuracy: float) -> pd.DataFrame:
    """The lowest threshold of each `risk_coverage` curve that promises this accuracy, or NaN.

    `most_promised` is the best promise of any threshold. `accepted`, `lost` and `not_attempted` are shares of the
    questions asked.
    """
    if not isinstance(accuracy, Real) or not 0 < accuracy < 1:
        raise CaldriftError(f"accuracy must lie between 0 and 1, such as 0.95, not {accuracy!r}")
    rows = []
    for (model, condition), own in trials.groupby(_CELL, sort=False):
        curve, status = curves[(curves.model == model) & (curves.condition == condition)], gradable(own).status
        enough = curve[curve.low >= accuracy].head(1).to_dict("records") or [{"coverage": 0.0, "accepted": 0.0}]
        row = {"model": model, "condition": condition, "target": accuracy, "most_promised": curve.low.max()}
        row |= {"lost": (~status.isin(["ok", NOT_ATTEMPTED])).mean(), "not_attempted": (status == NOT_ATTEMPTED).mean()}
        rows.append(enough[0] | row)
    columns = ["threshold", "coverage", "accuracy", "target", "most_promised", "accepted", "lost", "not_attempted"]
    return with_abstentions(pd.DataFrame(rows, columns=[*_CELL, *columns]))


def _percent(share: float) -> str:
    """Never 0% for a share that is not none, nor 100% for one that is not all."""
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _unanswered(chosen: pd.DataFrame) -> list[str]:
    """The condition that loses the most answers, and the one with the most abstentions."""
    sentences = []
    for column, fate in (("lost", "have no usable response"), ("not_attempted", "were not attempted")):
        if column in chosen and (some := chosen[column] > 0).any():
            worst = chosen.iloc[chosen[column].argmax()]
            others = ", the most of any condition" if some.sum() > 1 else ""
            sentences.append(f"at {worst.condition}, {_percent(worst[column])} of the questions {fate}{others}.")
    return sentences


def _advice(chosen: pd.DataFrame) -> list[str]:
    target, found = f"{100 * chosen.target.iloc[0]:g}% accuracy", chosen.dropna(subset="threshold")
    if found.empty:
        most = chosen.most_promised.max()
        # Rounded down, since it is a promise.
        best = [] if np.isnan(most) else [f"the most that any can promise is {np.floor(100 * most):.0f}%."]
        return [f"no threshold of confidence can promise {target}.", *best]
    thresholds = "; ".join(
        f"{row.threshold:.6g} or more at {row.condition} ({_percent(row.accepted)} of the questions)"
        for row in found.itertuples()
    )
    without = ", ".join(map(str, chosen.condition[chosen.threshold.isna()]))
    others = [f"no threshold can promise that at {without}."] if without else []
    return [f"for {target}, accept answers with a confidence of {thresholds}.", *others]


def findings(chosen: pd.DataFrame) -> list[Finding]:
    """For each model of `choose`: which answers can be accepted? The answers that it lacks are told first."""
    found = []
    for model, name in model_names(chosen.model).items():
        own = chosen[chosen.model == model]
        reached = list(own.dropna(subset="threshold").itertuples())
        first, *rest = _unanswered(own) + _advice(own)
        text = " ".join([f"{name}: {first}", *(sentence[0].upper() + sentence[1:] for sentence in rest)])
        numbers = {
            "target": own.target.iloc[0],
            "thresholds": {row.condition: (row.threshold, row.coverage) for row in reached},
            "accepted": {row.condition: row.accepted for row in reached},
            "without": tuple(own.condition[own.threshold.isna()]),
            "most_promised": own.most_promised.max(),
        }
        found.append(Finding("threshold", FOUND if reached else NONE, text, name, "risk_coverage", numbers))
    return found
