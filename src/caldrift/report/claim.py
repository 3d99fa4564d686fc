"""A claim of a paper, with what the data make of it."""

from enum import StrEnum
from typing import NamedTuple

from caldrift import paths


class Standing(StrEnum):
    """The kind of a verdict, which sets how it looks."""

    HOLDS = "holds"
    PARTLY = "partly"
    FAILS = "fails"
    OPEN = "open"


class Claim(NamedTuple):
    topic: str
    paper_says: str
    verdict: str
    data_show: str
    notebook: str
    folder: str = paths.PAPERS
    standing: Standing = Standing.OPEN
    figure: str = ""  # As folder/name.
    in_short: str = ""  # One sentence, for the claims that lead the report.

    @property
    def page(self) -> str:
        """The executed notebook in the report, where a run's notebooks do not carry the study's name."""
        stem = self.notebook if self.folder == paths.PAPERS else self.notebook.rpartition("_")[0]
        return f"{self.folder}/{stem}.html"


def standing_of(held: int, tested: int) -> Standing:
    """Of a claim that is made for every case."""
    if not tested:
        return Standing.OPEN
    return Standing.HOLDS if held == tested else Standing.PARTLY if held else Standing.FAILS
