"""Paired intervals and permutation tests on SACD's changes between turns and conditions."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from caldrift.analysis.intervals import ESTIMATE, Row, contrast, mean_interval
from caldrift.analysis.resampling import question_sums
from caldrift.analysis.summary import counts, scored
from caldrift.studies.design import Design
from caldrift.studies.sacd.layout import Layout, layout_of
from caldrift.studies.sacd.tables import change_between, drift_scores

B_MINUS_C = "B's drift minus C's"
_MEASURES = ("ece", "accuracy", "gap", "brier")


class Kind(StrEnum):
    CHANGE = "change"  # From the first turn to a later one.
    DRIFT = "drift"  # From the first turn to the last.
    SLOPE = "slope"
    LEVEL = "level"  # Against another condition, at one turn.
    BEYOND = "beyond"  # Drift minus another condition's drift.


@dataclass(frozen=True)
class Contrast:
    """`weights` are by condition and turn, listed so that reversing them is the exchange under test."""

    kind: Kind
    condition: str
    weights: dict[tuple[str, int], float]
    against: str | None = None

    def __str__(self) -> str:
        turns = [turn for _, turn in self.weights]
        match self.kind:
            case Kind.SLOPE:
                return f"{self.condition}: slope per turn"
            case Kind.LEVEL:
                return f"turn {turns[-1]}: {self.condition} minus {self.against}"
            case Kind.BEYOND:
                return f"{self.condition}'s drift minus {self.against}'s"
        return f"{self.condition}: turn {turns[-1]} minus turn {turns[0]}"

    def columns(self) -> Row:
        return {"contrast": str(self), "kind": str(self.kind), "condition": self.condition, "first": self.against}


def _contrasts(layout: Layout) -> Iterator[Contrast]:
    main, control = layout.conversation, layout.control
    repeated = {name: turns for name, turns in layout.turns.items() if turns[1:]}
    for name, (first, *between, last) in repeated.items():
        for turn in between if name == main else ():
            yield Contrast(Kind.CHANGE, name, {(name, first): -1, (name, turn): 1})
        yield Contrast(Kind.DRIFT, name, {(name, first): -1, (name, last): 1})
    for name, turns in repeated.items():
        centred = np.array(turns) - np.mean(turns)
        if np.allclose(centred, -centred[::-1]):  # Otherwise no exchange of turns negates the slope.
            slope = centred / (centred @ centred)
            yield Contrast(Kind.SLOPE, name, {(name, turn): weight for turn, weight in zip(turns, slope, strict=True)})
    for other, end in ((layout.baseline, 0), (control, -1)):
        if other and main in repeated and (turn := repeated[main][end]) in layout.turns[other]:
            yield Contrast(Kind.LEVEL, main, {(other, turn): -1, (main, turn): 1}, other)
    for name, other in ((main, control), *((arm, other) for arm in layout.arms for other in (main, control))):
        if other in repeated and name in repeated:
            own, theirs = repeated[name], repeated[other]
            weights = {(name, own[0]): -1.0, (name, own[-1]): 1, (other, theirs[-1]): -1, (other, theirs[0]): 1}
            yield Contrast(Kind.BEYOND, name, weights, other)


def _changes(trials: pd.DataFrame, scores: pd.DataFrame, layout: Layout, seed: int) -> Iterator[Row]:
    cds = {name: scores[scores.condition == name].set_index("question_id").cds for name in layout.turns}
    contrasts, valid = list(_contrasts(layout)), scored(trials)
    for each in contrasts:
        if each.kind in (Kind.DRIFT, Kind.BEYOND):
            values = cds[each.condition] - cds[each.against] if each.against else cds[each.condition]
            yield {"measure": "cds"} | each.columns() | mean_interval(values.sort_index(), seed)
    for each in contrasts:
        cell = pd.MultiIndex.from_tuples(each.weights).get_indexer(
            pd.MultiIndex.from_frame(valid[["condition", "turn"]])
        )
        sums = question_sums(valid.assign(cell=cell), "cell", range(len(each.weights)))
        found = contrast(sums, list(each.weights.values()), np.random.default_rng(seed))
        yield from ({"measure": measure} | each.columns() | found[measure] for measure in _MEASURES)


def comparisons(trials: pd.DataFrame, seed: int = 0, design: Design | None = None) -> pd.DataFrame:
    """CDS covers every question; the other measures cover the graded ones. p values are uncorrected.

    `contrast` is for reading. `kind`, `condition` and `first`, the condition subtracted, identify a row.
    """
    layout, scores = layout_of(trials, design), drift_scores(trials, design)
    rows = [
        {"model": model} | row
        for model, group in layout.in_order(trials).groupby("model", sort=False)
        for row in _changes(group, scores[scores.model == model], layout, seed)
    ]
    columns = ["model", "measure", "contrast", "questions", *ESTIMATE, "se", "p", "kind", "condition", "first"]
    return pd.DataFrame(rows, columns=columns)


def by_turn(trials: pd.DataFrame, design: Design | None = None, seed: int = 0) -> pd.DataFrame:
    """Mean confidence at each turn, its paired `change` from the first turn, and its `step` from the turn before."""
    layout, rows = layout_of(trials, design), []
    for (model, condition), group in layout.in_order(trials).groupby(["model", "condition"], sort=False):
        turns = layout.turns[condition]
        for at, turn in enumerate(turns):
            own = group[group.turn == turn]
            row: Row = {"model": model, "condition": condition, "role": str(layout.role(condition)), "turn": turn}
            row |= counts(own)
            row |= {"questions": own.question_id[own.confidence.notna()].nunique(), "confidence": own.confidence.mean()}
            for name, earlier in {"change": turns[0], "step": turns[at - 1]}.items() if at else ():
                change = change_between(group, group.turn == earlier, group.turn == turn)
                found = mean_interval(change.sort_index(level="question_id"), seed)
                row |= {name: found["estimate"], f"{name}_low": found["low"], f"{name}_high": found["high"]}
            rows.append(row)
    changes = [name + end for name in ("change", "step") for end in ("", "_low", "_high")]
    sizes = ["questions", "left_out", "doubtful"]
    return pd.DataFrame(rows, columns=["model", "condition", "role", "turn", *sizes, "confidence", *changes])
