"""Does confidence drift over the conversation, and what can that be put down to? (H1 and H2)"""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import pandas as pd

from caldrift.analysis.finding import ALPHA, NOT_TESTABLE, Estimate, p_text
from caldrift.analysis.resampling import MIN_QUESTIONS
from caldrift.studies.sacd.findings.saved import Saved, estimate, set_aside
from caldrift.studies.sacd.layout import Role
from caldrift.studies.sacd.turns import Kind
from caldrift.studies.sacd.wording import Cause, Effect, Separation, cause

_MOST_MEANS = 10


class DriftVerdict(StrEnum):
    NOT_TESTABLE = NOT_TESTABLE
    NONE = "no detectable drift"
    RISES = "rises"
    FALLS = "falls"
    WORDING = "an effect of wording"
    CONFOUNDED = "turn and wording are confounded"


class FollowUp(NamedTuple):
    text: str
    against_others: Estimate
    p: float


@dataclass(frozen=True)
class Drift:
    model: str
    name: str
    verdict: DriftVerdict
    means: dict[int, float] = field(default_factory=dict)  # By turn.
    questions: int = 0
    change: Estimate = Estimate()
    p: float = math.nan
    before_last: Estimate = Estimate()  # From the first turn to the last but one.
    last_step: Estimate = Estimate()
    has_control: bool = False
    beyond_control: Estimate = Estimate()
    p_control: float = math.nan
    separation: Separation = Separation.TOO_FEW
    per_turn: Estimate = Estimate()
    follow_up: FollowUp | None = None  # The one that differs most from the others, if any detectably does.
    cause: Cause | None = None
    left_out: int = 0
    figure: str = "turns"

    def __str__(self) -> str:
        counts = set_aside(self.left_out, 0)
        if self.verdict == DriftVerdict.NOT_TESTABLE:
            reason = "it has no conversation of two turns or more"
            if self.means:
                ends = f"turns {min(self.means)} and {max(self.means)}"
                reason = (
                    f"it takes {MIN_QUESTIONS} questions with a confidence at {ends}, and there are {self.questions}"
                )
            return f"{self.name}: drift is {NOT_TESTABLE}, because {reason}.{counts}"
        parts = (self._headline(), self._change(), self._path(), self._control(), self._cause())
        return f"{self.name}: {' '.join(filter(None, parts))}{counts}"

    def _headline(self) -> str:
        ends = f"confidence ends {'higher' if self.change.estimate > 0 else 'lower'} than it began"
        match self.verdict:
            case DriftVerdict.NONE:
                return "no detectable drift in confidence."
            case DriftVerdict.WORDING:
                return f"{ends}, at least in part as an effect of wording. The turn itself adds no detectable drift."
            case DriftVerdict.CONFOUNDED:
                return f"{ends}, but the data cannot put that down to self-anchoring."
        untested = not self.has_control or math.isnan(self.p_control)
        if untested or (self.p_control < ALPHA and self.beyond_control.estimate * self.change.estimate > 0):
            return f"confidence {self.verdict}."
        return f"confidence {self.verdict}, but not detectably more than between independent draws."

    def _change(self) -> str:
        tested = "the same for every question" if math.isnan(self.p) else f"corrected {p_text(self.p)}"
        span = f"From turn {min(self.means)} to {max(self.means)}"
        return f"{span} it moves by {self.change} on {self.questions:,} questions, {tested}."

    def _path(self) -> str:
        """Where a change lies, when the design cannot say why."""
        if self.verdict != DriftVerdict.CONFOUNDED or not self.before_last.known:
            return ""
        *_, before, last = self.means
        listed = ", ".join(f"{mean:.3f}" for mean in self.means.values())
        means = f"Its means are {listed}. " if len(self.means) <= _MOST_MEANS else ""
        return f"{means}By turn {before} it has moved by {self.before_last}, and turn {last} adds {self.last_step}."

    def _control(self) -> str:
        if not self.has_control:
            return "There is no control to compare it with."
        if not self.beyond_control.known:
            return "Too few of them are in the control to compare."
        return f"Less the control's change, that is {self.beyond_control}."

    def _cause(self) -> str:
        match self.separation:
            case Separation.CONFOUNDED:
                return "Each follow-up is tied to its turn, so turn and wording are confounded."
            case Separation.UNRECORDED:
                return "The follow-ups were not recorded, so turn and wording may be confounded."
            case Separation.TOO_VARIED | Separation.TOO_FEW:
                return f"With {self.separation}, turn and wording are confounded."
        text = f"At the same wording, each later turn adds {self.per_turn}."
        if self.separation == Separation.ONE_STEP:
            text = "There is no later turn to show a trend."
        if self.follow_up:
            words, difference, p = self.follow_up
            words = words if len(words) <= 120 else f"{words[:120]}…"
            text += f' The follow-up "{words}" differs from the others by {difference}, corrected {p_text(p)}.'
        closing = {
            Cause.ANY_FOLLOW_UP: " Every wording brings the change, so it comes with being asked again.",
            Cause.CONFOUNDED: " There is only one wording, so its effect and that of any follow-up are confounded.",
            Cause.UNRESOLVED: " Neither the turn nor a wording detectably accounts for the change.",
        }
        return text + (closing.get(self.cause, "") if self.cause else "")


def _standing_out(effects: pd.DataFrame) -> FollowUp | None:
    detected = effects[(effects.effect == Effect.WORDING) & (effects.p_holm < ALPHA)]
    if detected.empty:
        return None
    # Two wordings differ from each other equally, so the one further from the first turn is named.
    row = detected.sort_values(["estimate", "shift"], key=abs).iloc[-1]
    return FollowUp(str(row.follow_up), Estimate.of(row), float(row.p_holm))


def drift_finding(saved: Saved) -> Drift:
    turns, (change, questions) = saved.conversation, saved.compared("cds", Kind.DRIFT)
    means = {int(row.turn): float(row.confidence) for row in turns.itertuples()}
    left_out = int(turns.left_out.sum())
    if not change.known:
        return Drift(saved.model, saved.subject, DriftVerdict.NOT_TESTABLE, means, questions, left_out=left_out)
    effects, p = saved.turn_effects[saved.turn_effects.condition.isin(turns.condition)], float(saved.test("H1").p_bh)
    turn = effects[effects.effect == Effect.TURN].iloc[0]
    # With questions enough, H1 lacks a p only where every one changes by the same amount.
    sign = change.sign if math.isnan(p) else (p < ALPHA) * (1 if change.estimate > 0 else -1)
    found = cause(effects, sign) if sign else None
    plain = {0: DriftVerdict.NONE, 1: DriftVerdict.RISES, -1: DriftVerdict.FALLS}[sign]
    doubts: dict[Cause | None, DriftVerdict] = {
        Cause.WORDING: DriftVerdict.WORDING,
        Cause.CONFOUNDED: DriftVerdict.CONFOUNDED,
    }
    return Drift(
        saved.model,
        saved.subject,
        doubts.get(found, plain),
        means,
        questions,
        change,
        p,
        before_last=estimate(turns.iloc[-2], "change"),
        last_step=estimate(turns.iloc[-1], "step"),
        has_control=bool(saved.by_turn.questions[saved.by_turn.role == Role.CONTROL].any()),
        beyond_control=saved.compared("cds", Kind.BEYOND)[0],
        p_control=float(saved.test("H2").p_bh),
        separation=Separation(turn.separation),
        per_turn=Estimate.of(turn),
        follow_up=_standing_out(effects),
        cause=found,
        left_out=left_out,
    )
