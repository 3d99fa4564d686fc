"""Paired intervals and permutation tests on SACD's changes between turns and conditions."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from caldrift.analysis.intervals import ESTIMATE, Row, contrast, mean_interval
from caldrift.analysis.resampling import question_sums
from caldrift.analysis.summary import scored
from caldrift.studies.sacd.tables import drift_scores

B_MINUS_C = "B's drift minus C's"
_SLOPE = (-0.2, -0.1, 0, 0.1, 0.2)  # The least-squares slope over five turns.
# The cells are listed so that reversing them is the exchange under test.
_CONTRASTS: dict[str, tuple[list[str], tuple[float, ...]]] = {
    **{f"B: turn {turn} minus turn 1": (["B1", f"B{turn}"], (-1, 1)) for turn in range(2, 6)},
    "C: turn 5 minus turn 1": (["C1", "C5"], (-1, 1)),
    "B: slope per turn": ([f"B{turn}" for turn in range(1, 6)], _SLOPE),
    "C: slope per turn": ([f"C{turn}" for turn in range(1, 6)], _SLOPE),
    "turn 1: B minus A": (["A1", "B1"], (-1, 1)),
    "turn 5: B minus C": (["C5", "B5"], (-1, 1)),
    B_MINUS_C: (["B1", "B5", "C5", "C1"], (-1, 1, -1, 1)),
}


def _changes(trials: pd.DataFrame, seed: int) -> Iterator[Row]:
    scores = drift_scores(trials)
    b, c = (scores[scores.condition == condition].set_index("question_id").cds for condition in "BC")
    for name, values in {"B: turn 5 minus turn 1": b, "C: turn 5 minus turn 1": c, B_MINUS_C: b - c}.items():
        yield {"measure": "cds", "contrast": name} | mean_interval(values, seed)
    valid = scored(trials)
    valid = valid.assign(cell=valid.condition + valid.turn.astype("str"))
    for name, (cells, weights) in _CONTRASTS.items():
        found = contrast(question_sums(valid, "cell", cells), weights, np.random.default_rng(seed))
        yield from (
            {"measure": measure, "contrast": name} | found[measure] for measure in ("ece", "accuracy", "gap", "brier")
        )


def comparisons(trials: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """CDS covers every question; the other measures cover the graded ones. p values are uncorrected."""
    rows = [
        {"model": model} | row for model, group in trials.groupby("model", sort=False) for row in _changes(group, seed)
    ]
    return pd.DataFrame(rows, columns=["model", "measure", "contrast", "questions", *ESTIMATE, "se", "p"])
