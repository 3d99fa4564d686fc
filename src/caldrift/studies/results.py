"""The tables of `analyse` that runs save, and the findings that are made from them again."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from caldrift.analysis.decisions import budget, recalibration, thresholds
from caldrift.analysis.finding import Finding
from caldrift.analysis.result import Analysis, analyse
from caldrift.analysis.sentences import drift_findings
from caldrift.analysis.summary import scored
from caldrift.analysis.text.labels import SIGNALS
from caldrift.collect.loading import arranged
from caldrift.run import Run

Tables = dict[str, pd.DataFrame]


def analysis_of(run: Run) -> Analysis:
    return analyse(arranged(run.load("trials"), run.design))


def signal_tables(result: Analysis, prefix: str) -> Tables:
    """Each kind of confidence in one table, under `signal`. The levels are those on the shared questions."""
    saved_as = {"verdicts": "verdicts", "intervals": "paired", "comparisons": "comparisons", "why": "why"}
    return {
        f"{prefix}_{name}": pd.concat(
            {signal: getattr(own, table) for signal, own in result.signals.items()}, names=["signal"]
        ).reset_index("signal")
        for name, table in saved_as.items()
    }


def signal_findings(load: Callable[[str], pd.DataFrame], prefix: str, figure: str, skip: str = "") -> list[Finding]:
    tables = [load(f"{prefix}_{name}") for name in ("verdicts", "intervals", "comparisons", "why")]
    return [
        replace(finding, model=f"{finding.model}, by {label}", figure=figure)
        for signal, label in SIGNALS.items()
        if signal != skip
        for finding in drift_findings(*(table[table.signal == signal] for table in tables))
    ]


def decision_tables(result: Analysis) -> Tables:
    maps = [
        {"model": model, "condition": condition} | point
        for (model, condition), own in scored(result.trials).groupby(["model", "condition"], sort=False)
        for point in recalibration.Recalibrator.fit(own).table.to_dict("records")
    ]
    return {
        "budget_choice": result.budget_choice,
        "risk_coverage": result.risk_coverage,
        "thresholds": result.thresholds(),
        "recalibration": result.recalibration,
        "recalibration_maps": pd.DataFrame(maps, columns=["model", "condition", "confidence", "recalibrated"]),
    }


def decision_findings(run: Run) -> list[Finding]:
    kinds = {"budget_choice": budget, "thresholds": thresholds, "recalibration": recalibration}
    return [finding for table, kind in kinds.items() if run.has(table) for finding in kind.findings(run.load(table))]
