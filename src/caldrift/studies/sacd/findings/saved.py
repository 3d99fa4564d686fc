"""One model's rows of the tables that 04_stats_sacd saves."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from caldrift.analysis.finding import Estimate
from caldrift.analysis.text.labels import model_names
from caldrift.outputs import rounded
from caldrift.run import Run
from caldrift.studies.sacd.arm_effects import arm_effects
from caldrift.studies.sacd.arms import CONVERSATION
from caldrift.studies.sacd.flips import flips
from caldrift.studies.sacd.follow_ups import with_follow_ups
from caldrift.studies.sacd.hypotheses import table3
from caldrift.studies.sacd.layout import Role
from caldrift.studies.sacd.sensitivity import sensitivity
from caldrift.studies.sacd.turns import Kind, by_turn, comparisons
from caldrift.studies.sacd.wording import turn_effects

ANALYSES: dict[str, Callable[..., pd.DataFrame]] = {
    "by_turn": by_turn,
    "table3": table3,
    "comparisons": comparisons,
    "turn_effects": turn_effects,
    "arms": arm_effects,
    "flips": flips,
    "sensitivity": sensitivity,
}


@dataclass(frozen=True)
class Saved:
    model: str
    name: str
    by_turn: pd.DataFrame
    table3: pd.DataFrame
    comparisons: pd.DataFrame
    turn_effects: pd.DataFrame
    arms: pd.DataFrame
    flips: pd.DataFrame
    sensitivity: pd.DataFrame

    @property
    def conversation(self) -> pd.DataFrame:
        return self.by_turn[self.by_turn.role == Role.CONVERSATION].sort_values("turn")

    @property
    def subject(self) -> str:
        """The model, and the conversation where another stands in for B."""
        others = set(self.conversation.condition) - {CONVERSATION}
        return f"{self.name}, in {others.pop()}" if others else self.name

    def test(self, hypothesis: str) -> pd.Series:
        return self.table3.set_index("hypothesis").loc[hypothesis]

    def compared(self, measure: str, kind: Kind) -> tuple[Estimate, int]:
        """A contrast of the conversation, and the questions behind it."""
        rows = self.comparisons[self.comparisons.condition.isin(self.conversation.condition)]
        rows = rows[(rows.measure == measure) & (rows.kind == kind)]
        return (Estimate.of(rows.iloc[0]), int(rows.questions.iloc[0])) if len(rows) else (Estimate(), 0)


def _tables(run: Run) -> dict[str, pd.DataFrame]:
    """A compendium laid out by an earlier release has notebooks that save only some, so they are then computed."""
    if all(map(run.has, ANALYSES)) or not run.has("trials"):
        return {name: run.load(name) for name in ANALYSES}
    trials = with_follow_ups(run.load("trials"), run)
    return {name: rounded(analysis(trials, design=run.design)) for name, analysis in ANALYSES.items()}


def by_model(run: Run) -> dict[str, Saved]:
    tables = _tables(run)
    return {
        model: Saved(model, name, **{key: table[table.model == model] for key, table in tables.items()})
        for model, name in model_names(tables["by_turn"].model).items()
    }


def estimate(row: pd.Series, column: str) -> Estimate:
    return Estimate(*(float(row[column + end]) for end in ("", "_low", "_high")))


def set_aside(left_out: int, doubtful: int) -> str:
    """A sentence, with its leading space, where there is anything to say."""
    counts = {"Trials left out": left_out, "Doubtful grades": doubtful}
    return "".join(f" {label}: {count:,}." for label, count in counts.items() if count)
