"""What an analysis found, in words. Findings are made from its tables, so a saved run gives the same ones."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd

from caldrift.analysis.curve import DIFFERS, SAME
from caldrift.analysis.drift import GAP_WARNING, Drift
from caldrift.analysis.finding import Estimate, Finding
from caldrift.analysis.text.labels import MEASURES, SIGNALS, listed, model_names, readable

_CATEGORIES_NAMED = 3
_TELLING_BOUND = 0.25  # To rule out only a larger rise in ECE than this says next to nothing.
_MANY_UNANSWERED = 0.05
_UNCONFIRMED = ", which the corrected test does not confirm"
_SIGNS = {Drift.FALLING: [-1], Drift.RISING: [1], Drift.U_SHAPED: [-1, 1], Drift.INVERTED_U: [1, -1]}


def _text(cell: Any) -> str | None:
    return None if pd.isna(cell) or cell == "" else str(cell)


def _pair(compared: pd.DataFrame, change: Any) -> pd.DataFrame:
    """Every measure's change between the same two conditions."""
    return compared[(compared["first"] == change.first) & (compared.second == change.second)].set_index("measure")


def _alongside(compared: pd.DataFrame, change: Any, is_step: bool = True) -> str:
    """What else changed detectably between the two conditions of a change in ECE."""
    opening, up, down = ("Meanwhile", "rises", "falls") if is_step else ("There,", "is higher", "is lower")
    rows = _pair(compared, change).loc[["accuracy", "confidence", "auroc"]]
    moves = [
        f"{MEASURES[row.Index]} {up if row.estimate > 0 else down} by {abs(row.estimate):.3f}"
        for row in rows[rows.detected].itertuples()
    ]
    return f"{opening} {listed(moves, last='and')}." if moves else ""


def _deciding(verdict: Drift, ece: pd.DataFrame, ends: tuple[Any, Any] | None) -> list[Any]:
    """The detected changes that give a shape its name: the whole span if that is one, and otherwise the largest."""
    position = {name: at for at, name in enumerate(dict.fromkeys([*ece["first"], *ece.second]))}
    candidates = ([*ece[ece.detected & (ece.estimate * sign > 0)].itertuples()] for sign in _SIGNS[verdict])

    def merit(steps: tuple[Any, ...]) -> tuple[bool, float]:
        in_turn = position[steps[0].second] <= position[steps[-1].first]
        is_whole = len(steps) == 1 and (steps[0].first, steps[0].second) == ends
        return in_turn or is_whole, sum(abs(step.estimate) for step in steps)

    return list(max(product(*candidates), key=merit))


def _shape(verdict: Drift, compared: pd.DataFrame, ends: tuple[Any, Any] | None) -> list[str]:
    steps = _deciding(verdict, compared[compared.measure == "ece"], ends)
    said = [
        f"{'rises' if step.estimate > 0 else 'falls'} from {step.first} to {step.second} by {Estimate.of(step).size}"
        f", on {step.questions:,} shared questions"
        for step in steps
    ]
    if len(steps) == 1:
        return [f"ECE {said[0]}.", _alongside(compared, steps[0])]
    return [f"ECE is {'U-shaped' if verdict is Drift.U_SHAPED else 'an inverted U'}. It {said[0]}. It {said[1]}."]


def _undetected(compared: pd.DataFrame, ends: tuple[Any, Any] | None) -> list[str]:
    """The change over the whole span or, if that has no test, the one with the most questions."""
    tested = compared[(compared.measure == "ece") & compared.p.notna()]
    change = max(tested.itertuples(), key=lambda row: ((row.first, row.second) == ends, row.questions))
    moved = Estimate.of(change)
    return [
        f"From {change.first} to {change.second}, ECE moves by {moved}{_UNCONFIRMED if moved.sign else ''}, on "
        f"{change.questions:,} shared questions.",
        _alongside(compared, change),
    ]


def _against_baseline(compared: pd.DataFrame) -> list[str]:
    ece = compared[(compared.measure == "ece") & compared.p.notna()]
    ece = ece.sort_values("estimate", key=abs, ascending=False, kind="stable")
    baseline, found = ece["first"].iloc[0], ece[ece.detected]
    if found.empty:
        largest = next(ece.itertuples())
        return [
            f"no condition differs detectably from {baseline} in ECE. The difference at {largest.second} is "
            f"{Estimate.of(largest)}, on {largest.questions:,} shared questions.",
            _alongside(compared, largest, is_step=False),
        ]
    largest, *others = found.itertuples()
    also = (f"{'higher' if row.estimate > 0 else 'lower'} at {row.second}" for row in others)
    return [
        f"ECE is {'higher' if largest.estimate > 0 else 'lower'} at {largest.second} than at {baseline} by "
        f"{Estimate.of(largest).size}, on {largest.questions:,} shared questions.",
        _alongside(compared, largest, is_step=False),
        f"ECE is also detectably {listed(also, 5)}." if others else "",
    ]


def _alone(level: Any) -> list[str]:
    """A single condition has no drift, but it has a calibration."""
    ece, gap = (Estimate(*(getattr(level, name + end) for end in ("", "_low", "_high"))) for name in ("ece", "gap"))
    leaning = ("is not detectably above or below accuracy", "is above accuracy", "is below accuracy")[gap.sign]
    return [
        f"ECE is {ece:.3f} on {level.questions:,} questions, where a calibrated model would show about "
        f"{level.floor:.3f}. Confidence {leaning}: the gap is {gap}."
    ]


def _drift(model: str, subject: str, row: Any, paired: pd.DataFrame, compared: pd.DataFrame) -> Finding:
    verdict = row.verdict if row.verdict in (DIFFERS, SAME) else Drift(row.verdict)
    ends = (paired.condition.iloc[0], paired.condition.iloc[-1]) if len(paired) > 1 else None
    reason = _text(row.reason)
    if verdict in _SIGNS:
        said = _shape(verdict, compared, ends)
        said.append(f"The amount of reasoning may not be the cause, because {reason}." if reason else "")
    elif verdict is Drift.NONE:
        said = [f"{verdict} in ECE.", *_undetected(compared, ends)]
    elif verdict is not Drift.UNTESTABLE:
        said = _against_baseline(compared)
    elif compared.empty and len(paired) == 1:
        said = _alone(next(paired.itertuples()))
    else:
        said = [f"drift is {verdict}, because {reason}."]
    if row.lost and row.questions:
        said.append(f"In all, {row.lost:,} of {row.lost + row.questions:,} questions lack a usable response somewhere.")
    numbers = {
        "reason": reason,
        "ece": dict(zip(paired.condition, paired.ece, strict=True)),
        "floor": paired.floor.max(),
        "questions": row.questions,
        "lost": row.lost,
        "doubtful": paired.doubtful.sum(),
        "largest_rise": row.largest_rise,
        "best": None if pd.isna(row.best) else (row.best, row.best_share, row.best_set),
        "overconfident_at": _text(row.gap_warning),
    }
    return Finding("drift", verdict, " ".join([f"{subject}:", *filter(None, said)]), model, "changes", numbers)


def _levels(subject: str, drift: Finding) -> Iterator[Finding]:
    """What a reader may want beside the verdict: the noise floor, the rise that is ruled out, B* and a warning."""
    said = []
    if len(drift.ece) > 1:
        said.append(f"Chance alone would give a calibrated model an ECE of about {drift.floor:.3f}.")
    if drift.verdict in (Drift.NONE, Drift.FALLING) and 0 < drift.largest_rise <= _TELLING_BOUND:
        said.append(f"The usable responses rule out a rise in ECE of more than {drift.largest_rise:.3f} at any step.")
    if drift.best:
        best, _, plausible = drift.best
        doubt = "" if plausible == str(best) else f", but the data allow any of {plausible}"
        said.append(f"ECE is lowest (B*) at {best}{doubt}.")
    if drift.overconfident_at:
        said.append(f"Confidence exceeds accuracy by more than {GAP_WARNING:.2f} at {drift.overconfident_at}.")
    if said:
        verdict = "overconfident" if drift.overconfident_at else "no warning"
        yield Finding("levels", verdict, " ".join([f"{subject}:", *said]), drift.model, "reliability", drift.numbers)


def _why(model: str, subject: str, row: Any, compared: pd.DataFrame) -> Finding:
    changes = _pair(compared, row)
    ece, auroc, detected = Estimate.of(row), Estimate.of(changes.loc["auroc"]), bool(changes.detected["ece"])
    if changes.detected["auroc"]:
        verdict = f"confidence says {'more' if auroc.estimate > 0 else 'less'}"
        telling = f"{verdict.capitalize()} about which answers are right: AUROC moves by {auroc}."
    elif pd.isna(changes.p["auroc"]):
        verdict, telling = "AUROC is not testable", "There are too few right or wrong answers to compare AUROC."
    else:
        verdict = "no detectable change in AUROC"
        telling = f"AUROC moves by {auroc}{_UNCONFIRMED if auroc.sign else ', which is no detectable change'}."
    text = (
        f"{subject}: from {row.first} to {row.second}, ECE moves by {ece}"
        f"{_UNCONFIRMED if ece.sign and not detected else ''}. Accuracy goes from {row.accuracy_first:.2f} to "
        f"{row.accuracy_last:.2f}, which accounts for {row.from_accuracy:+z.3f} of that. Confidence goes from "
        f"{row.confidence_first:.2f} to {row.confidence_last:.2f}, which accounts for {row.from_confidence:+z.3f}. "
        f"{telling}"
    )
    numbers = {"ends": (row.first, row.second), "ece": ece, "detected": detected, "auroc": auroc}
    for name in ("accuracy", "confidence"):
        numbers[name] = (getattr(row, f"{name}_first"), getattr(row, f"{name}_last"))
        numbers[f"from_{name}"] = getattr(row, f"from_{name}")
    return Finding("why", verdict, text, model, "changes", numbers)


def _categories(model: str, subject: str, last: Any, by_category: pd.DataFrame) -> Iterator[Finding]:
    tested = by_category[(by_category.condition == last) & by_category.p.notna()]
    if len(tested) < 2:
        return
    found = tested[tested.detected].sort_values("estimate", key=abs, ascending=False, kind="stable")
    detected = {row.category: Estimate.of(row) for row in found.itertuples()}
    verdict, text = (
        "detected in no category",
        f"none of {len(tested)} categories shows a detectable change in ECE at {last}",
    )
    if detected:
        most = "; ".join(f"{readable(name)}, by {change}" for name, change in [*detected.items()][:_CATEGORIES_NAMED])
        verdict = "detected in some categories"
        text = f"ECE at {last} has changed detectably in {len(detected)} of {len(tested)} categories, most in {most}"
    numbers = {"tested": len(tested), "detected": detected, "last": last}
    yield Finding("categories", verdict, f"{subject}: {text}.", model, "ece_by_category", numbers)


def _by_model(verdicts: pd.DataFrame, signal: str) -> Iterator[tuple[Any, str, str]]:
    """Each row, its model's short name, and the subject of a sentence about it."""
    names = model_names(verdicts.model)
    for row in verdicts.itertuples():
        yield row, names[row.model], names[row.model] + (f", by {SIGNALS[signal]}" if signal else "")


def verdict_findings(
    verdicts: pd.DataFrame, paired: pd.DataFrame, comparisons: pd.DataFrame, signal: str = ""
) -> list[Finding]:
    """A sentence or two for each model. `signal` names the kind of confidence in them."""
    paired = paired.dropna(subset="ece")
    return [
        _drift(name, subject, row, paired[paired.model == row.model], comparisons[comparisons.model == row.model])
        for row, name, subject in _by_model(verdicts, signal)
    ]


def drift_findings(
    verdicts: pd.DataFrame,
    paired: pd.DataFrame,
    comparisons: pd.DataFrame,
    why: pd.DataFrame,
    by_category: pd.DataFrame | None = None,
    signal: str = "",
) -> list[Finding]:
    """For each model: the verdict, why ECE moved, in which categories, and remarks on its levels."""
    found, main = [], verdict_findings(verdicts, paired, comparisons, signal)
    for drift, (verdict, name, subject) in zip(main, _by_model(verdicts, signal), strict=True):
        found.append(drift)
        for row in why[why.model == verdict.model].itertuples():
            found.append(_why(name, subject, row, comparisons[comparisons.model == row.model]))
            if by_category is not None:
                found += _categories(name, subject, row.second, by_category[by_category.model == row.model])
        found += _levels(subject, drift)
    return found


def unanswered_findings(scores: pd.DataFrame) -> list[Finding]:
    """From `benchmark_scores`, for each model with so many missing answers that they change the picture of accuracy."""
    found, names = [], model_names(scores.model)
    scores = scores.assign(share=(scores.lost + scores.not_attempted) / scores.n)
    for model, rows in scores.groupby("model", sort=False):
        most, least = rows.loc[rows.share.idxmax()], rows.loc[rows.share.idxmin()]
        if most.share >= _MANY_UNANSWERED:
            against = f", against {least.accuracy:.0%} at {least.condition}" if least.share < most.share else ""
            fates = {"have no graded answer": most.lost, "do not attempt the question": most.not_attempted}
            fate = " or ".join(name for name, count in fates.items() if count)
            text = (
                f"{names[model]}: at {most.condition}, {most.share:.1%} of the responses {fate}. Of all "
                f"the questions asked there, {most.accuracy:.0%} are answered rightly{against}."
            )
            numbers = {"condition": most.condition, "share": most.share, "accuracy": most.accuracy}
            found.append(Finding("unanswered", "many answers are missing", text, names[model], numbers=numbers))
    return found


def _gaps(detected: pd.DataFrame, name_conditions: bool) -> Iterator[str]:
    """For each measure, where a model is higher and where it is lower."""
    for (measure, is_higher), rows in detected.groupby(["measure", detected.estimate > 0], sort=False):
        size = f"{'up to ' if len(rows) > 1 else ''}{rows.estimate.abs().max():.3f}"
        where = f" at {listed(rows.condition, 5, 'and')}" if name_conditions else ""
        yield f"its {MEASURES[measure]} is {'higher' if is_higher else 'lower'} by {size}{where}"


def model_findings(model_comparisons: pd.DataFrame, signal: str = "") -> list[Finding]:
    """For each further model, where it differs detectably from the first in ECE, accuracy or AUROC."""
    tested = model_comparisons[
        model_comparisons.p.notna() & model_comparisons.measure.isin(["ece", "accuracy", "auroc"])
    ]
    found, names = [], model_names([*tested["first"], *tested.second])
    for (first, second), rows in tested.groupby(["first", "second"], sort=False):
        detected = rows[rows.detected]
        gaps = "; ".join(_gaps(detected, rows.condition.nunique() > 1))
        said = gaps or f"no difference is detected in {listed(map(MEASURES.get, rows.measure.unique()), last='or')}"
        subject = f"{names[second]} against {names[first]}" + (f", by {SIGNALS[signal]}" if signal else "")
        changes = {(row.measure, row.condition): Estimate.of(row) for row in detected.itertuples()}
        verdict, numbers = "differs" if gaps else SAME, {"against": names[first], "detected": changes}
        found.append(Finding("models", verdict, f"{subject}: {said}.", names[second], "changes", numbers))
    return found
