"""The findings of the public evidence and our recordings. They need only saved tables, never the sources."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from caldrift import outputs
from caldrift.analysis.finding import Finding
from caldrift.errors import CaldriftError
from caldrift.evidence import recordings
from caldrift.evidence.calibration_findings import SIGNALS, ChosenFinding, ShapeFinding, SignalFinding, count
from caldrift.evidence.chain_findings import EARLY, LATE, LockInFinding, SimulationFinding, StoppingFinding
from caldrift.evidence.drift import Signal
from caldrift.paths import EVIDENCE

PAPERS_MODEL = "Llama-3.1-8B"
table = partial(outputs.load, EVIDENCE)


@dataclass(frozen=True)
class Evidence:
    signals: dict[Signal, SignalFinding]
    shape: ShapeFinding
    chosen: ChosenFinding
    lock_in: LockInFinding
    simulation: SimulationFinding
    stopping: StoppingFinding

    @classmethod
    def load(cls) -> Self:
        if not exists():
            raise CaldriftError(f"there are no tables in data/processed/{EVIDENCE}/ yet; `make evidence` makes them")
        drift = table("drift")
        return cls(
            {Signal(signal): SignalFinding.of(rows) for signal, rows in drift.groupby("signal", sort=False)},
            ShapeFinding.of(table("shapes"), recordings.shapes()),
            ChosenFinding.of(table("chosen"), drift),
            LockInFinding.of(table("fates")),
            SimulationFinding.of(table("simulated")),
            StoppingFinding.of(table("stopping")),
        )

    def answer(self) -> list[str]:
        stated, token = self.signals[Signal.STATED], self.signals[Signal.TOKEN]
        family, members = next(iter(stated.families.items()))
        llama = token.rising.get(PAPERS_MODEL)
        rise = f" (from {llama[0]:.2f} to {llama[1]:.2f} in CDUR's own {PAPERS_MODEL})" if llama else ""
        return [
            f"With more reasoning, the calibration error (ECE) of stated confidence {stated.tally}, though {members} "
            f"of the models are one family ({family}) and lost responses could cancel {count(stated.fragile)} of the "
            "changes.",
            f"For {SIGNALS[Signal.TOKEN]}, measured on other models and questions, reasoning raises confidence in "
            f"{count(token.more_confident)} of {token.models} models, as CDUR expects: ECE rises in "
            f"{count(len(token.rising))}{rise} and falls in {count(token.falling)}, and in {count(token.auroc[1])} "
            "confidence gets worse at telling right answers from wrong.",
            f"CDUR's U shape {self.shape.tally}; the public ones rule out {self.shape.ruled_out}, and no curve is of "
            "CDUR's own Llama models.",
            f"Harm can be an illusion of hard questions: in {count(self.chosen.opposite)} of {self.chosen.models} "
            "models, the longest chains are worse calibrated than the shortest, although thinking lowers ECE.",
            f"On contest problems, {self.lock_in.verdict} ({self.lock_in.early['kept']} are kept from {EARLY:,} "
            f"tokens to the end, and {self.lock_in.late['kept']} from {LATE:,}), and in stopping once the answer "
            f"settles, {self.stopping.verdict}.",
        ]


def exists() -> bool:
    return outputs.has(EVIDENCE, "drift")


def findings() -> list[Finding]:
    """In the order of the notebook's questions. There are none before `make evidence` in a new compendium."""
    if not exists():
        return []
    found = Evidence.load()
    return [*found.signals.values(), found.shape, found.chosen, found.lock_in, found.simulation, found.stopping]


def answer() -> list[str]:
    """In five sentences: whether reasoning harms calibration, for which confidence, and how sure that is."""
    return Evidence.load().answer() if exists() else []
