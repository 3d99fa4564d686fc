"""Released calls whose work is now done by CDUR's and CABStop's notebooks, with other arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from caldrift._compat.cells import definitions
from caldrift.analysis import stopping
from caldrift.analysis.decisions import budget, recalibration, thresholds
from caldrift.analysis.finding import Finding
from caldrift.analysis.result import analyse
from caldrift.analysis.sentences import drift_findings
from caldrift.analysis.text.labels import model_names
from caldrift.collect.loading import arranged
from caldrift.questions.question import CONTROL, Question
from caldrift.run import Run
from caldrift.studies.cdur.lockin import Simulated, ece_by_threshold

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHAIN = ["question_id", "seed"]


def table1(trials: pd.DataFrame, controls: Sequence[str] = (CONTROL,)) -> pd.DataFrame:
    cells = definitions("03_metrics_cdur")
    return cells.by_category(cells.without_controls(trials, controls))


def table2(trials: pd.DataFrame, questions: Sequence[Question], controls: Sequence[str] = (CONTROL,)) -> pd.DataFrame:
    cells = definitions("03_metrics_cdur")
    return cells.examples(cells.without_controls(trials, controls), questions)


def table3(trials: pd.DataFrame, controls: Sequence[str] = (CONTROL,)) -> pd.DataFrame:
    cells = definitions("03_metrics_cdur")
    return cells.over_seeds(cells.measures(cells.without_controls(trials, controls), ["model", "condition", "seed"]))


def wrong_confident_counts(trials: pd.DataFrame) -> pd.Series:
    return definitions("04_stats_cdur").confident_errors(trials).groupby("category", sort=False).wrong_confident.sum()


def figure3(trials: pd.DataFrame, measured: pd.DataFrame) -> "Figure":
    return definitions("05_figures_cdur").figure3(definitions("04_stats_cdur").confident_errors(trials), measured)


def wrong_confident_bars(
    counts: Mapping[str, pd.Series],
    title: str,
    note: str,
    most: int = 30,
    totals: Mapping[str, pd.Series | int] | None = None,
) -> "Figure":
    figure = definitions("05_figures_cdur").share_bars(counts, title, note, most, totals or dict.fromkeys(counts, 1))
    for ax in () if totals else figure.axes:  # The bars are plain counts.
        ax.xaxis.set_major_formatter("{x:g}")
        for label in ax.texts:
            label.set_text(label.get_text().removesuffix(" of 1"))
    return figure


def ece_at_stop(run: Simulated, threshold: float) -> float:
    return float(ece_by_threshold(run, [threshold]).iloc[0])


def stop_at(chains: pd.DataFrame, stop: pd.Series, probes_each: bool, samples_last: bool = False) -> pd.DataFrame:
    cells = definitions("04_stats_cabstop")
    last = cells.stopped(chains, lambda _: stop, cells.PROBES if probes_each else ())
    return (
        last if probes_each else last.assign(tokens=last.tokens + last.probe_tokens + last.sample_tokens * samples_last)
    )


def replay(chains: pd.DataFrame, delta: float = 0.10) -> pd.DataFrame:
    cells = definitions("04_stats_cabstop")
    return cells.stopped(chains, partial(cells.gap_exceeds, delta=delta))


def traces(trials: pd.DataFrame, count: int = 6) -> "Figure":
    chains = stopping.complete_chains(trials)
    stops = replay(chains)
    stops["early"] = stops.turn < definitions("04_stats_cabstop").cut_at(chains).turn
    return definitions("05_figures_cabstop").traces(trials, stops[["model", *CHAIN, "budget", "early"]], count)


def _by_signal(run: Run, prefix: str, figure: str, skip: str = "") -> list[Finding]:
    tables = [run.load(f"{prefix}_{name}") for name in ("verdicts", "intervals", "comparisons", "why")]
    found = []
    for signal in tables[0].signal[tables[0].signal != skip].unique():
        verdicts, paired, compared, why = (table[table.signal == signal] for table in tables)
        found += drift_findings(verdicts, paired, compared, why, signal=signal)
    return [replace(finding, figure=figure) for finding in found]


def _advice(run: Run) -> list[Finding]:
    kinds = {"budget_choice": budget, "thresholds": thresholds, "recalibration": recalibration}
    return [finding for table, kind in kinds.items() if run.has(table) for finding in kind.findings(run.load(table))]


def cdur_findings(run: Run) -> list[Finding]:
    """From the tables that either release's notebooks saved. The first release's saved fewer."""
    if not run.has("signal_why"):
        return analyse(arranged(run.load("trials"), run.design)).findings
    tables = map(run.load, ("verdicts", "paired", "comparisons", "why", "by_category"))
    return [*drift_findings(*tables), *_by_signal(run, "signal", "signals", skip="stated"), *_advice(run)]


def cabstop_findings(run: Run) -> list[Finding]:
    """The releases judged CABStop on the held-out half, and the first saved no curve."""
    cells, found = definitions("04_stats_cabstop"), []
    policies, compared, tuning = map(run.load, ("policies", "comparisons", "tuning"))
    for (model, name), stop in zip(model_names(tuning.model).items(), tuning.our_stop, strict=True):
        own = cells.of_model(model, policies, compared)
        found += [cells.on_cabstop(name, *own), *cells.on_our_rule(name, stop, *own), *cells.on_rivals(name, *own)]
    return found + (_by_signal(run, "curve", "curve") if run.has("curve_why") else []) + _advice(run)
