"""Did an arm change confidence or calibration?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import pandas as pd

from caldrift.analysis.finding import NOT_TESTABLE, Estimate, p_text
from caldrift.analysis.resampling import MIN_QUESTIONS
from caldrift.studies.sacd.findings.saved import Saved, set_aside
from caldrift.studies.sacd.layout import Role

_LABELS = {"confidence": "confidence", "ece": "ECE", "accuracy": "accuracy"}


class ArmVerdict(StrEnum):
    NOT_TESTABLE = NOT_TESTABLE
    NONE = "did not detectably change confidence or calibration"
    UNGRADED = "did not detectably change confidence"
    CONFIDENCE = "changed confidence"
    CALIBRATION = "changed calibration"
    BOTH = "changed confidence and calibration"
    ACCURACY = "changed accuracy, but not detectably confidence or calibration"


class Difference(NamedTuple):
    size: Estimate
    p: float
    detected: bool
    detectable: float


@dataclass(frozen=True)
class Against:
    """The arm minus another condition, in each measure that could be tested."""

    condition: str
    turns: tuple[int, int]
    questions: int
    graded: int
    differences: dict[str, Difference]

    def __str__(self) -> str:
        listed = "; ".join(
            f"{_LABELS[measure]} {found.size}, corrected {p_text(found.p)}"
            for measure, found in self.differences.items()
        )
        first, last = self.turns
        span = f"at turn {first}" if first == last else f"over turns {first} to {last}"
        graded = f", {self.graded:,} of them graded" if self.graded < self.questions else ""
        return f"Against {self.condition}, {span} of {self.questions:,} questions{graded}: {listed}."


@dataclass(frozen=True)
class ArmEffect:
    model: str
    name: str
    arm: str
    verdict: ArmVerdict  # Against the conversation.
    conversation: Against | None
    control: Against | None
    left_out: int = 0
    doubtful: int = 0
    figure: str = "arms"

    def __str__(self) -> str:
        if self.conversation is None:
            text = f"is {NOT_TESTABLE}, because it shares fewer than {MIN_QUESTIONS} questions with the conversation."
        else:
            text = f"{self.verdict}. {self.conversation}{self._limits(self.conversation)}"
        control = f" {self.control}" if self.control else ""
        return f'{self.name}: the arm "{self.arm}" {text}{control}{set_aside(self.left_out, self.doubtful)}'

    @staticmethod
    def _limits(against: Against) -> str:
        missed = [
            f"{found.detectable:.2f} in {_LABELS[measure]}"
            for measure, found in against.differences.items()
            if not found.detected and not math.isnan(found.detectable)
        ]
        text = f" A difference below about {', '.join(missed)} could be missed." if missed else ""
        return text + ("" if "ece" in against.differences else " Too few answers are graded to compare calibration.")


def _against(rows: pd.DataFrame) -> Against | None:
    graded = int(rows.questions[rows.measure == "ece"].sum())
    rows = rows[rows.p_holm.notna()].set_index("measure")
    differences = {
        measure: Difference(Estimate.of(row), float(row.p_holm), bool(row.detected), float(row.detectable))
        for measure, row in rows.loc[[measure for measure in _LABELS if measure in rows.index]].iterrows()
    }
    if not differences:
        return None
    row = rows.loc["confidence"]
    return Against(row["first"], (int(row.from_turn), int(row.to_turn)), int(row.questions), graded, differences)


def _verdict(against: Against | None) -> ArmVerdict:
    if against is None:
        return ArmVerdict.NOT_TESTABLE
    changed = {measure for measure, found in against.differences.items() if found.detected}
    if "confidence" in changed:
        return ArmVerdict.BOTH if "ece" in changed else ArmVerdict.CONFIDENCE
    if changed:
        return ArmVerdict.CALIBRATION if "ece" in changed else ArmVerdict.ACCURACY
    return ArmVerdict.NONE if "ece" in against.differences else ArmVerdict.UNGRADED


def arm_findings(saved: Saved) -> Iterator[ArmEffect]:
    for arm, turns in saved.by_turn[saved.by_turn.role == Role.ARM].groupby("condition", sort=False):
        rows = saved.arms[saved.arms.second == arm]
        conversation, control = (_against(rows[rows.against == role]) for role in (Role.CONVERSATION, Role.CONTROL))
        left_out, doubtful = int(turns.left_out.sum()), int(turns.doubtful.sum())
        yield ArmEffect(saved.model, saved.name, arm, _verdict(conversation), conversation, control, left_out, doubtful)
