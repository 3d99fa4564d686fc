"""A verdict on every printed number, at the precision at which it was printed."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from caldrift import outputs, paths
from caldrift.analysis.finding import ALPHA
from caldrift.analysis.text import tables as text
from caldrift.analysis.text.labels import heading, readable
from caldrift.collect.authors import MODELS
from caldrift.questions.traps import PAPER_SIZE
from caldrift.readers.questions.files import category_of
from caldrift.report.printed import claims, printed_table3

VERDICTS = ("reproduced", "differs", "impossible", "not checkable")
_TEST_COLUMNS = {"df": "df1", **dict.fromkeys("tUF", "statistic"), **dict.fromkeys(("d", "r", "eta2"), "effect_size")}
_CDUR_BUDGETS, _CDUR_SEEDS, _CDUR_MODELS = 4, 3, 2  # CDUR 5.1 and 5.2.
_ORDER = {"impossible": 0, "differs": 0, "reproduced": 1, "not checkable": 2}
_QUANTITIES = {"eta2": "η²", "calls": "Calls to the models", "valid": "Valid responses"}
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


def _place(claim: pd.Series) -> tuple[str, str, str, str]:
    """Where our tables hold a number of SACD's: the table, the column that names the row, that name, and the column."""
    where, quantity = claim["where"], claim.quantity
    if where == "table2":
        return where, "category", category_of(claim.condition), quantity
    if where in ("table3", "abstract"):
        hypothesis = "H1" if where == "abstract" else claim.condition
        return "table3", "hypothesis", hypothesis, _TEST_COLUMNS.get(quantity, quantity)
    return where, "condition", claim.condition, quantity


def _sacd_value(claim: pd.Series, tables: Tables) -> float:
    name, key, row, column = _place(claim)
    return _row(tables, name, claim.model, key, row)[column]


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
        calls = PAPER_SIZE * _CDUR_BUDGETS * _CDUR_SEEDS * _CDUR_MODELS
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
        return f"On the closed questions alone, regraded, it is {_sacd_value(claim, corrected):z.3f}." if graded else ""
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
    """A row for each number that the papers print: the value computed here, a verdict, and what follows from it."""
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
    """How many of each paper's numbers have each verdict."""
    paper = entries.id.str.partition(".")[0].str.upper().rename("paper")
    counts = pd.crosstab(paper, entries.verdict).reindex(columns=list(VERDICTS), fill_value=0)
    return counts.rename_axis(columns=None).reset_index()


def printed_otherwise(entries: pd.DataFrame, name: str, table: pd.DataFrame) -> dict[tuple[int, str], str]:
    """What SACD printed in its table `name`, by row and column of our `table`, wherever the two differ."""
    rows = claims().query("paper == 'sacd' and where == @name")
    found = {}
    for _, claim in rows[rows.id.isin(entries.id[entries.verdict == "differs"])].iterrows():
        _, key, row, column = _place(claim)
        for place in np.flatnonzero((table.model == MODELS[claim.model]) & (table[key] == row)):
            found[int(place), column] = claim.published
    return found


class Group(NamedTuple):
    title: str
    differing: list[dict[str, Any]]
    others: dict[str, list[dict[str, Any]]]  # By verdict.


def _entry(row: pd.Series) -> dict[str, Any]:
    quantity = _QUANTITIES.get(row.quantity, row.quantity if len(row.quantity) < 3 else heading(row.quantity))
    condition = readable(row.condition.replace("openended", "open_ended"))
    whole = "." not in row.published and float(row.computed).is_integer()
    computed = f"{row.computed:.0f}" if whole else text.number(float(row.computed), row.quantity)
    return dict(row) | {
        "what": ", ".join(filter(None, (MODELS.get(row.model, row.model), condition))),
        "quantity": quantity,
        "computed": f"≥ {computed}" if row.verdict == "impossible" else computed,
    }


def by_paper(entries: pd.DataFrame) -> dict[str, list[Group]]:
    """The ledger as its page shows it: by paper and table, with what differs first."""
    rows = claims().drop(columns="published").merge(entries, on="id")
    rows = rows.fillna({"conclusion": ""}).sort_values("verdict", key=lambda v: v.map(_ORDER), kind="stable")
    papers: dict[str, list[Group]] = {}
    for (paper, where), own in rows.groupby(["paper", "where"], sort=False):
        group = Group(f"{where[:-1].title()} {where[-1]}" if where[-1].isdigit() else f"The {where}", [], {})
        for _, row in own.iterrows():
            (group.others.setdefault(row.verdict, []) if _ORDER[row.verdict] else group.differing).append(_entry(row))
        papers.setdefault(paper.upper(), []).append(group)
    return dict(sorted(papers.items()))
