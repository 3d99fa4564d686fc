"""The tables of `analyse` that runs save, and the findings that are made from them again."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from caldrift.analysis.decisions import budget, recalibration, thresholds
from caldrift.analysis.finding import Finding
from caldrift.analysis.result import Analysis, analyse
from caldrift.analysis.sentences import drift_findings
from caldrift.collect.loading import arranged
from caldrift.run import Run

Tables = dict[str, pd.DataFrame]


def analysis_of(run: Run) -> Analysis:
    return analyse(arranged(run.load("trials"), run.design))


signal_tables, decision_tables = Analysis.signal_tables, Analysis.decision_tables


def signal_findings(load: Callable[[str], pd.DataFrame], prefix: str, figure: str, skip: str = "") -> list[Finding]:
    tables = [load(f"{prefix}_{name}") for name in ("verdicts", "intervals", "comparisons", "why")]
    return [
        replace(finding, figure=figure)
        for signal in tables[0].signal.unique()
        if signal != skip
        for finding in drift_findings(*(table[table.signal == signal] for table in tables), signal=signal)
    ]


def decision_findings(run: Run) -> list[Finding]:
    kinds = {"budget_choice": budget, "thresholds": thresholds, "recalibration": recalibration}
    return [finding for table, kind in kinds.items() if run.has(table) for finding in kind.findings(run.load(table))]
