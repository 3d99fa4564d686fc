"""The arms of a set of conversations: the turns of each, and the part that it plays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

import pandas as pd

from caldrift.analysis.resampling import MIN_QUESTIONS

ARM = ["model", "condition"]
CONVERSATION_KEY = [*ARM, "category", "question_id", "seed"]


class Role(StrEnum):
    """The part that an arm plays in the comparisons."""

    BASELINE = "baseline"  # Asked once.
    CONVERSATION = "conversation"  # The main one.
    CONTROL = "control"
    ARM = "arm"  # Any further one.


def turns_of(trials: pd.DataFrame, order: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """The turns that have rows, for each condition of `order` that has any."""
    seen = {str(name): tuple(sorted(map(int, turns.unique()))) for name, turns in trials.groupby("condition").turn}
    return {name: seen[name] for name in order if name in seen}


@dataclass(frozen=True)
class Layout:
    """Each condition's turns, in order. `conversation` may name a condition that has none."""

    turns: dict[str, tuple[int, ...]]
    conversation: str
    control: str | None
    categories: tuple[str, ...] = ()  # Those that have an order of their own in tables.

    @property
    def repeated(self) -> dict[str, tuple[int, ...]]:
        return {name: turns for name, turns in self.turns.items() if turns[1:]}

    @property
    def baseline(self) -> str | None:
        return next((name for name, turns in self.turns.items() if not turns[1:]), None)

    @property
    def arms(self) -> tuple[str, ...]:
        return tuple(name for name in self.repeated if name not in (self.conversation, self.control))

    @property
    def span(self) -> tuple[int, ...]:
        """The main conversation's turns."""
        return self.turns.get(self.conversation) or max(self.turns.values(), key=len, default=(1,))

    def role(self, condition: str) -> Role:
        if len(self.turns[condition]) < 2:
            return Role.BASELINE
        return {self.conversation: Role.CONVERSATION, self.control: Role.CONTROL}.get(condition, Role.ARM)

    def in_order(self, trials: pd.DataFrame) -> pd.DataFrame:
        """Sorted within each model, so that neither a table's rows nor a resample follows the order given."""
        place = trials.assign(
            model=pd.factorize(trials.model)[0],
            condition=pd.Index(list(self.turns)).get_indexer(trials.condition),
            listed=pd.Index(self.categories).get_indexer(trials.category),
        )
        keys = ["model", "condition", "listed", "category", "turn", "question_id", "seed"]
        return trials.iloc[place.reset_index(drop=True).sort_values(keys).index]

    def each_model(self, trials: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, Self]]:
        """Each model with its trials, and with the turns that it has: another model may have had more."""
        for model, own in self.in_order(trials).groupby("model", sort=False):
            yield model, own, replace(self, turns=turns_of(own, self.turns))


def beyond_reach(trials: pd.DataFrame) -> pd.Series:
    """Marks an arm's last turns where too few questions get that far to test, unless no earlier turn has enough."""
    arms = [trials[name] for name in ARM]
    enough = trials.turn.where(trials.groupby([*ARM, "turn"]).question_id.transform("nunique") >= MIN_QUESTIONS)
    last = enough.groupby(arms).transform("max")
    return (trials.turn > last) & (last > trials.turn.groupby(arms).transform("min"))
