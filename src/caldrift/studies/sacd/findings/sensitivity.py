"""How large a drift could this many questions have detected?"""

import math
from dataclasses import dataclass
from enum import StrEnum

from caldrift.studies.sacd.findings.saved import Saved
from caldrift.studies.sacd.sensitivity import POWER


class SensitivityVerdict(StrEnum):
    MEASURED = "detectable effect"
    NO_SPREAD = "no spread"


@dataclass(frozen=True)
class Sensitivity:
    model: str
    name: str
    verdict: SensitivityVerdict
    questions: int
    detectable: float
    sd_draws: float
    figure: str = "figure4"

    def __str__(self) -> str:
        if self.verdict == SensitivityVerdict.NO_SPREAD:
            return f"{self.name}: every question's drift is the same, so no detectable size can be estimated."
        text = (
            f"{self.name}: {self.questions:,} questions would detect a drift in confidence of about "
            f"{self.detectable:.3f} in {POWER:.0%} of studies, after correction; a smaller one could be missed."
        )
        noise = f" Between independent draws, its confidence has a standard deviation of {self.sd_draws:.3f}."
        return text + ("" if math.isnan(self.sd_draws) else noise)


def sensitivity_finding(saved: Saved) -> Sensitivity:
    row = saved.sensitivity.iloc[0]
    verdict = SensitivityVerdict.NO_SPREAD if math.isnan(row.detectable) else SensitivityVerdict.MEASURED
    return Sensitivity(
        saved.model, saved.subject, verdict, int(row.questions), float(row.detectable), float(row.sd_draws)
    )
