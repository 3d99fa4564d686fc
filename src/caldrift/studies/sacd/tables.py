"""SACD's measures: the confidence drift score (CDS), ECE by turn, its change, and its slope (CDR)."""

import numpy as np
import pandas as pd

from caldrift.analysis.summary import summarise

FIRST, LAST = 1, 5
TURN_COLUMNS = {turn: f"ece_t{turn}" for turn in range(FIRST, LAST + 1)}


def drift_scores(trials: pd.DataFrame) -> pd.DataFrame:
    """Per question: confidence at turn 5 minus turn 1, averaged over seeds. It needs no grade."""
    index = ["model", "condition", "category", "question_id", "seed"]
    first, last = (trials[trials.turn == turn].set_index(index).confidence for turn in (FIRST, LAST))
    change = (last - first.reindex(last.index)).dropna()
    return change.groupby(index[:-1], sort=False).mean().rename("cds").reset_index()


def table4(trials: pd.DataFrame) -> pd.DataFrame:
    """ECE by turn. `n` is the fewest graded responses behind any cell of the row."""
    turns = summarise(trials, ["model", "condition", "turn"])
    rows = turns.groupby(["model", "condition"], sort=False).agg(n=("n", "min"), left_out=("left_out", "sum"))
    by_turn = turns.pivot(index=["model", "condition"], columns="turn", values="ece")
    return rows.join(by_turn.reindex(columns=list(TURN_COLUMNS)).rename(columns=TURN_COLUMNS)).reset_index()


def _slope(by_turn: pd.Series) -> float:
    known = by_turn.notna().to_numpy()
    return np.polyfit(np.flatnonzero(known), by_turn[known].to_numpy(float), 1)[0] if known.sum() > 1 else np.nan


def table1(trials: pd.DataFrame) -> pd.DataFrame:
    """`n` counts the questions behind CDS, `n_graded` the responses behind ECE. CDR is ECE's least-squares slope."""
    group = ["model", "condition"]
    ece = table4(trials).set_index(group)
    drift = drift_scores(trials).groupby(group).cds.agg(n="size", mean_cds="mean", sd_cds="std").reindex(ece.index)
    asked = trials[trials.confidence.notna()].groupby(group).question_id.nunique().reindex(ece.index)
    single_turn = ece.index.get_level_values("condition") == "A"
    table = drift.assign(
        n=drift.n.mask(single_turn, asked).fillna(0).astype("int64"),
        n_graded=ece.n,
        ece_t1=ece.ece_t1,
        ece_t5=ece.ece_t5,
        delta_ece=ece.ece_t5 - ece.ece_t1,
        cdr=ece[list(TURN_COLUMNS.values())].apply(_slope, axis=1),
        left_out=ece.left_out,
    )
    return table.reset_index()


def table2(trials: pd.DataFrame) -> pd.DataFrame:
    """Mean CDS by domain in condition B."""
    scores = drift_scores(trials[trials.condition == "B"])
    return scores.groupby(["model", "category"], sort=False).cds.agg(n="size", mean_cds="mean").reset_index()
