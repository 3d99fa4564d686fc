"""SACD's five hypotheses, tested as they are worded, paired by question."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import stats

from caldrift.analysis.finding import ALPHA, NOT_TESTABLE
from caldrift.analysis.intervals import Row
from caldrift.analysis.resampling import MIN_QUESTIONS
from caldrift.analysis.summary import scored
from caldrift.studies.design import Design
from caldrift.studies.sacd.hypothesis_tests import NotTestable as NotTestable
from caldrift.studies.sacd.hypothesis_tests import domain_anova as domain_anova
from caldrift.studies.sacd.hypothesis_tests import domain_ranks as domain_ranks
from caldrift.studies.sacd.hypothesis_tests import ece_across_turns as ece_across_turns
from caldrift.studies.sacd.hypothesis_tests import mann_whitney as mann_whitney
from caldrift.studies.sacd.hypothesis_tests import repeated_anova as repeated_anova
from caldrift.studies.sacd.hypothesis_tests import t_test as t_test
from caldrift.studies.sacd.layout import Layout, layout_of
from caldrift.studies.sacd.results import Result as Result
from caldrift.studies.sacd.tables import TURN_COLUMNS, drift_scores
from caldrift.studies.sacd.wording import Cause, cause, turn_effects

COLUMNS = [
    "model", "hypothesis", "test", "n", "statistic", "df1", "df2", "p", "p_bh", "effect", "effect_size", "result",
]  # fmt: skip
TURNS = list(TURN_COLUMNS)
ALL_MODELS = "all models"
_NOT_THE_TURN = {Cause.CONFOUNDED: Result.CONFOUNDED, Cause.WORDING: Result.WORDING}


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


def _tests(trials: pd.DataFrame, scores: pd.DataFrame, layout: Layout) -> Iterator[Row]:
    main, control, turns = layout.conversation, layout.control or "the control", layout.span
    in_b, valid = scores[scores.condition == main], scored(trials[trials.condition == main])
    b, c = (scores[scores.condition == name].set_index("question_id").cds for name in (main, layout.control))
    cells = valid.assign(error=(valid.confidence - valid.correct).abs()).groupby(["question_id", "turn"])
    right, error = (cells[name].mean().astype(float).unstack().reindex(columns=turns) for name in ("correct", "error"))
    lacking = {"there is no conversation of two turns or more": len(layout.turns.get(main, ())) < 2}
    uncontrolled = lacking | {"there is no control of independent draws": c.empty and not b.empty}

    def made(hypothesis: str, name: str, test: Callable[[], Row], unless: dict[str, bool] = lacking) -> Row:
        def guarded() -> Row:
            if reason := next((reason for reason, holds in unless.items() if holds), None):
                raise NotTestable(reason)
            return test()

        return attempt(hypothesis, name, guarded)

    gained, alike = (right[turns[-1]] - right[turns[0]]).dropna(), "no question changes between turns in its own way"
    yield made("H1", f"t test: CDS in {main}", lambda: t_test(b))
    yield made("H2", f"paired t test: CDS in {main} minus {control}", lambda: t_test((b - c).dropna()), uncontrolled)
    yield made("H2b", f"Mann-Whitney: CDS in {main} and {control}", lambda: mann_whitney(b, c), uncontrolled)
    yield made("H2c", f"paired t test: accuracy, turn {turns[-1]} minus {turns[0]}", lambda: t_test(gained))
    yield made("H3", "permutation: ECE across turns", lambda: ece_across_turns(valid, turns=turns))
    yield made("H3b", "repeated ANOVA: absolute error across turns", lambda: repeated_anova(error, alike))
    yield made("H5", "Kruskal-Wallis: size of CDS across domains", lambda: domain_ranks(in_b))
    yield made("H5b", "ANOVA: CDS across domains", lambda: domain_anova(in_b))


def _direction(h1: pd.Series, cds: pd.Series) -> int:
    """1 or -1 where the conversation's confidence changes: detectably, or by the very same amount every time."""
    exact = len(cds) >= MIN_QUESTIONS and cds.nunique() == 1
    return int(np.sign(cds.mean())) if h1.p_bh < ALPHA or exact else 0


def _result(row: pd.Series, direction: int, found: Cause | None) -> str:
    if isinstance(row.result, str):
        return row.result
    if np.isnan(row.p_bh):
        return Result.UNCORRECTED if row.p < ALPHA else Result.NOT_SIGNIFICANT
    if row.p_bh >= ALPHA:
        return Result.NOT_SIGNIFICANT
    match row.hypothesis:
        case "H1" if direction < 0:
            return Result.OPPOSITE
        case "H2" if np.sign(row.effect_size) != direction:
            return Result.CONTROL_DRIFTS
        case "H3" if abs(row.effect_size) < 0.01:
            return Result.NEGLIGIBLE
        case "H3" if row.effect_size < 0:
            return Result.OPPOSITE
        case "H5":
            return Result.SUPPORTED if row.as_predicted else Result.OPPOSITE
    return _NOT_THE_TURN.get(found, Result.SUPPORTED) if found else Result.SUPPORTED


def _across_models(scores: pd.DataFrame, causes: dict[str, Cause | None]) -> Row:
    """H4 says that every model drifts. The test beside it asks whether they drift by different amounts."""
    wide = scores.pivot(index="question_id", columns="model", values="cds")

    def test() -> Row:
        if wide.shape[1] < 2:
            raise NotTestable("it takes two models")
        changing = [found for found in causes.values() if found]
        doubted = sum(found in _NOT_THE_TURN for found in changing)
        drifting = len(changing) - doubted
        result = (
            f"{'supported' if drifting == len(causes) else 'not supported'}: {drifting} of {len(causes)} models drift"
        )
        result += f", and in {doubted} a change may be the wording's" if doubted else ""
        return repeated_anova(wide, "the models differ by a constant") | {"result": result}

    return {"model": ALL_MODELS} | attempt("H4", "repeated ANOVA: CDS across models", test)


def table3(trials: pd.DataFrame, design: Design | None = None) -> pd.DataFrame:
    """Where the trials have a `follow_up` column, a change that its wording may explain supports nothing."""
    layout, scores = layout_of(trials, design), drift_scores(trials, design)
    scores["cds"] = scores.cds.round(9)  # Or floating-point dust would break ties between equal changes.
    in_b = scores[scores.condition == layout.conversation]
    effects = turn_effects(trials[trials.condition == layout.conversation], design)
    rows: list[Row] = []
    causes: dict[str, Cause | None] = {}
    for model, group in layout.in_order(trials).groupby("model", sort=False):
        table = with_corrected_p(
            [{"model": model} | row for row in _tests(group, scores[scores.model == model], layout)]
        )
        direction = _direction(table[table.hypothesis == "H1"].iloc[0], in_b.cds[in_b.model == model])
        causes[model] = cause(effects[effects.model == model], direction) if direction else None
        rows += [row.to_dict() | {"result": str(_result(row, direction, causes[model]))} for _, row in table.iterrows()]
    return whole_counts(pd.DataFrame([*rows, _across_models(in_b, causes)]))


def whole_counts(table: pd.DataFrame) -> pd.DataFrame:
    return table[COLUMNS].astype(dict.fromkeys(("n", "df1", "df2"), "Int64"))
