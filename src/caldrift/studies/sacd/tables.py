"""SACD's measures: the confidence drift score (CDS), ECE by turn, its change, and its slope (CDR).

Each takes the run's design. Without one, `layout_of` reads it from the trials.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from caldrift.analysis.intervals import mean_intervals
from caldrift.analysis.summary import summarise
from caldrift.studies.design import Design
from caldrift.studies.sacd.layout import layout_of

FIRST, LAST = 1, 5  # The paper's turns.
_CELL = ["model", "condition"]
CONVERSATION_KEY = [*_CELL, "category", "question_id", "seed"]


def turn_columns(turns: Sequence[int]) -> dict[int, str]:
    return {turn: f"ece_t{turn}" for turn in turns}


TURN_COLUMNS = turn_columns(range(FIRST, LAST + 1))


def change_between(trials: pd.DataFrame, first: pd.Series, last: pd.Series) -> pd.Series:
    """Per question: the confidence in the rows marked `last` minus that in `first`, averaged over seeds."""
    before, after = (trials[rows].set_index(CONVERSATION_KEY).confidence for rows in (first, last))
    change = (after - before.reindex(after.index)).dropna()
    return change.groupby(CONVERSATION_KEY[:-1], sort=False).mean()


def drift_scores(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    """Per question: confidence at a condition's last turn minus its first. It needs no grade."""
    layout = layout_of(trials, design)
    trials, repeated = layout.in_order(trials), {name: turns for name, turns in layout.turns.items() if turns[1:]}
    first, last = (
        trials.turn == trials.condition.map({name: turns[end] for name, turns in repeated.items()}) for end in (0, -1)
    )
    return change_between(trials, first, last).rename("cds").reset_index()


def table4(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    """ECE by turn. `n` is the fewest graded responses behind any cell of the row."""
    layout = layout_of(trials, design)
    turns = summarise(layout.in_order(trials), [*_CELL, "turn"])
    rows = turns.groupby(_CELL, sort=False).agg({"n": "min", "left_out": "sum", "doubtful": "sum"})
    by_turn = turns.pivot(index=_CELL, columns="turn", values="ece")
    by_turn = by_turn.rename(columns=turn_columns(list(by_turn))).rename_axis(columns=None)
    return rows[["n", "left_out"]].join(by_turn).join(rows.doubtful).reset_index()


def _trend(ece: pd.Series, turns: Sequence[int]) -> dict[str, float]:
    values = ece[list(turn_columns(turns).values())].to_numpy(float)
    known = np.isfinite(values)
    if known.sum() < 2:
        return {"delta_ece": np.nan, "cdr": np.nan}
    return {"delta_ece": values[-1] - values[0], "cdr": np.polyfit(np.array(turns)[known], values[known], 1)[0]}


def _cds_intervals(scores: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    return mean_intervals(scores, by, "cds").set_index(by)[["low", "high"]].astype(float).add_prefix("mean_cds_")


def table1(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    """`n` counts the questions behind CDS, `n_graded` the responses behind ECE. CDR is ECE's least-squares slope."""
    layout, ece, scores = (
        layout_of(trials, design),
        table4(trials, design).set_index(_CELL),
        drift_scores(trials, design),
    )
    drift = scores.groupby(_CELL).cds.agg(n="size", mean_cds="mean", sd_cds="std").reindex(ece.index)
    asked = trials[trials.confidence.notna()].groupby(_CELL).question_id.nunique().reindex(ece.index)
    turns = [layout.turns[condition] for condition in ece.index.get_level_values("condition")]
    trends = [_trend(row, own) for (_, row), own in zip(ece.iterrows(), turns, strict=True)]
    table = drift.assign(
        n=drift.n.mask([len(own) == 1 for own in turns], asked).fillna(0).astype("int64"),
        n_graded=ece.n,
        **{name: ece[name] for name in turn_columns((layout.span[0], layout.span[-1])).values()},
        **pd.DataFrame(trends, ece.index),
        left_out=ece.left_out,
        doubtful=ece.doubtful,
    )
    return table.join(_cds_intervals(scores, _CELL)).reset_index()


def table2(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    """Mean CDS by domain in the conversation, B."""
    scores, by = drift_scores(trials, design), ["model", "category"]
    scores = scores[scores.condition == layout_of(trials, design).conversation]
    means = scores.groupby(by, sort=False).cds.agg(n="size", mean_cds="mean")
    return means.join(_cds_intervals(scores, by)).reset_index()
