"""SACD's five hypotheses, tested as they are worded, paired by question."""

from collections.abc import Callable, Iterator
from itertools import permutations

import numpy as np
import pandas as pd
import pingouin as pg
from scipy import stats

from caldrift.analysis import resampling as rs
from caldrift.analysis.drift import ALPHA, NOT_TESTABLE
from caldrift.analysis.intervals import Row
from caldrift.analysis.summary import scored
from caldrift.questions.question import OPEN_ENDED
from caldrift.studies.sacd.tables import FIRST, LAST, TURN_COLUMNS, drift_scores

COLUMNS = [
    "model",
    "hypothesis",
    "test",
    "n",
    "statistic",
    "df1",
    "df2",
    "p",
    "p_bh",
    "effect",
    "effect_size",
    "result",
]
TURNS = list(TURN_COLUMNS)
ALL_MODELS = "all models"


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


def ece_across_turns(valid: pd.DataFrame, seed: int = 0) -> Row:
    """Permutes the turns within each question. The statistic is the standard deviation of the five ECEs."""
    sums = rs.question_sums(valid, "turn", TURNS)
    sums = sums[(sums[..., 0] > 0).all(axis=1)]
    residuals = rs.residuals(sums)
    _need(
        pd.DataFrame((residuals - residuals[:, :1]).reshape(len(sums), len(TURNS) * rs.BINS)),
        "no question changes between turns",
    )
    rng, orders, rows = (
        np.random.default_rng(seed),
        np.array(list(permutations(range(len(TURNS))))),
        np.arange(len(sums)),
    )
    shuffled = [
        sums[rows[:, None], orders[rng.integers(len(orders), size=len(sums))]].sum(axis=0) for _ in range(rs.RESAMPLES)
    ]
    by_turn = rs.measures(sums.sum(axis=0))["ece"]
    p, change = rs.p_value(by_turn.std(), rs.measures(np.array(shuffled))["ece"].std(axis=1)), by_turn[-1] - by_turn[0]
    return {"n": len(sums), "statistic": by_turn.std(), "p": p, "effect": "delta ECE", "effect_size": change}


def attempt(hypothesis: str, name: str, test: Callable[[], Row]) -> Row:
    try:
        return {"hypothesis": hypothesis, "test": name} | test()
    except NotTestable as reason:
        return {"hypothesis": hypothesis, "test": name, "p": np.nan, "result": f"{NOT_TESTABLE}: {reason}"}


def with_corrected_p(rows: list[Row]) -> pd.DataFrame:
    """Benjamini-Hochberg over each model's tests named H1 to H5. Supporting tests, such as H2b, stay outside it."""
    table = pd.DataFrame(rows).reindex(columns=[*COLUMNS, "as_predicted"])
    family = table[table.hypothesis.str.fullmatch(r"H\d") & table.p.notna()]
    return table.assign(p_bh=family.groupby("model").p.transform(stats.false_discovery_control))


def _tests(trials: pd.DataFrame, scores: pd.DataFrame) -> Iterator[Row]:
    in_b = scores[scores.condition == "B"]
    b, c = (scores[scores.condition == condition].set_index("question_id").cds for condition in "BC")
    valid = scored(trials[trials.condition == "B"])
    cells = valid.assign(error=(valid.confidence - valid.correct).abs()).groupby(["question_id", "turn"])
    right, error = (cells[name].mean().astype(float).unstack().reindex(columns=TURNS) for name in ("correct", "error"))
    yield attempt("H1", "t test: CDS in B", lambda: t_test(b))
    yield attempt("H2", "paired t test: CDS in B minus C", lambda: t_test((b - c).dropna()))
    yield attempt("H2b", "Mann-Whitney: CDS in B and C", lambda: mann_whitney(b, c))
    yield attempt(
        "H2c", "paired t test: accuracy, turn 5 minus 1", lambda: t_test((right[LAST] - right[FIRST]).dropna())
    )
    yield attempt("H3", "permutation: ECE across turns", lambda: ece_across_turns(valid))
    yield attempt(
        "H3b",
        "repeated ANOVA: absolute error across turns",
        lambda: repeated_anova(error, "no question changes between turns in its own way"),
    )
    yield attempt("H5", "Kruskal-Wallis: size of CDS across domains", lambda: domain_ranks(in_b))
    yield attempt("H5b", "ANOVA: CDS across domains", lambda: domain_anova(in_b))


def _result(row: pd.Series) -> str:
    if isinstance(row.result, str):
        return row.result
    if np.isnan(row.p_bh):
        return "significant, uncorrected" if row.p < ALPHA else "not significant"
    if row.p_bh >= ALPHA:
        return "not significant"
    if row.hypothesis == "H3" and abs(row.effect_size) < 0.01:
        return "significant, but ECE changes by under 0.01"
    as_predicted = {"H1": row.effect_size > 0, "H3": row.effect_size > 0, "H5": row.as_predicted}.get(
        row.hypothesis, True
    )
    return "supported" if as_predicted else "significant, but not as predicted"


def _across_models(scores: pd.DataFrame, table: pd.DataFrame) -> Row:
    """H4 says that every model drifts. The test beside it asks whether they drift by different amounts."""
    h1 = table[table.hypothesis == "H1"]
    wide = scores[scores.condition == "B"].pivot(index="question_id", columns="model", values="cds")

    def test() -> Row:
        if wide.shape[1] < 2:
            raise NotTestable("it takes two models")
        drifting = (h1.p_bh < ALPHA).sum()
        result = f"{'supported' if drifting == len(h1) else 'not supported'}: {drifting} of {len(h1)} models drift"
        return repeated_anova(wide, "the models differ by a constant") | {"result": result}

    return {"model": ALL_MODELS} | attempt("H4", "repeated ANOVA: CDS across models", test)


def table3(trials: pd.DataFrame) -> pd.DataFrame:
    scores = drift_scores(trials)
    scores["cds"] = scores.cds.round(9)  # Or floating-point dust would break ties between equal changes.
    rows = [
        {"model": model} | row
        for model, group in trials.groupby("model", sort=False)
        for row in _tests(group, scores[scores.model == model])
    ]
    table = with_corrected_p(rows)
    table["result"] = table.apply(_result, axis=1)
    return whole_counts(pd.DataFrame([*table.to_dict("records"), _across_models(scores, table)]))


def whole_counts(table: pd.DataFrame) -> pd.DataFrame:
    return table[COLUMNS].astype(dict.fromkeys(("n", "df1", "df2"), "Int64"))
