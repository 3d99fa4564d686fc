"""The part that each condition plays in the analysis, read from the run's design."""

from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from caldrift.questions.question import OPEN_ENDED
from caldrift.studies.design import Condition, Design
from caldrift.studies.sacd.arms import BASELINE, CONTROL, CONVERSATION

DOMAINS = ("factual", "technical", OPEN_ENDED)  # In the paper's order.


class Role(StrEnum):
    BASELINE = "baseline"  # Asked once.
    CONVERSATION = "conversation"  # The one that the paper's hypotheses are about.
    CONTROL = "control"  # Independent draws.
    ARM = "arm"


@dataclass(frozen=True)
class Layout:
    """A part that no condition plays is None. `conversation` then has no turns."""

    turns: dict[str, tuple[int, ...]]
    conversation: str
    control: str | None
    baseline: str | None
    arms: tuple[str, ...]

    @property
    def span(self) -> tuple[int, ...]:
        """The conversation's turns, which the paper's tables are about."""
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
            domain=pd.Index(DOMAINS).get_indexer(trials.category),
        )
        keys = ["model", "condition", "domain", "category", "turn", "question_id", "seed"]
        return trials.iloc[place.reset_index(drop=True).sort_values(keys).index]


def layout_of(trials: pd.DataFrame, design: Design | None = None) -> Layout:
    """Of the conditions and turns that have rows. Without a design, A and C are what they are in the paper."""
    seen = {str(name): tuple(sorted(map(int, turns.unique()))) for name, turns in trials.groupby("condition").turn}
    if design is None:
        names = sorted(seen, key=lambda name: (name not in (BASELINE, CONVERSATION, CONTROL), name))
        design = Design(tuple(Condition(name, seen[name], name not in (BASELINE, CONTROL)) for name in names))
    present = [condition for condition in design.conditions if condition.name in seen]
    repeated = [condition for condition in present if len(seen[condition.name]) > 1]
    linked = [condition.name for condition in repeated if condition.linked]
    conversation = linked[0] if linked and CONVERSATION not in linked else CONVERSATION
    control = next((condition.name for condition in repeated if not condition.linked), None)
    return Layout(
        {condition.name: seen[condition.name] for condition in present},
        conversation,
        control,
        next((condition.name for condition in present if condition not in repeated), None),
        tuple(condition.name for condition in repeated if condition.name not in (conversation, control)),
    )
