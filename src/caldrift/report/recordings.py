"""What our own recordings bring to CDUR's claims. Any of them may be absent or unfinished."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import pandas as pd

from caldrift import outputs
from caldrift.analysis.drift import Drift
from caldrift.analysis.text.labels import SIGNALS
from caldrift.evidence.recordings import RUNS, shapes
from caldrift.report import findings
from caldrift.studies.cabstop.findings import StopFinding


@dataclass(frozen=True)
class Recordings:
    runs: list[str]
    verdicts: pd.DataFrame  # The shape of ECE for each run, model and kind of confidence.

    @classmethod
    def load(cls) -> Self:
        analysed = findings.analysed_runs()
        return cls([run for run in RUNS if run in analysed], shapes())

    def of(self, study: str = "") -> list[str]:
        return [run for run in self.runs if study in ("", findings.study_of(run))]

    def notes(self, study: str = "") -> str:
        return " ".join(filter(None, map(findings.unfinished, self.of(study))))

    @property
    def shapes(self) -> dict[str, list[Drift]]:
        return {run: list(map(Drift, own)) for run, own in self.verdicts.groupby("run", sort=False).verdict}

    def by_signal(self) -> str:
        told = [
            f"for {SIGNALS[signal]}, {', '.join(f'{n} {verdict}' for verdict, n in Counter(own).most_common())}"
            for signal, own in self.verdicts.groupby("signal", sort=False).verdict
        ]
        return f"The curves of ECE in our own small models: {'; '.join(told)}. {self.notes()}".strip() if told else ""

    def gaps(self) -> pd.DataFrame:
        return pd.concat(outputs.load(run, "intervals").assign(run=run) for run in self.of("cdur"))

    def stops(self) -> dict[str, list[StopFinding]]:
        found = {run: [f for f in findings.of_run(run) if isinstance(f, StopFinding)] for run in self.of("cabstop")}
        return {run: own for run, own in found.items() if own}
