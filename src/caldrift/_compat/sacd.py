"""SACD's released functions, which take trials and a design where today's take the result of `analyse_turns`."""

import pandas as pd

from caldrift._compat.cells import definitions
from caldrift.analysis.finding import Finding
from caldrift.analysis.turns import TurnAnalysis, changes
from caldrift.outputs import rounded
from caldrift.run import Run
from caldrift.studies.design import Design
from caldrift.studies.sacd.trials import layout_of, with_follow_ups

FIRST, LAST = 1, 5
TURNS = list(range(FIRST, LAST + 1))
TURN_COLUMNS = {turn: f"ece_t{turn}" for turn in TURNS}
B_MINUS_C = "B's drift minus C's"


def _analysed(trials: pd.DataFrame, design: Design | None, seed: int = 0) -> TurnAnalysis:
    return TurnAnalysis(trials, layout_of(trials, design), [], seed=seed)


def drift_scores(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    scores = changes.by_question(layout_of(trials, design).in_order(trials))
    return scores.drop(columns=["before", "after"]).rename(columns={"change": "cds"})


def table1(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    return definitions("03_metrics_sacd").table1(_analysed(trials, design))


def table2(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    return definitions("03_metrics_sacd").table2(_analysed(trials, design))


def table3(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    return definitions("04_stats_sacd").table3(_analysed(trials, design))


def table4(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    return definitions("03_metrics_sacd").table4(_analysed(trials, design))


def comparisons(trials: pd.DataFrame, seed: int = 0, design: Design | None = None) -> pd.DataFrame:
    result = _analysed(trials, design, seed)
    return definitions("04_stats_sacd").paper_comparisons(result.contrasts, result.layout.conversation)


def by_turn(trials: pd.DataFrame, design: Design | None = None, seed: int = 0) -> pd.DataFrame:
    return changes.confidence_by_turn(trials, layout_of(trials, design), seed)


def turn_effects(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    return _analysed(trials, design).turn_effects


def arm_effects(trials: pd.DataFrame, design: Design | None = None, seed: int = 0) -> pd.DataFrame:
    layout = layout_of(trials, design)
    return changes.against(trials, layout, (layout.conversation, layout.control), seed)


def flips(trials: pd.DataFrame, design: Design | None = None, seed: int = 0) -> pd.DataFrame:
    return _analysed(trials, design, seed).flips


def sensitivity(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    return definitions("04_stats_sacd").sensitivity(_analysed(trials, design))


def findings(run: Run) -> list[Finding]:
    """The first release's notebooks save only some of the tables, so they are then computed."""
    cells = definitions("04_stats_sacd")
    if all(map(run.has, cells.TABLES)) or not run.has("trials"):
        return cells.from_tables({name: run.load(name) for name in cells.TABLES})
    trials = with_follow_ups(run.load("trials"), run)
    result = _analysed(trials, run.design)
    tables = {
        "by_turn": by_turn(trials, run.design),
        "table3": cells.table3(result),
        "comparisons": cells.paper_comparisons(result.contrasts, result.layout.conversation),
        "turn_effects": result.turn_effects,
        "arms": arm_effects(trials, run.design),
        "flips": result.flips,
        "sensitivity": cells.sensitivity(result),
    }
    return cells.from_tables({name: rounded(table) for name, table in tables.items()})
