"""Collecting from a notebook, whose variables are the parameters and may have changed since any earlier cell."""

import asyncio
import difflib
import re
from collections.abc import Mapping
from typing import Any

from caldrift.collect.collector import collect, describe
from caldrift.collect.settings import Settings, checked, reject_unknown
from caldrift.errors import INTERRUPTED, CaldriftError

_EXAMPLE = {"model": "compatible/example", "dry_run": True}


def _assigned(cell: str) -> set[str]:
    return set(re.findall(r"(?m)(?:^|(?<== ))([A-Za-z]\w*) *=(?!=)", re.sub(r"""#.*|["'({].*""", "", cell)))


def _refuse_mistakes(namespace: Mapping[str, Any]) -> None:
    """IPython keeps the text of the cells that were run, in `In`."""
    known, cells = Settings.model_fields, list(namespace.get("In", ()))
    last = max((n for n, cell in enumerate(cells) if _assigned(cell) >= {"study", "model", "run"}), default=None)
    recent = cells[last or 0 :]
    if last is not None:
        try:
            exec(cells[last], dict(namespace))  # A cell that broke off has left the rest of its variables as they were.
        except Exception as fault:
            raise CaldriftError(f"the parameters cell fails ({fault}); correct it and run it again") from None
    for number, cell in enumerate(recent):
        if (number == 0 and last is not None) or cell.startswith("# Parameters\n"):  # The second is papermill's.
            reject_unknown(sorted(_assigned(cell) & namespace.keys()), known)
    replaced = set().union(*map(_assigned, cells[: last or 0])) - set().union(*map(_assigned, recent))
    for name in sorted(namespace.keys() - known.keys() - replaced):
        plain = isinstance(namespace[name], str | int | float | list | dict) and not name.startswith("_")
        if plain and (close := difflib.get_close_matches(name.lower(), known, 1, 0.8)):
            raise CaldriftError(f"unknown parameter {name!r}; did you mean {close[0]!r}? `del {name}` removes it")


def settings_in(namespace: Mapping[str, Any]) -> Settings:
    """The parameters as they are now. With no model, those of a dry run."""
    _refuse_mistakes(namespace)
    given = {name: namespace.get(name) for name in Settings.model_fields}
    return checked(Settings, given if given["model"] else given | _EXAMPLE)


async def _shown(action: Any, namespace: Mapping[str, Any]) -> None:
    try:
        print(await action(settings_in(namespace)))
    except (asyncio.CancelledError, KeyboardInterrupt):  # Jupyter's stop button.
        raise CaldriftError(INTERRUPTED) from None


async def show_plan(namespace: Mapping[str, Any]) -> None:
    await _shown(describe, namespace)


async def start_collecting(namespace: Mapping[str, Any]) -> None:
    await _shown(collect, namespace)
