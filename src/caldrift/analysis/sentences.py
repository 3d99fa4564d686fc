"""What an analysis found, as values. They are made from its tables, so a saved run gives the same ones."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import pandas as pd

from caldrift.analysis.drift import GAP_WARNING, Drift
from caldrift.analysis.finding import Estimate
from caldrift.analysis.text.labels import model_names, readable

_CATEGORIES_NAMED = 3


@dataclass(frozen=True)
class DriftFinding:
    model: str
    verdict: Drift
    reason: str | None  # Why it is not testable, or why a change may not be the reasoning's doing.
    ece: dict[Any, float]  # By condition, on the shared questions.
    floor: float
    questions: int
    lost: int
    doubtful: int
    largest_rise: float
    best: tuple[Any, float, str] | None  # B*, its share of resamples, and the 95% set.
    overconfident_at: str | None
    figure: str = "changes"

    def __str__(self) -> str:
        heading = {Drift.NONE: f"{self.verdict} in ECE", Drift.UNTESTABLE: f"{self.verdict} ({self.reason})"}
        parts = [f"{self.model}: {heading.get(self.verdict, f'{self.verdict} ECE')}."]
        if self.reason and self.verdict is not Drift.UNTESTABLE:
            parts.append(f"The amount of reasoning may not be the cause, because {self.reason}.")
        if self.ece:
            shared = "shared " if len(self.ece) > 1 else ""
            lost = f" ({self.lost:,} lost, for lack of a usable response somewhere)" if self.lost else ""
            levels = ", ".join(f"{ece:.3f} at {condition}" for condition, ece in self.ece.items())
            parts.append(
                f"On {self.questions:,} {shared}questions{lost}, ECE is {levels}, against a noise floor of at most "
                f"{self.floor:.3f}."
            )
        if self.verdict in (Drift.NONE, Drift.FALLING) and self.largest_rise > 0:
            parts.append(f"A rise of more than {self.largest_rise:.3f} between any two levels is ruled out.")
        if self.best:
            parts.append("The lowest ECE (B*) is at {} in {:.0%} of resamples (95% set: {}).".format(*self.best))
        if self.doubtful:
            parts.append(f"{self.doubtful:,} of the grades are doubtful.")
        if self.overconfident_at:
            parts.append(
                f"Warning: confidence exceeds accuracy by more than {GAP_WARNING:.2f} at {self.overconfident_at}."
            )
        return " ".join(parts)


class Information(StrEnum):
    """How well confidence tells right answers from wrong ones, by AUROC."""

    MORE = "confidence says more"
    LESS = "confidence says less"
    SAME = "no detectable change in AUROC"
    UNTESTABLE = "AUROC is not testable"


@dataclass(frozen=True)
class WhyFinding:
    model: str
    verdict: Information
    ends: tuple[Any, Any]
    ece: Estimate
    detected: bool
    accuracy: tuple[float, float]
    confidence: tuple[float, float]
    from_accuracy: float
    from_confidence: float
    auroc: Estimate
    figure: str = "changes"

    def __str__(self) -> str:
        unconfirmed = ", which the corrected test does not confirm"
        same = unconfirmed if self.auroc.sign else ", which is no detectable change"
        auroc = {
            Information.MORE: f"Confidence says more about which answers are right: AUROC moves by {self.auroc}.",
            Information.LESS: f"Confidence says less about which answers are right: AUROC moves by {self.auroc}.",
            Information.SAME: f"AUROC moves by {self.auroc}{same}.",
            Information.UNTESTABLE: "There are too few right or wrong answers to compare AUROC.",
        }
        caveat = unconfirmed if self.ece.sign and not self.detected else ""
        return (
            f"{self.model}: from {self.ends[0]} to {self.ends[1]}, ECE moves by {self.ece}{caveat}. Accuracy goes "
            f"from {self.accuracy[0]:.2f} to {self.accuracy[1]:.2f}, which accounts for {self.from_accuracy:+z.3f}, "
            f"and confidence from {self.confidence[0]:.2f} to {self.confidence[1]:.2f}, for "
            f"{self.from_confidence:+z.3f}. {auroc[self.verdict]}"
        )


class Spread(StrEnum):
    SOME = "detected in some categories"
    NONE = "detected in no category"


@dataclass(frozen=True)
class CategoryFinding:
    model: str
    verdict: Spread
    tested: int
    detected: dict[str, Estimate]  # By category, the largest change first.
    last: Any
    figure: str = "ece_by_category"

    def __str__(self) -> str:
        if self.verdict is Spread.NONE:
            return f"{self.model}: none of {self.tested} categories shows a detectable change in ECE at {self.last}."
        named = list(self.detected.items())[:_CATEGORIES_NAMED]
        return (
            f"{self.model}: ECE at {self.last} has changed detectably in {len(self.detected)} of {self.tested} "
            f"categories, most in {'; '.join(f'{readable(name)}, by {change}' for name, change in named)}."
        )


AboutAModel = DriftFinding | WhyFinding | CategoryFinding


def _text(cell: Any) -> str | None:
    return None if pd.isna(cell) or cell == "" else str(cell)


def _drift(name: str, row: Any, paired: pd.DataFrame) -> DriftFinding:
    paired = paired.dropna(subset="ece")
    return DriftFinding(
        model=name,
        verdict=Drift(row.verdict),
        reason=_text(row.reason),
        ece=dict(zip(paired.condition, paired.ece, strict=True)),
        floor=paired.floor.max(),
        questions=row.questions,
        lost=row.lost,
        doubtful=paired.doubtful.sum(),
        largest_rise=row.largest_rise,
        best=None if pd.isna(row.best) else (row.best, row.best_share, row.best_set),
        overconfident_at=_text(row.gap_warning),
    )


def _why(name: str, row: Any, compared: pd.DataFrame) -> WhyFinding:
    ends = compared[(compared["first"] == row.first) & (compared.second == row.second)]
    auroc = ends[ends.measure == "auroc"].iloc[0]
    verdict = Information.UNTESTABLE if pd.isna(auroc.p) else Information.SAME
    if auroc.detected:
        verdict = Information.MORE if auroc.estimate > 0 else Information.LESS
    return WhyFinding(
        model=name,
        verdict=verdict,
        ends=(row.first, row.second),
        ece=Estimate.of(row),
        detected=bool(ends.detected[ends.measure == "ece"].iloc[0]),
        accuracy=(row.accuracy_first, row.accuracy_last),
        confidence=(row.confidence_first, row.confidence_last),
        from_accuracy=row.from_accuracy,
        from_confidence=row.from_confidence,
        auroc=Estimate.of(auroc),
    )


def _categories(name: str, last: Any, by_category: pd.DataFrame) -> list[AboutAModel]:
    tested = by_category[(by_category.condition == last) & by_category.p.notna()]
    found = tested[tested.detected].sort_values("estimate", key=abs, ascending=False, kind="stable")
    detected = {row.category: Estimate.of(row) for row in found.itertuples()}
    verdict = Spread.SOME if detected else Spread.NONE
    return [CategoryFinding(name, verdict, len(tested), detected, last)] if len(tested) > 1 else []


def drift_findings(
    verdicts: pd.DataFrame,
    paired: pd.DataFrame,
    comparisons: pd.DataFrame,
    why: pd.DataFrame,
    by_category: pd.DataFrame | None = None,
) -> list[AboutAModel]:
    found: list[AboutAModel] = []
    names = model_names(verdicts.model)
    for verdict in verdicts.itertuples():
        model, name = verdict.model, names[verdict.model]
        found.append(_drift(name, verdict, paired[paired.model == model]))
        for row in why[why.model == model].itertuples():
            found.append(_why(name, row, comparisons[comparisons.model == model]))
            if by_category is not None:
                found += _categories(name, row.second, by_category[by_category.model == model])
    return found
