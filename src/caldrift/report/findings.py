"""Which runs have results, and what each shows. The findings themselves are made in each study's folder."""

from importlib import import_module

import pandas as pd

from caldrift import outputs, paths
from caldrift.analysis import decisions
from caldrift.analysis.finding import Estimate, Finding
from caldrift.analysis.finding import p_text as p_text
from caldrift.collect import manifest
from caldrift.run import Run


def study_of(run: str) -> str:
    if run == paths.AUTHORS_RUN:  # Its aggregates stand even when its raw files are absent.
        return "sacd"
    return manifest.read(run)["study"]


def analysed_runs() -> list[str]:
    return [run for run in sorted({*paths.runs(), paths.AUTHORS_RUN}) if outputs.has(run, "comparisons")]


def _of(run: str, study: str) -> list[Finding]:
    return import_module(f"caldrift.studies.{study}.findings").findings(Run(run))


def of_run(run: str) -> list[Finding]:
    return _of(run, study_of(run))


def main(found: list[Finding]) -> list[Finding]:
    """Those of the kind that comes first and in its figure, which is one for each model or kind of confidence."""
    return [each for each in found if type(each) is type(found[0]) and each.figure == found[0].figure]


def is_decision(finding: Finding) -> bool:
    return type(finding).__module__.startswith(decisions.__name__)


def unfinished(run: str) -> str:
    """A warning if some of the planned trials were never recorded."""
    status = outputs.load(run, "status")
    missing, planned = status.missing.sum(), status.planned.sum()
    if not missing:
        return ""
    if outputs.has(run, "checkpoints"):  # How many more there will be depends on the chains' lengths.
        return f"Run {run} is unfinished: its chains break off after {planned - missing:,} checkpoints in all."
    return f"Run {run} is unfinished: {planned - missing:,} of its {planned:,} trials are recorded."


def interval(row: pd.Series, digits: int = 3) -> str:
    return f"{Estimate.of(row):+.{digits}f}"


def cdur(run: str) -> list[str]:
    return [str(finding) for finding in _of(run, "cdur")]


def sacd(run: str) -> list[str]:
    return [str(finding) for finding in _of(run, "sacd")]


def cabstop(run: str) -> list[str]:
    return [str(finding) for finding in _of(run, "cabstop")]


def lockin(held: pd.DataFrame) -> list[str]:
    sentences = []
    for opening, group in {
        "Within the paper's assumptions": held[held.correction == 0],
        "With corrections": held[held.correction > 0],
    }.items():
        counts = group.select_dtypes("bool").sum()
        listed = "; ".join(f'"{claim}" holds in {count}' for claim, count in counts.items())
        sentences.append(f"{opening}, of {len(group)} simulated scenarios: {listed}.")
    return sentences


BY_STUDY = {"cdur": cdur, "sacd": sacd, "cabstop": cabstop}
