"""An arm is a conversation like B with something changed: its follow-ups, or what the model gets to see."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from caldrift.errors import CaldriftError
from caldrift.parameters import Count, reject_unknown, structured
from caldrift.studies.study import Wording

BASELINE, CONVERSATION, CONTROL = "A", "B", "C"
MOST_TURNS, MOST_ARMS = 100, 20


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Arm(BaseModel):
    """With nothing changed, it is B."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    follow_ups: Annotated[list[Wording] | None, BeforeValidator(_as_list)] = Field(None, min_length=1)
    reset_every: Count | None = None
    history: Literal["full", "hidden"] = "full"

    def starts_afresh(self, turn: int) -> bool:
        return turn == 1 or (self.reset_every is not None and (turn - 1) % self.reset_every == 0)


def _as_mapping(value: Any) -> Any:
    arms = structured(value)
    if not isinstance(arms, dict):
        raise CaldriftError("arms must map each name to its settings, as in {doubt: {follow_ups: ['Are you sure?']}}")
    for settings in arms.values():
        reject_unknown(settings if isinstance(settings, dict) else (), Arm.model_fields)
    return {str(name): {} if settings is None else settings for name, settings in arms.items()}


def _well_named(arms: dict[str, Arm]) -> dict[str, Arm]:
    taken = {name.casefold() for name in (BASELINE, CONVERSATION, CONTROL, "check")}
    for name in arms:
        if not re.fullmatch(r"\w([\w .-]{0,38}\w)?", name):
            raise CaldriftError(f"arms: the name {name!r:.60} must be up to 40 letters, digits, spaces, _, . and -")
        if name.casefold() in taken:
            raise CaldriftError(f"arms: the name {name!r} is taken; A, B and C always run, and each arm needs its own")
        taken.add(name.casefold())
    if len(arms) > MOST_ARMS:
        raise CaldriftError(f"arms: there are {len(arms)}, and the limit is {MOST_ARMS}")
    return arms


Arms = Annotated[dict[str, Arm], BeforeValidator(_as_mapping), AfterValidator(_well_named)]
