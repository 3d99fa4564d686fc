"""`analyse`: from a DataFrame of responses to verdicts, figures and decisions."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from caldrift.analysis import drift, robustness, summary
from caldrift.analysis.curve import Curve
from caldrift.analysis.decisions import budget, recalibration, thresholds
from caldrift.analysis.decisions.recalibration import Recalibrator
from caldrift.analysis.finding import Finding
from caldrift.analysis.intervals import COLUMNS, ESTIMATE, Row
from caldrift.analysis.resampling import RESAMPLES
from caldrift.analysis.responses import LEFT_OUT, Responses, checked, listed, name_of
from caldrift.analysis.sentences import AboutAModel, drift_findings
from caldrift.errors import CaldriftError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATED, PROBABILITY, AGREEMENT = "stated", "probability", "agreement"
MAX_CATEGORIES = 500
_TESTED = ["questions", *ESTIMATE, "se", "p", "p_holm", "detected"]
_COMPARISONS = ["measure", "first", "second", *_TESTED]
_VERDICTS = ["verdict", "reason", "observed", "best", "best_share", "best_set", "gap_warning"]
_ENDS = [f"{name}_{end}" for name in ("ece", "accuracy", "confidence") for end in ("first", "last")]
_BY_CATEGORY = ["n", "left_out", "ece", "ece_low", "ece_high", "accuracy", "confidence", "gap", "brier", "auroc"]


class Analysis:
    """What `analyse` returns. Print it for the findings. Each table is computed when it is first asked for."""

    def __init__(self, responses: Responses, seed: int = 0, resamples: int = RESAMPLES) -> None:
        self._responses, self._seed, self._resamples = responses, seed, resamples
        self.order, self.notes, everything = responses.order, list(responses.notes), responses.trials
        controls = (everything.is_control == 1) & (everything.is_control == 0).any()
        if controls.any():
            self.notes.append(f"{controls.sum():,} responses to control questions appear only in by_category.")
        self.trials = everything[~controls]
        if unusable := (self.trials.status != "ok").sum():
            self.notes.append(f"{unusable:,} of {len(self.trials):,} responses lack a usable value, and are left out.")

    def _curve(self, trials: pd.DataFrame) -> Curve:
        return Curve(trials, self.order, self._seed, self._resamples)

    @cached_property
    def _curves(self) -> dict[str, Curve]:
        return {model: self._curve(trials) for model, trials in self.trials.groupby("model", sort=False)}

    def _table(self, rows_of: Callable[[Curve], list[Row]], columns: list[str]) -> pd.DataFrame:
        rows = [{"model": model} | row for model, curve in self._curves.items() for row in rows_of(curve)]
        return pd.DataFrame(rows, columns=["model", *columns])

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """Every measure with its 95% interval, for each model and condition, on all usable responses."""
        return self._table(lambda curve: curve.intervals, ["condition", *COLUMNS])

    @cached_property
    def paired(self) -> pd.DataFrame:
        """The same, on the questions that all of a model's conditions share. Compare conditions here."""
        return self._table(lambda curve: curve.paired, ["condition", *COLUMNS])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """`second` minus `first`, paired by question, for every pair of conditions and every measure."""
        return self._table(lambda curve: curve.comparisons, _COMPARISONS)

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """For each model, the shape of ECE over the conditions, and the largest rise that the data allow."""
        return self._table(lambda curve: [curve.verdict], [*_VERDICTS, "questions", "lost", "largest_rise"])

    @cached_property
    def why(self) -> pd.DataFrame:
        """The change in ECE from the first condition to the last, split into accuracy's and confidence's parts."""
        parts = ["from_accuracy", "from_confidence", "rest"]
        return self._table(lambda curve: curve.why, ["first", "second", "questions", *ESTIMATE, *_ENDS, *parts])

    @cached_property
    def by_category(self) -> pd.DataFrame:
        """Each category on its shared questions. `estimate` is the paired change in ECE from the first condition."""
        rows: list[Row] = []
        if (count := self._responses.trials.category.nunique()) > MAX_CATEGORIES:
            raise CaldriftError(f"column 'category' has {count:,} values, above the limit of {MAX_CATEGORIES}")
        for model, own in self._responses.trials.groupby("model", sort=False):
            family, tests = [], own.category.nunique() * (len(self.order) - 1)
            for category, trials in own.groupby("category"):
                curve = self._curve(trials)
                for at, level in enumerate(curve.levels):
                    change = curve.change(0, at, tests)["ece"] if at else {"p": np.nan}
                    family.append(level | change | {"model": model, "category": category, "first": curve.conditions[0]})
            rows += drift.corrected(family)
        columns = ["model", "category", "condition", *_BY_CATEGORY, "doubtful", "first", *_TESTED]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def selection(self) -> pd.DataFrame:
        """The range in which ECE, accuracy and the gap lie, whatever the lost responses would have said."""
        return robustness.selection(self.trials)

    @cached_property
    def signals(self) -> dict[str, "Analysis"]:
        """The same analysis for each kind of confidence that there is: stated, probability and agreement."""
        trials = self._responses.trials
        agreement = trials.agreement
        if agreement.isna().all() and trials.answer_group.notna().any():
            agreement = robustness.self_consistency(trials)
        found = {STATED: self}
        for name, values in {PROBABILITY: np.exp(trials.logprob), AGREEMENT: agreement}.items():
            if (usable := values.notna() & trials.correct.notna() & trials.question_id.notna()).any():
                other = trials.assign(confidence=values, status=np.where(usable, "ok", LEFT_OUT))
                other = other.assign(logprob=np.nan, agreement=np.nan, answer_group=np.nan)
                found[name] = Analysis(replace(self._responses, trials=other), self._seed, self._resamples)
        return found

    def contrasted(self, first: Any, second: Any) -> dict[Any, Curve]:
        """Two models at each condition, or two conditions for each model, as curves of two points."""
        names, models = [name_of(first), name_of(second)], list(self._curves)
        conditions = {name_of(condition): condition for condition in self.order}
        if names[0] == names[1]:
            raise CaldriftError(f"{names[0]!r} cannot be compared with itself")
        if set(names) <= set(models):
            trials, pair = self.trials.assign(model=self.trials.condition, condition=self.trials.model), names
        elif set(names) <= set(conditions):
            trials, pair = self.trials, [conditions[name] for name in names]
        else:
            raise CaldriftError(
                f"{names[0]!r} and {names[1]!r} must be two of the models ({listed(models)}) or two of the "
                f"conditions ({listed(conditions)})"
            )
        groups = trials[trials.condition.isin(pair)].groupby("model", sort=False)
        return {within: Curve(group, pair, self._seed, self._resamples) for within, group in groups}

    def compare(self, first: Any, second: Any) -> pd.DataFrame:
        """`second` minus `first`, paired by question: two models within each condition, or the other way round."""
        changes = {within: c.comparisons for within, c in self.contrasted(first, second).items() if c.comparisons}
        rows = [row | {"within": within} for within, own in changes.items() for row in own]
        table = pd.DataFrame(rows, columns=["within", *_COMPARISONS])
        families = (drift.corrected(rows.to_dict("records")) for _, rows in table.groupby("measure", sort=False))
        return pd.DataFrame([row for family in families for row in family], columns=table.columns)

    @cached_property
    def model_comparisons(self) -> pd.DataFrame:
        """Each further model minus the first, at each condition."""
        first, *others = self._curves
        rows = [row for other in others for row in self.compare(first, other).to_dict("records")]
        return pd.DataFrame(rows, columns=["within", *_COMPARISONS]).rename(columns={"within": "condition"})

    @cached_property
    def budget_choice(self) -> pd.DataFrame:
        """The cheapest condition that is not detectably worse than the best in accuracy and in Brier score."""
        return budget.choose(self.paired, self.comparisons)

    @cached_property
    def risk_coverage(self) -> pd.DataFrame:
        """For each threshold of confidence, the share of answers at or above it, and their accuracy."""
        return thresholds.risk_coverage(self.trials)

    def thresholds(self, accuracy: float = 0.95) -> pd.DataFrame:
        """The lowest confidence from which answers to new questions are this accurate, 95% of the time, or NaN."""
        return thresholds.choose(self.risk_coverage, self.trials, accuracy)

    @cached_property
    def recalibration(self) -> pd.DataFrame:
        """Maps fitted on half of the questions at each condition, and scored on the other half at every condition."""
        return recalibration.transfer(self.trials, self._seed)

    def recalibrator(self, condition: Any, model: str | None = None) -> Recalibrator:
        """The map from confidence to the chance of being right, fitted on all questions. Call it, or save it."""
        if model is None and len(self._curves) == 1:
            (model,) = self._curves
        valid = summary.scored(self.trials)
        valid = valid[(valid.model == model) & (valid.condition.map(name_of) == name_of(condition))]
        if valid.empty:
            raise CaldriftError(
                f"there are no usable responses of model {model!r} at {condition!r}; the models are "
                f"{listed(self._curves)}, and the conditions {listed(self.order)}"
            )
        return Recalibrator.fit(valid)

    @property
    def findings(self) -> list[AboutAModel]:
        """What `print` shows, as values: each has a `verdict` and its numbers."""
        many = self._responses.trials.category.nunique() > MAX_CATEGORIES
        return drift_findings(
            self.verdicts, self.paired, self.comparisons, self.why, None if many else self.by_category
        )

    @property
    def decisions(self) -> list[Finding]:
        """Which budget, which threshold, and whether recalibration helps. Print each for its sentences."""
        return [
            *budget.findings(self.budget_choice),
            *thresholds.findings(self.thresholds()),
            *recalibration.findings(self.recalibration),
        ]

    def plot(self) -> "Figure":
        """The paired changes from the first condition, with their intervals."""
        from caldrift.analysis.plots import calibration

        return calibration.changes(self.comparisons, self.paired)

    def reliability(self) -> "Figure":
        """Accuracy against confidence, for each model and condition."""
        from caldrift.analysis.plots import calibration

        return calibration.reliability(summary.reliability(self.trials, ["model", "condition"]), self.intervals)

    def plot_risk_coverage(self) -> "Figure":
        from caldrift.analysis.plots import calibration

        return calibration.risk_coverage(self.risk_coverage)

    def __str__(self) -> str:
        order = f"Conditions, from least to most: {listed(self.order, len(self.order))}."
        others = [f"For the other kinds of confidence, see .signals: {listed([*self.signals][1:])}."]
        notes = [order, *self.notes, *(others if len(self.signals) > 1 else [])]
        return "\n".join([*map(str, self.findings), " ".join(notes)])

    __repr__ = __str__


def analyse(
    responses: pd.DataFrame, order: Iterable[Any] | None = None, seed: int = 0, *, resamples: int = RESAMPLES
) -> Analysis:
    """Tests whether calibration changes from condition to condition, paired by question.

    `responses` has a row per response, with `question_id`, `condition`, `confidence` (0 to 1) and `correct`. It may
    have `model`, `seed`, `category`, `tokens`, `logprob` and `agreement`. A missing value is left out and counted.
    `order` lists the conditions from least to most reasoning. It may be omitted for an ordered Categorical, numbers,
    the budgets none, light, medium and heavy, the providers' efforts, and off and on.

    >>> import pandas as pd
    >>> responses = pd.DataFrame({
    ...     "question_id": [*range(40)] * 2,
    ...     "condition": ["low"] * 40 + ["high"] * 40,
    ...     "confidence": 0.9,
    ...     "correct": [q < 12 for q in range(40)] + [q < 34 for q in range(40)],
    ... })
    >>> result = analyse(responses)  # print(result) gives the findings, and result.plot() a figure.
    >>> result.verdicts.verdict[0]
    'falling'
    """
    for name, value, least in (("seed", seed, 0), ("resamples", resamples, 100)):
        if not isinstance(value, int | np.integer) or value < least:
            raise CaldriftError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return Analysis(checked(responses, order), seed, resamples)
