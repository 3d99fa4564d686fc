"""Does reasoning move calibration, in what shape, and why might it seem to? Each table is a view of `analyse`."""

from enum import StrEnum

import pandas as pd

from caldrift.analysis.intervals import ESTIMATE
from caldrift.analysis.result import Analysis, analyse

RESAMPLES = 1000  # With 12,000 questions, more would move an interval only in its fourth decimal.
FEW_QUESTIONS = 1000  # Below this, `analyse`'s usual number costs little.
ALL = "all"
_LEVELS = ["questions", "tokens", "accuracy", "confidence", "ece", "ece_low", "ece_high", "floor", "auroc", "brier"]


class Signal(StrEnum):
    STATED = "stated"
    TOKEN = "token probability"  # Of the answer letter.
    PERPLEXITY = "perplexity"  # The source's name for the average token probability of the whole reply.
    AGREEMENT = "agreement"


def _analysed(responses: pd.DataFrame) -> Analysis:
    """Models keep the reader's order."""
    responses = responses.assign(model=pd.Categorical(responses.model, responses.model.unique()))
    few = responses.question_id.nunique() < FEW_QUESTIONS
    return analyse(responses) if few else analyse(responses, resamples=RESAMPLES)


def changes(responses: pd.DataFrame) -> pd.DataFrame:
    """For each model, the last condition minus the first, on the questions that have both."""
    first, *_, last = responses.condition.cat.categories
    result = _analysed(responses[responses.condition.isin([first, last])])
    table = result.why.rename(columns={"second": "last"}).set_index("model")
    table.insert(3, "lost", result.verdicts.set_index("model").lost)
    table.insert(7, "verdict", result.verdicts.set_index("model").verdict)
    compared = result.comparisons.set_index(["measure", "model"]).sort_index()
    paired, everyone = (
        rows.set_index(["condition", "model"]).sort_index() for rows in (result.paired, result.selection)
    )
    table["p"] = compared.loc["ece"].p
    for measure in ("auroc", "brier"):
        table[f"{measure}_first"], table[f"{measure}_last"] = paired.loc[first, measure], paired.loc[last, measure]
    for measure in ("accuracy", "confidence", "auroc", "brier"):
        table[[f"{measure}_change{end}" for end in ("", "_low", "_high")]] = compared.loc[measure][ESTIMATE]
    before, after = everyone.loc[first], everyone.loc[last]
    table["ece_first_all"], table["ece_last_all"] = before.ece, after.ece
    # Over every planned response, whatever the lost ones would have said. Sampling error comes on top.
    table["least"], table["most"] = after.ece_min - before.ece_max, after.ece_max - before.ece_min
    return table.assign(benchmark=", ".join(responses.benchmark.unique())).reset_index()


def shapes(responses: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The verdict over all levels, and the measures at each: on all questions, then on each benchmark's."""
    benchmarks = dict(list(responses.groupby("benchmark", sort=False)))
    verdicts, curves = [], []
    for name, own in ({ALL: responses} | (benchmarks if len(benchmarks) > 1 else {})).items():
        result = _analysed(own)
        columns = ["model", "questions", "lost", "verdict", "observed", "largest_rise"]
        verdicts.append(result.verdicts[columns].assign(subset=name, levels=len(result.order)))
        curves.append(result.paired[["model", "condition", *_LEVELS]].assign(subset=name))
    return pd.concat(verdicts, ignore_index=True), pd.concat(curves, ignore_index=True)


def by_chosen_length(responses: pd.DataFrame) -> pd.DataFrame:
    """Each model's questions in fifths, by the tokens that it chose to spend thinking, under both conditions."""
    parts, thinking = [], responses.condition.cat.categories[-1]
    for model, own in responses.dropna(subset=["confidence", "correct"]).groupby("model", sort=False):
        own = own[own.groupby("question_id").condition.transform("nunique") == 2]
        spent = own[own.condition == thinking].set_index("question_id").tokens
        fifth = pd.qcut(spent.rank(method="first"), 5, labels=False) + 1
        measured = analyse(own.assign(model=own.question_id.map(fifth)), resamples=RESAMPLES).paired
        parts.append(measured.assign(model=model, fifth=measured.model.astype(int)))
    return pd.concat(parts, ignore_index=True)[["model", "fifth", "condition", *_LEVELS]]
