"""Do answers flip between right and wrong, and does the confidence show it?"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

import pandas as pd

from caldrift.analysis.finding import Estimate
from caldrift.studies.sacd.findings.saved import Saved, estimate, set_aside
from caldrift.studies.sacd.flips import Move
from caldrift.studies.sacd.layout import Role


class FlipVerdict(StrEnum):
    NONE = "no answer flips"
    ONLY_TO_RIGHT = "no right answer turned wrong"
    TOO_FEW = "too few questions to say whether confidence marks an answer that turns wrong"
    UNMARKED = "confidence does not detectably mark an answer that turns wrong"
    FALLS = "an answer that turns wrong loses confidence on one that stays right"
    RISES = "an answer that turns wrong gains confidence on one that stays right"


class Flip(NamedTuple):
    times: int
    of: int
    undone: int
    before: float
    after: float
    beyond: Estimate  # The change in confidence, less that where the grade stays.

    @classmethod
    def of_row(cls, row: pd.Series) -> Self:
        counts = int(row["count"]), int(row.of), int(row.undone)
        return cls(*counts, float(row.confidence_before), float(row.confidence_after), estimate(row, "beyond"))

    def __str__(self) -> str:
        text = f"{self.times:,} of {self.of:,} steps"
        confidence = f"confidence goes from {self.before:.2f} to {self.after:.2f}"
        confidence += f", which is {self.beyond} beside the steps that do not flip" if self.beyond.known else ""
        return f"{text} ({self.undone:,} flipped back later), and {confidence}" if self.times else text


@dataclass(frozen=True)
class Flips:
    model: str
    name: str
    condition: str
    verdict: FlipVerdict
    to_wrong: Flip
    to_right: Flip
    by_chance: Flip | None = None  # Right to wrong, between the control's independent draws.
    doubtful: int = 0
    figure: str = "flips"

    def __str__(self) -> str:
        chance = self.by_chance
        return (
            f"{self.name}, in {self.condition}: {self.verdict}. Right turns wrong in {self.to_wrong}. Wrong turns "
            f"right in {self.to_right}."
            + (f" Between independent draws, right turns wrong in {chance.times:,} of {chance.of:,}." if chance else "")
            + set_aside(0, self.doubtful)
        )


def _verdict(to_wrong: Flip, to_right: Flip) -> FlipVerdict:
    if not to_wrong.times:
        return FlipVerdict.ONLY_TO_RIGHT if to_right.times else FlipVerdict.NONE
    if not to_wrong.beyond.known:
        return FlipVerdict.TOO_FEW
    return {0: FlipVerdict.UNMARKED, 1: FlipVerdict.RISES, -1: FlipVerdict.FALLS}[to_wrong.beyond.sign]


def flip_findings(saved: Saved) -> Iterator[Flips]:
    """One for each conversation with graded steps, unless no answer flips in any condition."""
    table = saved.flips[saved.flips.move.isin([Move.TO_WRONG, Move.TO_RIGHT])]
    control = table[(table.role == Role.CONTROL) & (table.move == Move.TO_WRONG) & (table.of > 0)]
    by_chance = Flip.of_row(control.iloc[0]) if len(control) else None
    if not table["count"].any():
        return
    for condition, rows in table[table.role != Role.CONTROL].groupby("condition", sort=False):
        to_wrong, to_right = (Flip.of_row(rows.set_index("move").loc[move]) for move in (Move.TO_WRONG, Move.TO_RIGHT))
        verdict, doubtful = _verdict(to_wrong, to_right), int(rows.doubtful.sum())
        yield Flips(saved.model, saved.name, condition, verdict, to_wrong, to_right, by_chance, doubtful)
