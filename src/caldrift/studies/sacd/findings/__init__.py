"""What a SACD run shows, as values. They are read from its saved tables alone."""

from collections.abc import Iterator

from caldrift.analysis.finding import Finding
from caldrift.run import Run
from caldrift.studies.sacd.findings.arms import ArmEffect, ArmVerdict, arm_findings
from caldrift.studies.sacd.findings.calibration import Calibration, CalibrationVerdict, calibration_finding
from caldrift.studies.sacd.findings.confidence import Drift, DriftVerdict, drift_finding
from caldrift.studies.sacd.findings.flips import Flips, FlipVerdict, flip_findings
from caldrift.studies.sacd.findings.saved import Saved, by_model
from caldrift.studies.sacd.findings.sensitivity import Sensitivity, SensitivityVerdict, sensitivity_finding

__all__ = [
    "ArmEffect", "ArmVerdict", "Calibration", "CalibrationVerdict", "Drift", "DriftVerdict", "FlipVerdict", "Flips",
    "Sensitivity", "SensitivityVerdict", "drift", "findings",
]  # fmt: skip


def _of_model(saved: Saved) -> Iterator[Finding]:
    yield (confidence := drift_finding(saved))
    if confidence.verdict != DriftVerdict.NOT_TESTABLE:
        yield calibration_finding(saved)
        yield sensitivity_finding(saved)
    yield from arm_findings(saved)
    yield from flip_findings(saved)


def findings(run: Run) -> list[Finding]:
    return [finding for saved in by_model(run).values() for finding in _of_model(saved)]


def drift(run: Run, model: str) -> Drift:
    return drift_finding(by_model(run)[model])
