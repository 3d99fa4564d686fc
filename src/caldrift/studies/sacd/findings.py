"""What a sacd run shows, in sentences, from the tables of 04_stats_sacd."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from caldrift.analysis.finding import ALPHA, NO_DRIFT, NOT_TESTABLE, Estimate, Finding, p_text
from caldrift.analysis.resampling import MIN_QUESTIONS
from caldrift.analysis.text.labels import model_names
from caldrift.analysis.turns import TurnAnalysis
from caldrift.analysis.turns.changes import POWER, Kind
from caldrift.analysis.turns.findings import (
    LABELS,
    cause_finding,
    drift_finding,
    estimate_of,
    flip_findings,
    set_aside,
)
from caldrift.analysis.turns.layout import Role
from caldrift.analysis.turns.wording import Cause, cause
from caldrift.studies.sacd.arms import CONVERSATION
from caldrift.studies.sacd.hypotheses import Result

Tables = Mapping[str, pd.DataFrame]
TABLES = ("by_turn", "table3", "comparisons", "turn_effects", "arms", "flips", "sensitivity")
MAIN_KINDS = ("confidence", "calibration", "drift")
_DOUBTS = {
    Cause.WORDING: (
        "an effect of wording",
        "That is at least in part an effect of wording; no build-up over the turns is detected.",
    ),
    Cause.CONFOUNDED: (
        "turn and wording are confounded",
        "Turn and wording are confounded, so the data cannot put that down to self-anchoring.",
    ),
}
_ECE_VERDICTS: dict[str, str] = {
    Result.SUPPORTED: "rises over the turns",
    Result.OPPOSITE: "falls over the turns",
    Result.NEGLIGIBLE: "differs between turns, but ends within 0.01 of where it began",
    Result.NO_DIRECTION: "differs between turns, but with no detectable direction",
    **dict.fromkeys((Result.CONFOUNDED, Result.WORDING), "rises, but the follow-ups' wording may be the cause"),
}


def _conversation(own: Tables) -> pd.DataFrame:
    return own["by_turn"][own["by_turn"].role == Role.CONVERSATION].sort_values("turn")


def _test(own: Tables, hypothesis: str) -> pd.Series:
    return own["table3"].set_index("hypothesis").loc[hypothesis]


def _compared(own: Tables, measure: str, kind: Kind) -> tuple[Estimate, int]:
    """A contrast of the conversation, and the questions behind it."""
    rows = own["comparisons"][own["comparisons"].condition.isin(_conversation(own).condition)]
    rows = rows[(rows.measure == measure) & (rows.kind == kind)]
    return (Estimate.of(rows.iloc[0]), int(rows.questions.iloc[0])) if len(rows) else (Estimate(), 0)


def _beside_the_control(own: Tables, sign: int) -> str:
    control = own["by_turn"][(own["by_turn"].role == Role.CONTROL) & (own["by_turn"].questions > 0)]
    beyond, p = _compared(own, "cds", Kind.BEYOND)[0], _test(own, "H2").p_bh
    if control.empty:
        return "There is no control to compare it with."
    if not beyond.known:
        return "Too few of them are in the control to compare."
    shared = sign and not math.isnan(p) and not (p < ALPHA and beyond.estimate * sign > 0)
    doubt = ", so it is not detectably more than without the conversation" if shared else ""
    return f"Less the change in the control, {control.condition.iloc[0]}, that is {beyond}{doubt}."


def _confidence(own: Tables, model: str, name: str) -> Iterator[Finding]:
    """H1 and H2: does confidence drift? Then, if that can be tested: what can it be put down to?"""
    turns, (change, questions) = _conversation(own), _compared(own, "cds", Kind.DRIFT)
    means, counts = dict(zip(turns.turn, turns.confidence, strict=True)), set_aside(int(turns.left_out.sum()))
    numbers = {"means": means, "questions": questions, "change": change, "p": (p := float(_test(own, "H1").p_bh))}
    if not change.known:
        reason = f"it takes {MIN_QUESTIONS} questions with a confidence at both ends, and there are {questions}"
        reason = reason if means else "it has no conversation of two turns or more"
        text = f"{name}: drift is {NOT_TESTABLE}, because {reason}.{counts}"
        yield Finding("confidence", NOT_TESTABLE, text, model, "turns", numbers)
        return
    # With questions enough, H1 lacks a p only where every one changes by the same amount.
    sign = change.sign if math.isnan(p) else (p < ALPHA) * (1 if change.estimate > 0 else -1)
    effects = own["turn_effects"][own["turn_effects"].condition.isin(turns.condition)]
    found, moves = cause(effects, sign) if sign else None, {1: "rises", -1: "falls"}.get(sign)
    verdict, remark = _DOUBTS[found] if found in _DOUBTS else (moves or NO_DRIFT, _beside_the_control(own, sign))
    tested = "the same for every question" if math.isnan(p) else f"corrected {p_text(p)}"
    text = (
        f"{name}: confidence {moves or 'does not detectably change'} from turn {min(means)} to {max(means)}: "
        f"{change} on {questions:,} questions, {tested}. {remark}{counts}"
    )
    yield Finding("confidence", verdict, text, model, "turns", numbers)
    why, before = cause_finding(effects, sign, name), turns.iloc[-2]
    if found == Cause.CONFOUNDED and (so_far := estimate_of(before, "change")).known:
        last = f"turn {max(means)} adds {estimate_of(turns.iloc[-1], 'step')}"
        why = replace(why, text=f"{why} By turn {before.turn} confidence has moved by {so_far}, and {last}.")
    if sign or effects["shift"].notna().any():
        yield why


def _calibration(own: Tables, model: str, name: str) -> Finding:
    """H3. Its test asks whether any turns differ, so the direction comes from the last turn minus the first."""
    test, (change, questions) = _test(own, "H3"), _compared(own, "ece", Kind.DRIFT)
    counts = set_aside(*(int(_conversation(own)[column].sum()) for column in ("left_out", "doubtful")))
    verdict = _ECE_VERDICTS[test.result] if test.p_bh < ALPHA else "does not detectably differ between turns"
    tested = "" if math.isnan(test.p_bh) else f" (corrected {p_text(test.p_bh)})"
    text = (
        f"ECE {verdict}{tested}. From the first turn to the last it moves by {change} on {questions:,} graded questions"
    )
    if math.isnan(test.p_bh) and (not change.known or change.estimate):  # No change at all needs no test.
        reason = f"fewer than {MIN_QUESTIONS} questions are graded at every turn"
        verdict, text = NOT_TESTABLE, f"a change in ECE is {NOT_TESTABLE}, because {reason}"
    numbers = {"questions": questions, "change": change, "p": float(test.p_bh)}
    return Finding("calibration", verdict, f"{name}: {text}.{counts}", model, "figure2", numbers)


def _sensitivity(row: pd.Series, name: str) -> Finding:
    verdict, text = "no spread", "every question's drift is the same, so no detectable size can be estimated."
    if not math.isnan(row.detectable):
        verdict = "detectable effect"
        text = (
            f"{row.questions:,} questions would detect a drift in confidence of about {row.detectable:.3f} in "
            f"{POWER:.0%} of studies, after correction; a smaller one could be missed."
        )
    numbers = {column: row[column] for column in ("questions", "detectable", "sd_draws")}
    return Finding("sensitivity", verdict, f"{name}: {text}", row.model, "figure4", numbers)


def _arm_verdict(tested: pd.DataFrame) -> str:
    changed = set(tested.measure[tested.detected.eq(True)])
    if named := [word for measure, word in (("confidence",) * 2, ("ece", "calibration")) if measure in changed]:
        return f"changed {' and '.join(named)}"
    if changed:
        return "changed accuracy, but not detectably confidence or calibration"
    return "did not detectably change confidence" + " or calibration" * ("ece" in set(tested.measure))


def _differences(tested: pd.DataFrame) -> str:
    """An arm minus one reference, in each measure that could be tested. Confidence always comes first."""
    row, graded = tested.iloc[0], int(tested.questions[tested.measure == "ece"].sum())
    sizes = (f"{LABELS[r.measure]} {Estimate.of(r)}, corrected {p_text(r.p_holm)}" for r in tested.itertuples())
    span = (
        f"at turn {row.to_turn:g}"
        if row.from_turn == row.to_turn
        else f"over turns {row.from_turn:g} to {row.to_turn:g}"
    )
    some = f", {graded:,} of them graded" if graded < row.questions else ""
    return f" Against {row['first']}, {span} of {int(row.questions):,} questions{some}: {'; '.join(sizes)}."


def _arms(own: Tables, model: str, name: str) -> Iterator[Finding]:
    """The verdict is the one against the conversation."""
    tested = own["arms"][own["arms"].p_holm.notna() & own["arms"].measure.isin(LABELS)]
    for arm, turns in own["by_turn"][own["by_turn"].role == Role.ARM].groupby("condition", sort=False):
        rows = tested[tested.second == arm]
        plain, control = (rows[rows.against == role] for role in (Role.CONVERSATION, Role.CONTROL))
        verdict = NOT_TESTABLE
        text = f"is {NOT_TESTABLE}, because it shares fewer than {MIN_QUESTIONS} questions with the conversation."
        if len(plain):
            verdict, unseen = _arm_verdict(plain), plain[plain.detected.eq(False) & plain.detectable.notna()]
            missed = ", ".join(f"{row.detectable:.2f} in {LABELS[row.measure]}" for row in unseen.itertuples())
            text = f"{verdict}.{_differences(plain)}" + f" A difference below about {missed} could be missed." * bool(
                missed
            )
        text += _differences(control) if len(control) else ""
        counts = set_aside(int(turns.left_out.sum()), int(turns.doubtful.sum()))
        yield Finding("arm", verdict, f'{name}: the arm "{arm}" {text}{counts}', model, "arms", {"arm": arm})


def from_tables(tables: Tables, result: TurnAnalysis | None = None) -> list[Finding]:
    """Every model's findings, from the `TABLES`. Given the `result` too, they include each further arm's own drift."""
    found: list[Finding] = []
    for model, name in model_names(tables["by_turn"].model).items():
        own = {key: table[table.model == model] for key, table in tables.items()}
        other = set(_conversation(own).condition) - {CONVERSATION}
        subject = f"{name}, in {other.pop()}" if other else name
        found += (confidence := [*_confidence(own, model, subject)])
        if confidence[0].verdict != NOT_TESTABLE:
            found += [_calibration(own, model, subject), _sensitivity(own["sensitivity"].iloc[0], subject)]
        if result is not None and (own["by_turn"].role == Role.ARM).any():
            rows = result.contrasts[
                (result.contrasts.model == model) & result.contrasts.condition.isin(result.layout.arms)
            ]
            further = drift_finding(rows, "confidence", model, name, result.layout.control, several=True)
            found += [further] if further.verdict != NOT_TESTABLE else []
        found += [*_arms(own, model, name), *flip_findings(own["flips"], name)]
    return found
