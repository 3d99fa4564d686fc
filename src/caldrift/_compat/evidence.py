"""What the released evidence notebook imports. The findings are those that today's notebooks define."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from caldrift import outputs
from caldrift._compat.cells import definitions
from caldrift.analysis.finding import Finding
from caldrift.errors import CaldriftError
from caldrift.paths import EVIDENCE

table = partial(outputs.load, EVIDENCE)


@dataclass(frozen=True)
class Evidence:
    signals: dict[str, Finding]
    shape: Finding
    chosen: Finding
    lock_in: Finding
    simulation: Finding
    stopping: Finding

    @classmethod
    def load(cls) -> Self:
        """Needs only the tables and columns that the release saved."""
        if not outputs.has(EVIDENCE, "drift"):
            raise CaldriftError(f"there are no tables in data/processed/{EVIDENCE}/ yet; `make evidence` makes them")
        main, chains = definitions("07_evidence"), definitions("07_evidence_chains")
        drift, shapes = table("drift"), table("shapes")
        whole = shapes[shapes.subset == "all"].groupby(["model", "signal"]).verdict.first()
        drift = drift.join(whole.rename("whole"), ["model", "signal"])
        drift["verdict_all_levels"] = drift.whole.fillna(drift.verdict)
        return cls(
            {signal: main.signal_finding(rows) for signal, rows in drift.groupby("signal", sort=False)},
            main.shape_finding(shapes, main.recorded_shapes()),
            main.chosen_finding(table("chosen")),
            chains.lock_in_finding(table("fates")),
            chains.simulation_finding(table("simulated")),
            chains.stopping_finding(table("stopping")),
        )

    def answer(self) -> list[str]:
        found = (self.signals["stated"], self.signals["token probability"], self.shape, self.chosen)
        return [*map(str, found), f"{self.lock_in} {self.stopping}"]
