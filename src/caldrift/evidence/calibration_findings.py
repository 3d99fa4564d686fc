"""What the evidence says of ECE: its direction for each signal, its shape, and the look of chosen tokens."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

import pandas as pd

from caldrift.analysis.drift import Drift
from caldrift.evidence.drift import ALL, Signal

SIGNALS = {
    Signal.STATED: "stated confidence",
    Signal.TOKEN: "the answer letter's probability",
    Signal.PERPLEXITY: "the reply's average token probability",
    Signal.AGREEMENT: "agreement between chains",
}


def count(number: int, otherwise: str = "none") -> str:
    return str(number) if number else otherwise


class Effect(StrEnum):
    HELPS = "reasoning lowers ECE"
    HARMS = "reasoning raises ECE"
    MIXED = "it depends on the model"
    NONE = "no detectable effect"


@dataclass(frozen=True)
class SignalFinding:
    signal: Signal
    verdict: Effect
    models: int
    families: dict[str, int]
    question_sets: int
    falling: int
    rising: dict[str, tuple[float, float]]  # By model, ECE before and after.
    fragile: int  # Detected changes that the lost responses could cancel.
    mostly_accuracy: int  # Falls that owe more to accuracy than to confidence.
    more_confident: int
    auroc_tested: int
    auroc: tuple[int, int]  # Models in which it rises, and falls, by its interval.
    brier: tuple[int, int]
    figure: str = "forest"

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self:
        falls, rises = (rows[rows.verdict == verdict] for verdict in (Drift.FALLING, Drift.RISING))
        verdict = Effect.HELPS if len(falls) else Effect.NONE
        if len(rises):
            verdict = Effect.MIXED if len(falls) else Effect.HARMS
        moves = {
            name: (int((rows[f"{name}_change_low"] > 0).sum()), int((rows[f"{name}_change_high"] < 0).sum()))
            for name in ("confidence", "auroc", "brier")
        }
        return cls(
            signal=Signal(rows.signal.iloc[0]),
            verdict=verdict,
            models=len(rows),
            families=dict(Counter(re.split("[- ]", model)[0] for model in rows.model).most_common()),
            question_sets=rows.source.nunique(),
            falling=len(falls),
            rising={row.model: (row.ece_first, row.ece_last) for row in rises.itertuples()},
            fragile=int((falls.most >= 0).sum() + (rises.least <= 0).sum()),
            mostly_accuracy=int((falls.from_accuracy < falls.from_confidence).sum()),
            more_confident=moves["confidence"][0],
            auroc_tested=int(rows.auroc_change_low.count()),
            auroc=moves["auroc"],
            brier=moves["brier"],
        )

    @property
    def tally(self) -> str:
        return f"falls in {count(self.falling)} of {self.models} models and rises in {count(len(self.rising))}"

    def __str__(self) -> str:
        rises = "; ".join(f"{model}, {before:.2f} to {after:.2f}" for model, (before, after) in self.rising.items())
        families = ", ".join(f"{models} {family}" for family, models in self.families.items())
        sets = "one set" if self.question_sets == 1 else f"{self.question_sets} sets"
        auroc = f"improves in {count(self.auroc[0])} and worsens in {count(self.auroc[1])}"
        return (
            f"For {SIGNALS[self.signal]}, with more reasoning ECE {self.tally}{f' ({rises})' if rises else ''}. "
            f"Accuracy is the larger part of {count(self.mostly_accuracy)} of the falls, and confidence rises in "
            f"{count(self.more_confident, 'no model')}. AUROC {auroc if self.auroc_tested else 'is not testable'}; "
            f"the Brier score improves in {count(self.brier[1])} and worsens in "
            f"{count(self.brier[0])}. Lost responses could cancel {count(self.fragile)} of the changes in ECE. "
            f"The models are not independent: {families}, on {sets} of questions."
        )


class Shape(StrEnum):
    U = "a U is detected"
    NO_U = "no U is detected"


class Ladder(NamedTuple):
    model: str
    signal: str
    verdict: Drift
    largest_rise: float


def _tally(ladders: list[Ladder]) -> str:
    return ", ".join(f"{n} {verdict}" for verdict, n in Counter(ladder.verdict for ladder in ladders).most_common())


@dataclass(frozen=True)
class ShapeFinding:
    verdict: Shape
    public: list[Ladder]  # Each on all its questions.
    by_benchmark: list[Ladder]
    recorded: list[Ladder]
    figure: str = "shapes"

    @classmethod
    def of(cls, shapes: pd.DataFrame, recorded: pd.DataFrame) -> Self:
        public, apart, ours = (
            [Ladder(row.model, row.signal, Drift(row.verdict), row.largest_rise) for row in rows.itertuples()]
            for rows in (shapes[shapes.subset == ALL], shapes[shapes.subset != ALL], recorded)
        )
        found = any(ladder.verdict is Drift.U_SHAPED for ladder in (*public, *apart, *ours))
        return cls(Shape.U if found else Shape.NO_U, public, apart, ours)

    @property
    def tally(self) -> str:
        ours = [ladder for ladder in self.recorded if ladder.verdict is not Drift.UNTESTABLE]
        public, recorded = (sum(one.verdict is Drift.U_SHAPED for one in own) for own in (self.public, ours))
        beside = f" and {count(recorded)} of our own {len(ours)}" if ours else ""
        stated = sum(ladder.signal == Signal.STATED for ladder in self.public)
        return (
            f"appears in {count(public)} of {len(self.public)} public curves with three or more levels ({stated} are "
            f"of stated confidence){beside}"
        )

    @property
    def ruled_out(self) -> str:
        tested = [ladder for ladder in self.public if ladder.verdict is not Drift.UNTESTABLE]
        best, worst = (pick(tested, key=lambda ladder: ladder.largest_rise) for pick in (min, max))
        return (
            f"a rise in ECE above {best.largest_rise:.3f} for {best.model}, but only one above "
            f"{worst.largest_rise:.3f} for {worst.model}"
        )

    def __str__(self) -> str:
        ours = f" Our recordings: {_tally(self.recorded)}." if self.recorded else ""
        return (
            f"A U {self.tally}. The public curves: {_tally(self.public)}. Their benchmarks taken apart: "
            f"{_tally(self.by_benchmark)}.{ours} The public data rule out {self.ruled_out}."
        )


class Direction(StrEnum):
    OPPOSITE = "given and chosen tokens point opposite ways"
    NOT_OPPOSITE = "given and chosen tokens do not point opposite ways in most models"


@dataclass(frozen=True)
class ChosenFinding:
    verdict: Direction
    models: int
    opposite: int  # The longest fifth's ECE lies wholly above the shortest's, and yet thinking lowers ECE.
    harder: int  # With thinking off too, the longest fifth's questions get fewer right answers.
    example: str  # The model whose ECE climbs furthest.
    chosen: tuple[float, float]  # Its ECE in the shortest fifth and the longest.
    given: tuple[float, float]  # Its ECE with thinking off and on.
    figure: str = "chosen"

    @classmethod
    def of(cls, chosen: pd.DataFrame, drift: pd.DataFrame) -> Self:
        given = drift[(drift.signal == Signal.STATED) & drift.model.isin(chosen.model)].set_index("model")
        cells = chosen.set_index(["condition", "fifth", "model"]).sort_index()
        off, on = (cells.loc[given[end].iloc[0]] for end in ("first", "last"))
        opposite = int(((on.loc[5].ece_low > on.loc[1].ece_high) & (given.verdict == Drift.FALLING)).sum())
        example = (on.loc[5].ece - on.loc[1].ece).idxmax()
        return cls(
            verdict=Direction.OPPOSITE if opposite > len(given) / 2 else Direction.NOT_OPPOSITE,
            models=len(given),
            opposite=opposite,
            harder=int((off.loc[5].accuracy < off.loc[1].accuracy).sum()),
            example=example,
            chosen=(on.ece[1, example], on.ece[5, example]),
            given=(given.ece_first[example], given.ece_last[example]),
        )

    def __str__(self) -> str:
        return (
            f"In {count(self.opposite)} of {self.models} Qwen3 models, ECE is higher on the longest chains than on the "
            f"shortest, although switching thinking on lowers it. {self.example} climbs furthest, from "
            f"{self.chosen[0]:.2f} to {self.chosen[1]:.2f}, while thinking takes it from {self.given[0]:.2f} to "
            f"{self.given[1]:.2f}. In {count(self.harder)} of them, the questions that draw the longest chains are "
            "harder with thinking off too."
        )
