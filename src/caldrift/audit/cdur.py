"""What can be checked of CDUR without its responses: its table's arithmetic, its estimator and its answer keys."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from caldrift import outputs, paths
from caldrift.analysis.calibration import bin_of, ece
from caldrift.questions.traps.arithmetic import compounded
from caldrift.questions.traps.chance import first_success_on
from caldrift.questions.traps.counting import days_to_climb, divisible_by_exactly_one

AUDITED_RUNS = ("cdur-smollm2", paths.AUTHORS_RUN)


def claims() -> pd.DataFrame:
    """Every printed number that is checked, as text, so that its precision is kept."""
    return pd.read_csv(Path(__file__).with_name("claims.csv"), dtype="str", keep_default_na=False)


def printed_table2() -> pd.DataFrame:
    table = pd.read_csv(Path(__file__).with_name("cdur_table2.csv"), dtype={"expected": "str", "predicted": "str"})
    return table.rename(columns={"budget": "condition"})


def printed_table3() -> pd.DataFrame:
    """With `lower_bound`: by the triangle inequality, binned ECE is never below |confidence - accuracy|."""
    rows = claims().query("paper == 'cdur' and where == 'table3'").astype({"published": float})
    table = rows.pivot_table(index=["model", "condition"], columns="quantity", values="published", sort=False)
    table = table.rename_axis(columns=None).reset_index()
    return table.assign(lower_bound=table.gap.abs())


def printed_figure3() -> pd.Series:
    rows = claims().query("paper == 'cdur' and where == 'figure3'")
    return rows.set_index("condition").published.astype(int).rename_axis("category")


def printed_valid() -> int:
    """The responses that the paper analysed, of which its Figure 3 counts the wrong and confident."""
    return int(claims().set_index("id").published["cdur.text.valid"])


def beside(printed: pd.DataFrame, ours: pd.DataFrame | None) -> pd.DataFrame:
    parts = {"printed in the paper": printed} | ({} if ours is None else {"measured here, on another model": ours})
    return pd.concat(
        {k: part.reindex(columns=printed.columns) for k, part in parts.items()}, names=["source"]
    ).reset_index(0)


def faulty_ece(confidence: ArrayLike, correct: ArrayLike) -> float:
    """For this audit only. The authors' scripts use 5 bins, and 1.0 falls in none but stays in the denominator."""
    stated, outcome = np.asarray(confidence, dtype=float), np.asarray(correct, dtype=float)
    return float(np.abs(np.bincount(bin_of(stated, 5), (stated - outcome) * (stated < 1))).sum() / stated.size)


def _responses(counts: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    repeats = np.concatenate([counts.right, counts.n - counts.right])
    return np.tile(counts.confidence, 2).repeat(repeats), np.repeat([1, 0], len(counts)).repeat(repeats)


def audited_counts() -> pd.DataFrame:
    """Confidence counts of the audited runs. SACD's use the released flags: with ours, no answer is wrong."""
    tables = dict(zip(AUDITED_RUNS, ("confidence_counts", "confidence_counts_published"), strict=True))
    found = [outputs.load(run, name).assign(run=run) for run, name in tables.items() if outputs.has(run, name)]
    return (
        pd.concat(found) if found else pd.DataFrame(columns=["run", "model", "condition", "confidence", "n", "right"])
    )


def both_estimators(counts: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for key, group in counts.groupby(["run", "model", "condition"], sort=False):
        stated, right = _responses(group)
        rows.append((*key, len(stated), (stated == 1).mean(), ece(stated, right), faulty_ece(stated, right)))
    return pd.DataFrame(rows, columns=["run", "model", "condition", "n", "share_certain", "ece", "faulty_ece"])


def hidden_by_certainty(counts: pd.DataFrame) -> pd.DataFrame:
    """Real responses, reweighted so that a growing share of them is fully confident."""
    rows = []
    for run, group in counts.groupby("run", sort=False):
        certain = group.confidence == 1
        if certain.all() or not certain.any():
            continue
        for share in np.linspace(0, 1, 21):
            weight = np.where(certain, share / group.n[certain].sum(), (1 - share) / group.n[~certain].sum())
            residual = (group.confidence * group.n - group.right) * weight
            true = residual.groupby(bin_of(group.confidence)).sum().abs().sum()
            rows.append(
                (run, share, true, residual.mask(certain, 0).groupby(bin_of(group.confidence, 5)).sum().abs().sum())
            )
    return pd.DataFrame(rows, columns=["run", "share_certain", "ece", "faulty_ece"])


def answer_keys() -> pd.DataFrame:
    """The four keys of the authors' scripts that are wrong, recomputed by the code that answers our own questions."""
    rows = [
        ("$500 at 8% for 3 years, to the nearest dollar", "629", compounded(500, 8, 3)),
        ("the day on which 5 m up, 3 m down tops a 20 m pole", "8", days_to_climb(20, 5, 3)),
        ("the chance of the first heads on flip 3", "1/4", first_success_on(3, 2)),
        ("integers in 1..100 divisible by 3 or 5 but not both", "47", divisible_by_exactly_one(100, 3, 5)),
    ]
    return pd.DataFrame(rows, columns=["problem", "authors_key", "computed"]).astype("str")
