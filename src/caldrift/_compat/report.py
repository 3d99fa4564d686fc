"""The released names of the report. Released notebooks save neither findings nor claims, so these compute them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pandas as pd

from caldrift._compat.cells import definitions
from caldrift.analysis.finding import Estimate, Finding
from caldrift.errors import CaldriftError
from caldrift.notebook import escape, markdown
from caldrift.report import claims, runs, site
from caldrift.report.titles import PAPERS
from caldrift.run import Run


def _of(run: str, study: str) -> list[Finding]:
    with suppress(CaldriftError):  # Saved from other trials than a released notebook has since made.
        if saved := runs.findings(run):
            return saved
    return import_module(f"caldrift.studies.{study}.findings").findings(Run(run))


def of_run(run: str) -> list[Finding]:
    return _of(run, runs.study_of(run))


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


def show_headlines() -> None:
    report = definitions("06_report")
    markdown(claims.headlines(report.by_paper(report.ledger())))


def claim_by_claim(by_paper: Mapping[str, list[claims.Claim]]) -> Iterator[str]:
    for name, checked in by_paper.items():
        yield f"## {claims.cited(name)}\n\n{escape(PAPERS[name].terms)}\n"
        for claim in checked:
            yield from (f"\n### {escape(claim.topic)}\n", *claims.card(claim))


def write_site(ledger: pd.DataFrame) -> Path:
    report = definitions("06_report")
    return site.build(ledger, report.by_paper(ledger), report.save_by_model(), of_run)
