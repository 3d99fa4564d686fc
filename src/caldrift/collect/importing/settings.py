"""The parameters of `make import`, and the design that they give a run: its conditions in order, with their turns."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from caldrift.analysis.order import natural_order
from caldrift.client.chat import Json
from caldrift.errors import CaldriftError
from caldrift.parameters import reject_unknown, structured
from caldrift.readers.responses import FIELDS
from caldrift.studies.design import Condition, Design

PAPER_ARMS = ("A", "B", "C")
_FRESH_CONTEXTS = "C"


class ImportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    file: str
    run: str
    study: Literal["cdur", "sacd"] = "cdur"
    columns: dict[str, str] = {}
    model: str = "imported"
    condition: str = "all"
    confidence_scale: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    order: list[str] = []
    questions: str | None = None  # A question file, joined to the responses by id.
    control: str | None = None  # The arm of conversations that the others are set against.

    @property
    def has_turns(self) -> bool:
        return self.study == "sacd"

    @field_validator("columns", mode="before")
    @classmethod
    def _columns(cls, value: Any) -> Any:
        if isinstance(value, str) and not value.lstrip().startswith("{"):
            pairs = [pair.partition("=") for pair in re.split(r"[,\s]\s*(?=\w+=)", value.strip())]
            value = {ours: theirs.strip() for ours, _, theirs in pairs}
        value = structured(value)
        reject_unknown(value, FIELDS)
        return value

    @field_validator("order", mode="before")
    @classmethod
    def _order(cls, value: Any) -> Any:
        """Not through YAML, which would read 007 as 7 and off as false."""
        if isinstance(value, str):
            return [name.strip(" '\"") for name in value.strip(" []").split(",")]
        if isinstance(value, list) and any(isinstance(name, bool) for name in value):
            raise ValueError("put names such as 'off' and 'on' in quotation marks")
        return value


def _ordered(names: Sequence[str], settings: ImportSettings, earlier: Sequence[str]) -> tuple[list[str], str]:
    """The conditions, and how their order was settled. `earlier` is the last ORDER that the run was given."""
    if given := settings.order or earlier:
        rank = {name.casefold(): at for at, name in enumerate(given)}
        unlisted = [name for name in names if name.casefold() not in rank]
        if settings.order and (unlisted or len(rank) < len(given)):
            raise CaldriftError(f"order must name each of the run's conditions once; they are {', '.join(names)}")
        absent = [name for name in given if name.casefold() not in map(str.casefold, names)]
        why = "as ORDER gave it" + (", then by first appearance" if unlisted else "")
        why += f"; no rows yet for {', '.join(absent)}" if absent else ""
        return sorted(names, key=lambda name: rank.get(name.casefold(), len(rank))), why
    if settings.has_turns:
        paper = [name for name in PAPER_ARMS if name in names]
        return paper + sorted(set(names) - set(paper)), "the paper's arms first; ORDER=a,b,c changes it"
    if by_meaning := natural_order(names):
        return by_meaning, "by their meaning" if len(names) > 1 else "the only one"
    return list(names), "by first appearance; ORDER=a,b,c sets it, from least reasoning to most"


def _control(names: Sequence[str], settings: ImportSettings, earlier: str | None) -> str | None:
    """The arm that the others are set against: the one that CONTROL names, or else one that is named so."""
    by_spelling = {name.casefold(): name for name in names}
    if settings.control is None:
        return earlier or (by_spelling.get("control") if settings.has_turns else None)
    if not settings.has_turns:
        raise CaldriftError("control names an arm of conversations, so it needs study=sacd")
    if settings.control.casefold() not in by_spelling:
        raise CaldriftError(f"control {settings.control!r} is none of the run's arms; they are {', '.join(names)}")
    return by_spelling[settings.control.casefold()]


def record_design(run_manifest: Json, turns: Mapping[str, Set[int]], settings: ImportSettings) -> list[str]:
    """Puts the design in the manifest, and returns the sentences that tell it to the user."""
    recorded = run_manifest["settings"]
    names, why = _ordered(list(turns), settings, recorded.get("order", ()))
    is_fresh = {_FRESH_CONTEXTS} - set(recorded.get("conversations", ()))  # In a chat log, C is a conversation too.
    conditions = tuple(
        Condition(name, tuple(sorted(turns[name])), linked=len(turns[name]) > 1 and name not in is_fresh)
        for name in names
    )
    run_manifest["design"] = Design(conditions, steps=("reply",)).as_json()
    recorded |= {"conditions": names} | ({"order": settings.order} if settings.order else {})
    shown = (f"{c.name} ({len(c.turns)} turns)" if len(c.turns) > 1 else c.name for c in conditions)
    sentences = [f"Order of conditions: {', '.join(shown)} ({why})."]
    if control := _control(names, settings, recorded.get("control")):
        recorded["control"] = control
        sentences.append(f"The control arm is {control}.")
    elif sum(condition.linked for condition in conditions) > 1 and _FRESH_CONTEXTS not in names:
        sentences.append("No arm is the control. To set the others against one, import the file again with CONTROL=.")
    return sentences
