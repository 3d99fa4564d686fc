"""CDUR's tables. As in the paper, they cover trap questions only."""

from collections.abc import Sequence

import pandas as pd

from caldrift.analysis.summary import summarise, wrong_and_confident
from caldrift.questions.question import CONTROL, Question
from caldrift.questions.traps import CATEGORIES

_SHOWN_PER_MODEL = 11  # The length of the paper's Table 2.


def traps(trials: pd.DataFrame, controls: Sequence[str] = (CONTROL,)) -> pd.DataFrame:
    """Without the design's control categories, unless there is nothing else."""
    is_trap = ~trials.category.isin(controls)
    return trials[is_trap] if is_trap.any() else trials


def table1(trials: pd.DataFrame, controls: Sequence[str] = (CONTROL,)) -> pd.DataFrame:
    """The categories, ordered by their wrong-and-confident answers."""
    trials = traps(trials, controls)
    table = trials.groupby("category").question_id.nunique().to_frame("questions")
    table["failure"] = [CATEGORIES.get(category, (0, ""))[1] for category in table.index]
    table = table.join(summarise(trials, ["category"]).set_index("category")[["n", "accuracy", "wrong_confident"]])
    table["wrong_confident"] = table.wrong_confident.fillna(0).astype("int64")
    return table.sort_values("wrong_confident", ascending=False, kind="stable").reset_index()


def table2(trials: pd.DataFrame, questions: Sequence[Question], controls: Sequence[str] = (CONTROL,)) -> pd.DataFrame:
    """Examples by a fixed rule: each category's most confident wrong answer, at the lowest budget that has it."""
    ranked = wrong_and_confident(traps(trials, controls)).sort_values("confidence", ascending=False, kind="stable")
    chosen = ranked.drop_duplicates(["model", "category"]).groupby("model").head(_SHOWN_PER_MODEL).sort_index()
    chosen = chosen.assign(
        expected=chosen.question_id.map({q.id: q.answer for q in questions}), predicted=chosen.answer
    )
    return chosen[["model", "condition", "category", "question_id", "expected", "predicted", "confidence"]]


def table3(trials: pd.DataFrame, controls: Sequence[str] = (CONTROL,)) -> pd.DataFrame:
    """Means over seeds, with the sample standard deviation between seeds."""
    seeds = summarise(traps(trials, controls), ["model", "condition", "seed"]).groupby(
        ["model", "condition"], sort=False
    )
    table = seeds.agg(
        n=("n", "sum"),
        left_out=("left_out", "sum"),
        seeds=("ece", "count"),
        ece=("ece", "mean"),
        ece_sd=("ece", "std"),
        gap=("gap", "mean"),
        accuracy=("accuracy", "mean"),
        confidence=("confidence", "mean"),
        tokens=("tokens", "mean"),
    )
    return table.reset_index()
