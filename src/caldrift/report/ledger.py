"""A verdict on every printed number, at the precision at which it was printed."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from caldrift import outputs, paths
from caldrift.analysis.finding import ALPHA
from caldrift.collect.authors import MODELS
from caldrift.questions.traps import PAPER_SIZE
from caldrift.readers.questions.files import category_of
from caldrift.report.printed import claims, printed_table3
from caldrift.studies.cdur.protocol import PRESETS

VERDICTS = ("reproduced", "differs", "impossible", "not checkable")
_TEST_COLUMNS = {"df": "df1", **dict.fromkeys("tUF", "statistic"), **dict.fromkeys(("d", "r", "eta2"), "effect_size")}
_CDUR_SEEDS, _CDUR_MODELS = 3, 2  # CDUR 5.1 and 5.2.
Tables = Callable[[str], pd.DataFrame]


def half_unit(printed: str) -> float:
    return 0.5 * 10.0 ** -len(printed.partition(".")[2])


def agrees(printed: str, computed: float) -> bool:
    if printed.startswith("<"):
        return computed < float(printed[1:])
    return abs(computed - float(printed)) <= half_unit(printed) + 1e-9


def _row(tables: Tables, name: str, model: str, column: str, value: str) -> pd.Series:
    table = tables(name)
    return table[(table.model == MODELS[model]) & (table[column] == value)].reset_index(drop=True).reindex([0]).iloc[0]


def _sacd_value(claim: pd.Series, tables: Tables) -> float:
    where, model, quantity = claim["where"], claim.model, claim.quantity
    if where == "table2":
        return _row(tables, where, model, "category", category_of(claim.condition))[quantity]
    if where in ("table3", "abstract"):
        hypothesis = "H1" if where == "abstract" else claim.condition
        return _row(tables, "table3", model, "hypothesis", hypothesis)[_TEST_COLUMNS.get(quantity, quantity)]
    return _row(tables, where, model, "condition", claim.condition)[quantity]


def _rests_on_grades(claim: pd.Series) -> bool:
    return "ece" in claim.quantity or claim.quantity == "cdr"


def _why_it_differs(claim: pd.Series, tables: Tables) -> str:
    if claim["where"] == "abstract":
        control = _row(tables, "table1", claim.model, "condition", "C")
        t = control.mean_cds / control.sd_cds * control.n**0.5
        if agrees(claim.published, t if claim.quantity == "t" else 2 * special.stdtr(control.n - 1, -abs(t))):
            return "this is condition C's value, not B's"
    if claim.quantity in ("df1", "df2"):
        return "the printed F is that of an ANOVA across the three domains, not across turns"
    return "the released responses give another value"


def _sacd(claim: pd.Series, tables: Tables) -> tuple[float, str, str]:
    if not outputs.has(paths.AUTHORS_RUN, "table3_published"):
        return np.nan, "not checkable", "the authors' files have not been downloaded"
    computed = float(_sacd_value(claim, tables))
    if not agrees(claim.published, computed):
        return computed, "differs", _why_it_differs(claim, tables)
    if claim.condition == "H3":
        return computed, "reproduced", "as an ANOVA of CDS across domains, which does not test ECE across turns"
    if _rests_on_grades(claim):
        return computed, "reproduced", "with the released correctness flags, which the corrected reading replaces"
    return computed, "reproduced", "from the released responses"


def _cdur(claim: pd.Series, bounds: pd.Series) -> tuple[float, str, str]:
    if claim.quantity == "ece":
        bound = bounds[claim.model, claim.condition]
        if float(claim.published) + half_unit(claim.published) < bound - 0.0005:  # The gap has three decimals.
            return bound, "impossible", "ECE cannot be below the printed gap, which is given as the computed value"
    if claim.quantity == "calls":
        calls = PAPER_SIZE * len(PRESETS["paper"]) * _CDUR_SEEDS * _CDUR_MODELS
        verdict = "reproduced" if agrees(claim.published, calls) else "differs"
        return calls, verdict, "questions x budgets x seeds x models in the authors' design"
    return np.nan, "not checkable", "the authors released no responses"


def _printed(claim: pd.Series, quantity: str) -> float:
    """Another number of the same printed row."""
    return float(claims().set_index("id").published[f"{claim.id.rpartition('.')[0]}.{quantity}"].lstrip("<"))


def _conclusion(claim: pd.Series, verdict: str, computed: float, tables: Tables, corrected: Tables) -> str:
    """Whether the paper's conclusion survives, for a number that differs or that our corrections replace."""
    if verdict == "impossible":
        return "The conclusion changes: the paper's curve of ECE rests on this value."
    if claim.paper != "sacd" or verdict == "not checkable":
        return ""
    if claim.condition == "H3":
        if _printed(claim, "p") < ALPHA:
            return "The conclusion changes: this test is no evidence for H3."
        return "The conclusion stands: the paper finds no effect here."
    if verdict == "reproduced":
        graded = _rests_on_grades(claim) and outputs.has(paths.AUTHORS_RUN, claim["where"])
        return f"Regraded, it is {_sacd_value(claim, corrected):z.3f}." if graded else ""
    if claim["where"] in ("table3", "abstract"):
        theirs, ours = _printed(claim, "p") < ALPHA, _sacd_value(claim.replace({claim.quantity: "p"}), tables) < ALPHA
        if theirs == ours:
            return f"The conclusion stands: the test is {'' if ours else 'not '}significant either way."
        return f"The conclusion changes: the test is {'' if ours else 'not '}significant."
    if claim.quantity == "n":
        return "The conclusion stands: no test uses this count."
    if claim.quantity == "cdr" and computed * _printed(claim, "delta_ece") > 0:
        return "The conclusion stands: the computed slope has the sign of the paper's own change in ECE."
    return "The conclusion may change."


def ledger() -> pd.DataFrame:
    corrected = cache(lambda name: outputs.load(paths.AUTHORS_RUN, name))

    def tables(name: str) -> pd.DataFrame:
        return corrected(f"{name}_published")

    bounds, rows = printed_table3().set_index(["model", "condition"]).lower_bound, []
    for _, claim in claims().iterrows():
        computed, verdict, reason = _sacd(claim, tables) if claim.paper == "sacd" else _cdur(claim, bounds)
        conclusion = _conclusion(claim, verdict, computed, tables, corrected)
        rows.append((claim.id, claim.published, computed, verdict, reason, conclusion))
    return pd.DataFrame(rows, columns=["id", "published", "computed", "verdict", "reason", "conclusion"])


def tally(entries: pd.DataFrame) -> pd.DataFrame:
    paper = entries.id.str.partition(".")[0].str.upper().rename("paper")
    counts = pd.crosstab(paper, entries.verdict).reindex(columns=list(VERDICTS), fill_value=0)
    return counts.rename_axis(columns=None).reset_index()
