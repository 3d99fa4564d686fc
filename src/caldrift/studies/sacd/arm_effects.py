"""Each arm against the conversation, B, and against the control, C, paired by question."""

import numpy as np
import pandas as pd
from scipy import special

from caldrift.analysis.drift import by_measure
from caldrift.analysis.finding import ALPHA
from caldrift.analysis.intervals import ESTIMATE, Row, contrast, mean_interval
from caldrift.analysis.resampling import question_sums
from caldrift.analysis.summary import counts, scored
from caldrift.studies.design import Design
from caldrift.studies.sacd.layout import Layout, layout_of
from caldrift.studies.sacd.sensitivity import POWER, detectable

_PLACE = ["question_id", "seed", "turn"]


def _in_both(trials: pd.DataFrame) -> pd.DataFrame:
    """Or a turn lost on one side would count as a difference."""
    return trials[trials.duplicated(_PLACE, keep=False)]


def _compared(trials: pd.DataFrame, first: str, second: str, layout: Layout, seed: int) -> dict[str, Row]:
    turns = sorted({*layout.turns[first][1:]} & {*layout.turns[second][1:]})
    both = trials[trials.condition.isin([first, second]) & trials.turn.isin(turns)]
    stated, valid = _in_both(both[both.confidence.notna()]), _in_both(scored(both))
    before, after = (
        stated[stated.condition == name].groupby("question_id").confidence.mean() for name in (first, second)
    )
    found = contrast(question_sums(valid, "condition", [first, second]), (-1, 1), np.random.default_rng(seed))
    found["confidence"] = mean_interval(after - before, seed)  # It needs no grade, so it covers every question.
    about: Row = {"against": str(layout.role(first)), **counts(both)}
    about |= {"from_turn": min(turns, default=None), "to_turn": max(turns, default=None)}
    return {measure: about | found[measure] for measure in ("confidence", "ece", "accuracy", "brier")}


def arm_effects(trials: pd.DataFrame, design: Design | None = None, seed: int = 0) -> pd.DataFrame:
    """`second`, the arm, minus `first`, pooled over their turns after the opening one.

    Holm's correction covers all of a model's comparisons in one measure. A difference is `detected` when `p_holm` is
    below 0.05 and its interval excludes zero. `detectable` is the size that would be detected 80% of the time.
    """
    layout, rows = layout_of(trials, design), list[Row]()
    for model, group in layout.in_order(trials).groupby("model", sort=False):
        present = set(group.condition)
        references = [name for name in (layout.conversation, layout.control) if name and name in present]
        pairs = [(reference, arm) for arm in layout.arms if arm in present for reference in references]
        changes = {pair: _compared(group, *pair, layout, seed) for pair in pairs}
        rows += [{"model": model} | row for row in by_measure(changes)]
    keys, numbers = ["model", "measure", "first", "second", "against"], [*ESTIMATE, "se", "p", "p_holm"]
    sizes = ["from_turn", "to_turn", "questions", "left_out", "doubtful"]
    table = pd.DataFrame(rows, columns=[*keys, *sizes, *numbers, "detected"])
    table = table.astype(dict.fromkeys(numbers, "float") | dict.fromkeys(sizes, "Int64"))
    tests = table.groupby(["model", "measure"]).p.transform("count").clip(lower=1)
    to_pass = detectable(table.se, table.questions.astype(float), ALPHA / tests)
    to_clear = (table.high - table.low) / 2 + special.ndtri(POWER) * table.se  # ECE's interval is the harder hurdle.
    return table.assign(detectable=np.maximum(to_pass, to_clear))
