"""One model's conditions in order: each one's measures, their paired changes, and the verdict that those make."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from caldrift.analysis import drift
from caldrift.analysis import resampling as rs
from caldrift.analysis.drift import Drift
from caldrift.analysis.intervals import Row, Sample, described, floors, untested
from caldrift.analysis.measures import Scored
from caldrift.analysis.responses import LEFT_OUT
from caldrift.analysis.summary import scored

_MORE_TOKENS = 0.10  # The last condition must spend this much more than the first, or the budget did nothing.


class Curve:
    def __init__(self, trials: pd.DataFrame, order: Sequence[Any], seed: int, resamples: int) -> None:
        present = set(trials.condition.unique())
        self.conditions = [condition for condition in order if condition in present]
        self._seed, self._resamples = seed, resamples
        question, self._ids = pd.factorize(trials.question_id, sort=True)
        self._trials = trials[["status", "doubtful", *Scored._fields]].assign(
            question_id=question, level=pd.Index(self.conditions).get_indexer(trials.condition)
        )
        self._valid = scored(self._trials).drop(columns=["status", "doubtful"])
        self._has = np.zeros((len(self._ids), len(self.conditions)), dtype=bool)
        self._has[self._valid.question_id, self._valid.level] = True
        self._testable = [at for at, questions in enumerate(self._has.sum(axis=0)) if questions >= rs.MIN_QUESTIONS]

    def _questions(self, positions: list[int]) -> NDArray[np.intp]:
        return np.flatnonzero(self._has[:, positions].all(axis=1))

    def _rows(self, positions: list[int]) -> pd.DataFrame:
        return self._valid[self._valid.question_id.isin(self._questions(positions)) & self._valid.level.isin(positions)]

    def _draw(self, positions: list[int]) -> Sample | None:
        valid = self._rows(positions)
        return Sample.draw(valid, "level", positions, self._seed, self._resamples) if len(valid) else None

    @cached_property
    def _shared(self) -> Sample | None:
        return self._draw(self._testable)

    def sample(self, positions: list[int]) -> Sample | None:
        """These conditions on the questions that they share. Mostly those are everyone's, and are not drawn again."""
        among = set(positions) <= set(self._testable)
        if among and self._shared and len(self._shared.sums) == len(self._questions(positions)):
            return self._shared.of([self._testable.index(at) for at in positions])
        return self._draw(positions)

    def change(self, first: int, second: int, tests: int = 1) -> dict[str, Row]:
        sample = self.sample([first, second])
        return sample.change(self._seed, drift.permutations(self._resamples, tests)) if sample else untested(0)

    @cached_property
    def by_condition(self) -> list[pd.DataFrame]:
        return [trials for _, trials in self._trials.groupby("level")]

    @cached_property
    def intervals(self) -> list[Row]:
        """Each condition on all its usable responses."""
        return [
            {"condition": condition} | described(trials, self.sample([at])) | floors(trials, self._seed)
            for at, (condition, trials) in enumerate(zip(self.conditions, self.by_condition, strict=True))
        ]

    @cached_property
    def _on_shared(self) -> list[pd.DataFrame]:
        """Responses to questions that another condition lacks count as left out."""
        shared = self._questions(self._testable)
        return [
            trials.assign(status=trials.status.where(trials.question_id.isin(shared), LEFT_OUT))
            if at in self._testable
            else trials
            for at, trials in enumerate(self.by_condition)
        ]

    @cached_property
    def levels(self) -> list[Row]:
        """Each condition on the shared questions. One with too few to be compared stands on its own."""
        rows = []
        for at, trials in enumerate(self._on_shared):
            among = at in self._testable
            sample = (self._shared and self._shared.of([self._testable.index(at)])) if among else self._draw([at])
            rows.append({"condition": self.conditions[at]} | described(trials, sample))
        return rows

    @cached_property
    def paired(self) -> list[Row]:
        return [self.levels[at] | floors(self._on_shared[at], self._seed) for at in self._testable]

    @cached_property
    def _changes(self) -> list[Row]:
        pairs = list(combinations(range(len(self.conditions)), 2))
        return drift.by_measure({pair: self.change(*pair, len(pairs)) for pair in pairs})

    def _named(self, row: Row) -> Row:
        return row | {end: self.conditions[row[end]] for end in ("first", "second")}

    @cached_property
    def comparisons(self) -> list[Row]:
        return [self._named(row) for row in self._changes]

    @cached_property
    def _ends(self) -> dict[str, Row]:
        """The change from the first testable condition to the last, by measure."""
        ends = (self._testable[0], self._testable[-1]) if self._testable else None
        return {row["measure"]: row for row in self._changes if (row["first"], row["second"]) == ends}

    @cached_property
    def _end_levels(self) -> dict[str, Any] | None:
        """Every measure at those two conditions, on the questions that the two share."""
        if not self._ends or self._ends["ece"]["questions"] < rs.MIN_QUESTIONS:
            return None
        ends = [self._testable[0], self._testable[-1]]
        return rs.measures(rs.question_sums(self._rows(ends), "level", ends).sum(axis=0))

    @cached_property
    def why(self) -> list[Row]:
        """Splits the change in ECE from the first condition to the last.

        The size of the gap moves only through confidence and accuracy. The rest is error within the bins that cancels
        in the gap.
        """
        if (levels := self._end_levels) is None:
            return []
        ece, (before, after) = self._ends["ece"], levels["gap"]
        direction = (abs(after) - abs(before)) / (after - before) if abs(after - before) > 1e-12 else np.sign(before)
        row = self._named({name: ece[name] for name in ("first", "second", "questions", "estimate", "low", "high")})
        for name in ("ece", "accuracy", "confidence"):
            row[f"{name}_first"], row[f"{name}_last"] = levels[name]
        row["from_accuracy"] = -direction * self._ends["accuracy"]["estimate"]
        row["from_confidence"] = direction * self._ends["confidence"]["estimate"]
        return [row | {"rest": ece["estimate"] - row["from_accuracy"] - row["from_confidence"]}]

    def _idle_budget(self) -> str | None:
        """Why the budget seems to have done nothing, where tokens were counted."""
        if (levels := self._end_levels) is None or np.isnan(levels["tokens"]).any():
            return None
        (before, after), change = levels["tokens"], self._named(self._ends["tokens"])
        if change["low"] > 0 and after >= before * (1 + _MORE_TOKENS):
            return None
        return (
            f"the tokens spent do not clearly rise with the level: {before:.0f} at {change['first']} and "
            f"{after:.0f} at {change['second']}"
        )

    @cached_property
    def verdict(self) -> Row:
        found, reason = drift.verdict(self._changes), self._idle_budget()
        if found is Drift.UNTESTABLE:
            few = f"no two conditions share {rs.MIN_QUESTIONS} questions with valid trials"
            reason = few if len(self.conditions) > 1 else "there is only one condition"
        elif found is Drift.NONE and reason:
            found = Drift.UNTESTABLE
        shared = len(self._questions(self._testable)) if self._testable else 0
        row: Row = {"verdict": str(found), "reason": reason, "questions": shared, "lost": len(self._ids) - shared}
        if found is not Drift.UNTESTABLE:
            row["largest_rise"] = np.nanmax([change["high"] for change in self._changes if change["measure"] == "ece"])
            if self._shared and shared >= rs.MIN_QUESTIONS:
                row["observed"] = drift.observed(self._shared)
                if found is not Drift.NONE:  # With no detected difference, a best budget would be noise.
                    row |= drift.best_budget([self.conditions[at] for at in self._testable], self._shared)
        gaps = (self._valid.confidence - self._valid.correct).groupby(self._valid.level).mean().round(9)
        return row | {"gap_warning": ", ".join(str(self.conditions[at]) for at in gaps.index[gaps > drift.GAP_WARNING])}
