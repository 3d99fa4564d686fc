"""The ledger as its page shows it: by paper and table, with what differs first."""

from typing import Any, NamedTuple

import pandas as pd

from caldrift.analysis.text import tables
from caldrift.analysis.text.labels import heading, readable
from caldrift.collect.authors import MODELS
from caldrift.report.printed import claims

_ORDER = {"impossible": 0, "differs": 0, "reproduced": 1, "not checkable": 2}
_QUANTITIES = {"eta2": "η²", "calls": "Calls to the models", "valid": "Valid responses"}


class Group(NamedTuple):
    title: str
    differing: list[dict[str, Any]]
    others: dict[str, list[dict[str, Any]]]  # By verdict.


def _entry(row: pd.Series) -> dict[str, Any]:
    quantity = _QUANTITIES.get(row.quantity, row.quantity if len(row.quantity) < 3 else heading(row.quantity))
    condition = readable(row.condition.replace("openended", "open_ended"))
    whole = "." not in row.published and float(row.computed).is_integer()
    computed = f"{row.computed:.0f}" if whole else tables.number(float(row.computed), row.quantity)
    return dict(row) | {
        "what": ", ".join(filter(None, (MODELS.get(row.model, row.model), condition))),
        "quantity": quantity,
        "computed": f"≥ {computed}" if row.verdict == "impossible" else computed,
    }


def by_paper(ledger: pd.DataFrame) -> dict[str, list[Group]]:
    rows = claims().drop(columns="published").merge(ledger, on="id")
    rows = rows.fillna({"conclusion": ""}).sort_values("verdict", key=lambda v: v.map(_ORDER), kind="stable")
    papers: dict[str, list[Group]] = {}
    for (paper, where), own in rows.groupby(["paper", "where"], sort=False):
        group = Group(f"{where[:-1].title()} {where[-1]}" if where[-1].isdigit() else f"The {where}", [], {})
        for _, row in own.iterrows():
            (group.others.setdefault(row.verdict, []) if _ORDER[row.verdict] else group.differing).append(_entry(row))
        papers.setdefault(paper.upper(), []).append(group)
    return dict(sorted(papers.items()))
