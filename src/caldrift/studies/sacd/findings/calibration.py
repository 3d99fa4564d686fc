"""Does calibration error move over the conversation? (H3)"""

import math
from dataclasses import dataclass
from enum import StrEnum

from caldrift.analysis.finding import ALPHA, NOT_TESTABLE, Estimate, p_text
from caldrift.analysis.resampling import MIN_QUESTIONS
from caldrift.studies.sacd.findings.saved import Saved, set_aside
from caldrift.studies.sacd.results import Result
from caldrift.studies.sacd.turns import Kind


class CalibrationVerdict(StrEnum):
    NOT_TESTABLE = NOT_TESTABLE
    NONE = "does not detectably differ between turns"
    NEGLIGIBLE = "differs between turns, but ends within 0.01 of where it began"
    RISES = "rises over the turns"
    FALLS = "falls over the turns"
    WORDING = "rises, but the follow-ups' wording may be the cause"


@dataclass(frozen=True)
class Calibration:
    model: str
    name: str
    verdict: CalibrationVerdict
    questions: int
    change: Estimate
    p: float
    left_out: int = 0
    doubtful: int = 0
    figure: str = "figure2"

    def __str__(self) -> str:
        counts = set_aside(self.left_out, self.doubtful)
        if self.verdict == CalibrationVerdict.NOT_TESTABLE:
            reason = f"fewer than {MIN_QUESTIONS} questions are graded at every turn"
            return f"{self.name}: a change in ECE is {NOT_TESTABLE}, because {reason}.{counts}"
        tested = "" if math.isnan(self.p) else f" (corrected {p_text(self.p)})"
        return (
            f"{self.name}: ECE {self.verdict}{tested}. From the first turn to the last it moves by {self.change} on "
            f"{self.questions:,} graded questions.{counts}"
        )


_SIGNIFICANT: dict[str, CalibrationVerdict] = {
    Result.SUPPORTED: CalibrationVerdict.RISES,
    Result.OPPOSITE: CalibrationVerdict.FALLS,
    Result.NEGLIGIBLE: CalibrationVerdict.NEGLIGIBLE,
    Result.CONFOUNDED: CalibrationVerdict.WORDING,
    Result.WORDING: CalibrationVerdict.WORDING,
}


def calibration_finding(saved: Saved) -> Calibration:
    test, (change, questions) = saved.test("H3"), saved.compared("ece", Kind.DRIFT)
    verdict = _SIGNIFICANT[test.result] if test.p_bh < ALPHA else CalibrationVerdict.NONE
    if math.isnan(test.p_bh) and (not change.known or change.estimate):  # No change at all needs no test.
        verdict = CalibrationVerdict.NOT_TESTABLE
    left_out, doubtful = (int(saved.conversation[name].sum()) for name in ("left_out", "doubtful"))
    return Calibration(saved.model, saved.subject, verdict, questions, change, float(test.p_bh), left_out, doubtful)
