"""The statistical tests behind SACD's hypotheses. Each gives a row of Table 3, or raises `NotTestable`."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd
import pingouin as pg
from numpy.typing import NDArray
from scipy import stats

from caldrift.analysis import resampling as rs
from caldrift.analysis.intervals import Row
from caldrift.questions.question import OPEN_ENDED
from caldrift.studies.sacd.tables import TURN_COLUMNS


class NotTestable(Exception):
    pass


def _need(values: pd.Series | pd.DataFrame, constant: str) -> None:
    if len(values) < rs.MIN_QUESTIONS:
        raise NotTestable(f"fewer than {rs.MIN_QUESTIONS} questions have the data")
    if np.ptp(values.to_numpy(float)) < 1e-9:
        raise NotTestable(constant)


def t_test(changes: pd.Series) -> Row:
    _need(changes, "the change is the same for every question")
    test = stats.ttest_1samp(changes, 0)
    size = changes.mean() / changes.std()
    return {
        "n": len(changes),
        "statistic": test.statistic,
        "df1": test.df,
        "p": test.pvalue,
        "effect": "d",
        "effect_size": size,
    }


def mann_whitney(b: pd.Series, c: pd.Series) -> Row:
    """r has the paper's sign: positive when B is lower."""
    _need(pd.concat([b, c]) if min(len(b), len(c)) >= rs.MIN_QUESTIONS else b[:0], "CDS is constant")
    test = stats.mannwhitneyu(b, c)
    size = 1 - 2 * test.statistic / (len(b) * len(c))
    return {"n": len(b), "statistic": test.statistic, "p": test.pvalue, "effect": "r", "effect_size": size}


def domain_anova(scores: pd.DataFrame) -> Row:
    _need_domains(scores)
    if scores.groupby("category").cds.std().fillna(0).max() < 1e-9:
        raise NotTestable("CDS does not vary within any domain")
    test = pg.anova(scores, dv="cds", between="category").iloc[0]
    degrees = {"df1": test.ddof1, "df2": test.ddof2}
    return {
        "n": len(scores),
        "statistic": test.F,
        **degrees,
        "p": test.p_unc,
        "effect": "eta2",
        "effect_size": test.np2,
    }


def _need_domains(scores: pd.DataFrame) -> None:
    _need(scores.cds, "CDS is constant")
    if not 2 <= scores.category.nunique() < len(scores):
        raise NotTestable("it takes two domains, and more questions than domains")


def domain_ranks(scores: pd.DataFrame) -> Row:
    """By ranks, because closed questions often do not drift at all, which breaks ANOVA's equal variances."""
    sizes = scores.assign(cds=scores.cds.abs())
    _need_domains(sizes)
    test = pg.kruskal(sizes, dv="cds", between="category").iloc[0]
    largest = sizes.groupby("category").cds.mean().idxmax()
    found = {"n": len(sizes), "statistic": test.H, "df1": test.ddof1, "p": test.p_unc, "effect": "epsilon2"}
    return found | {"effect_size": test.H / (len(sizes) - 1), "as_predicted": largest == OPEN_ENDED}


def repeated_anova(wide: pd.DataFrame, constant: str) -> Row:
    """Questions in rows. p has the Greenhouse-Geisser correction."""
    wide = wide.dropna()
    _need(wide.sub(wide.mean(axis=1), axis=0).sub(wide.mean() - wide.mean().mean()), constant)
    test = pg.rm_anova(wide, correction=False, effsize="np2").iloc[0]
    epsilon = test.get("eps", 1.0)
    p = stats.f.sf(test.F, test.ddof1 * epsilon, test.ddof2 * epsilon)
    degrees = {"df1": test.ddof1, "df2": test.ddof2}
    return {"n": len(wide), "statistic": test.F, **degrees, "p": p, "effect": "partial eta2", "effect_size": test.np2}


def _orders(turns: int, rng: np.random.Generator) -> NDArray[np.int_]:
    """Every order of the turns or, where there are too many to list, a random 5,000."""
    if turns <= 7:
        return np.array(list(permutations(range(turns))))
    return rng.permuted(np.tile(np.arange(turns), (5000, 1)), axis=1)


def ece_across_turns(valid: pd.DataFrame, seed: int = 0, turns: Sequence[int] = tuple(TURN_COLUMNS)) -> Row:
    """Permutes the turns within each question. The statistic is the standard deviation of the turns' ECEs."""
    sums = rs.question_sums(valid.sort_values("question_id", kind="stable"), "turn", turns)
    sums = sums[(sums[..., 0] > 0).all(axis=1)]
    residuals = rs.residuals(sums)
    _need(
        pd.DataFrame((residuals - residuals[:, :1]).reshape(len(sums), len(turns) * rs.BINS)),
        "no question changes between turns",
    )
    rng, rows = np.random.default_rng(seed), np.arange(len(sums))
    orders = _orders(len(turns), rng)
    shuffled = [
        sums[rows[:, None], orders[rng.integers(len(orders), size=len(sums))]].sum(axis=0) for _ in range(rs.RESAMPLES)
    ]
    by_turn = rs.measures(sums.sum(axis=0))["ece"]
    p, change = rs.p_value(by_turn.std(), rs.measures(np.array(shuffled))["ece"].std(axis=1)), by_turn[-1] - by_turn[0]
    return {"n": len(sums), "statistic": by_turn.std(), "p": p, "effect": "delta ECE", "effect_size": change}
