"""The signs of lock-in that CDUR 4.4 predicts, measured on real trials."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from caldrift.analysis.intervals import ESTIMATE, mean_interval
from caldrift.analysis.resampling import ratio_interval
from caldrift.analysis.summary import scored
from caldrift.questions.question import Question


def _pairs(wrong: pd.DataFrame, same: list[str]) -> pd.Series:
    """Per question, the number of pairs of wrong answers that share the columns `same`."""
    sizes = wrong.groupby(["question_id", *same]).size()
    return (sizes * (sizes - 1) / 2).groupby("question_id").sum()


def _coincidence(wrong: pd.DataFrame) -> float:
    """How often wrong answers to two different questions of one answer type coincide."""

    def between_questions(same: list[str]) -> float:
        sizes = wrong.groupby(same).size()
        return (sizes * (sizes - 1) / 2).sum() - _pairs(wrong, same).sum()

    pairs = between_questions(["kind"])
    return between_questions(["kind", "answer"]) / pairs if pairs else np.nan


def _chance(wrong: pd.DataFrame, cases: pd.Series, options: dict[str, int]) -> float:
    """How often those pairs would agree by luck. With k options, two wrong guesses agree once in k - 1 times."""
    free = _coincidence(wrong[~wrong.question_id.isin(options)])
    each = [1 / (options[question] - 1) if question in options else free for question in cases.index[cases > 0]]
    return float(np.average(each, weights=cases[cases > 0])) if each else np.nan


def persistence(trials: pd.DataFrame, questions: Sequence[Question], seed: int = 0) -> pd.DataFrame:
    """Do two wrong answers to one question agree? Two-option questions are left out: theirs always do."""
    kinds = {q.id: q.answer_type for q in questions if len(q.choices) != 2}
    options = {q.id: len(q.choices) for q in questions if len(q.choices) > 2}
    valid = scored(trials)
    wrong = valid[(valid.answer_group > 0) & valid.question_id.isin(kinds.keys())]
    rows, rng = [], np.random.default_rng(seed)
    for model, group in wrong.assign(kind=wrong.question_id.map(kinds)).groupby("model", sort=False):
        in_budget, agreeing_in_budget = _pairs(group, ["condition"]), _pairs(group, ["condition", "answer_group"])
        tempting = group.groupby("question_id").tempting
        agreeing = {
            "same wrong answer across budgets": (
                _pairs(group, ["answer_group"]) - agreeing_in_budget,
                _pairs(group, []) - in_budget,
            ),
            "same wrong answer across seeds": (agreeing_in_budget, in_budget),
        }
        for name, (hits, cases) in agreeing.items():
            chance = _chance(group, cases, options)
            rows.append((model, name, int(cases.sum()), *ratio_interval(hits, cases, rng), chance))
        tempted = ratio_interval(tempting.sum(), tempting.count(), rng)
        rows.append((model, "wrong answer is the tempting one", int(tempting.count().sum()), *tempted, np.nan))
    return pd.DataFrame(rows, columns=["model", "signature", "cases", *ESTIMATE, "chance"])


def corrections(trials: pd.DataFrame) -> pd.DataFrame:
    """Errors that a larger budget corrects and introduces, on the same question and seed, with the net gain."""
    rows = []
    for model, group in scored(trials).groupby("model", sort=False):
        names = list(group.condition.unique())
        right = group.pivot_table(index=["question_id", "seed"], columns="condition", values="correct")
        for first, second in [*pairwise(names), *([(names[0], names[-1])] if len(names) > 2 else [])]:
            change = (right[second] - right[first]).dropna()
            counts = {"pairs": len(change), "corrected": (change > 0).sum(), "introduced": (change < 0).sum()}
            net = mean_interval(change.groupby("question_id").mean())
            rows.append({"model": model, "first": first, "second": second} | counts | net)
    return pd.DataFrame(rows, columns=["model", "first", "second", "pairs", "corrected", "introduced", *ESTIMATE, "p"])
