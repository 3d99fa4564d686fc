"""An imported run's design: its conditions in order, each with the turns that its rows have."""

from collections.abc import Mapping, Sequence, Set

from caldrift.analysis.order import natural_order
from caldrift.errors import CaldriftError
from caldrift.readers.logs.settings import ImportSettings
from caldrift.studies.design import Condition, Design

PAPER_ARMS = ("A", "B", "C")
_FRESH_CONTEXTS = "C"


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


def design_for(turns: Mapping[str, Set[int]], settings: ImportSettings, earlier: Sequence[str]) -> tuple[Design, str]:
    """The design, and the sentence that tells it to the user."""
    names, why = _ordered(list(turns), settings, earlier)
    conditions = tuple(
        Condition(name, tuple(sorted(turns[name])), linked=len(turns[name]) > 1 and name != _FRESH_CONTEXTS)
        for name in names
    )
    shown = (f"{c.name} ({len(c.turns)} turns)" if len(c.turns) > 1 else c.name for c in conditions)
    return Design(conditions, steps=("reply",)), f"Order of conditions: {', '.join(shown)} ({why})."
