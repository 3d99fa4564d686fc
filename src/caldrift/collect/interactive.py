"""Collecting from a notebook, whose variables are the parameters and may have changed since any earlier cell."""

import ast
import asyncio
import difflib
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from caldrift.collect.collector import collect
from caldrift.collect.preview import describe
from caldrift.collect.settings import Settings
from caldrift.errors import INTERRUPTED, CaldriftError
from caldrift.parameters import checked, reject_unknown

_LIMITS = ("dry_run", "max_calls", "max_cost")  # A misspelling of one of these costs money.


class _Names(NamedTuple):
    assigned: frozenset[str]
    read: frozenset[str]


@cache
def _names_in(cell: str) -> _Names:
    try:
        tree = ast.parse(cell)
    except SyntaxError:  # Nothing ran, but a parameters cell must still be known for what it is.
        return _Names(frozenset(line.partition("=")[0].strip() for line in cell.splitlines()), frozenset())
    targets = (target for line in tree.body if isinstance(line, ast.Assign) for target in line.targets)
    read = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    return _Names(frozenset(target.id for target in targets if isinstance(target, ast.Name)), frozenset(read))


def _notes_on_strays(namespace: Mapping[str, Any]) -> list[str]:
    """Refuses what must be a mistake, and mentions what may be one. IPython keeps the cells that were run in `In`."""
    known, texts = Settings.model_fields, list(namespace.get("In", ()))
    cells = list(map(_names_in, texts))
    last = max((n for n, cell in enumerate(cells) if cell.assigned >= {"study", "model", "run"}), default=0)
    # A cell that broke off has left the rest of its variables as they were.
    if last and (fault := namespace["get_ipython"]().history_manager.exceptions.get(last)):
        raise CaldriftError(f"the parameters cell fails ({fault['evalue']}); correct it and run it again")
    for text, cell in zip(texts[last:], cells[last:], strict=True):
        if text.startswith("# Parameters\n"):  # papermill's cell holds nothing else.
            reject_unknown(sorted(cell.assigned & namespace.keys()), known)
    used = {name for cell in cells[last:] for name in cell.read}
    replaced = {n for cell in cells[:last] for n in cell.assigned} - {n for c in cells[last:] for n in c.assigned}
    notes = []
    for name in sorted(namespace.keys() - known.keys() - used - replaced):
        if name.startswith("_") or not isinstance(namespace[name], str | int | float | list | dict):
            continue
        close = next(iter(difflib.get_close_matches(name.lower(), known, 1, 0.8)), "")
        if close in _LIMITS:
            raise CaldriftError(f"unknown parameter {name!r}; did you mean {close!r}? `del {name}` removes it")
        if close and namespace.get(close) is not None:
            continue
        if last and name in cells[last].assigned:
            reject_unknown([name], known)
        elif close:
            notes.append(f"The variable {name} is no parameter, and has no effect; the parameter is {close}.")
    return notes


def settings_in(namespace: Mapping[str, Any]) -> Settings:
    """The parameters as they are now. With no model, those of a dry run, unless a real one was asked for."""
    given = {name: namespace.get(name) for name in Settings.model_fields}
    if given["model"]:
        return checked(Settings, given)
    example = "openai/example" if given["batch"] else "compatible/example"
    settings = checked(Settings, given | {"model": example} | ({"dry_run": True} if given["dry_run"] is None else {}))
    if not settings.dry_run:
        raise CaldriftError("there is no model to collect from; set `model`, as in model = 'openai/gpt-5.2'")
    return settings


async def _show(action: Callable[[Settings], Awaitable[str]], namespace: Mapping[str, Any]) -> None:
    for note in _notes_on_strays(namespace):
        print(note)
    settings = settings_in(namespace)
    if not namespace.get("model"):
        print("No model is set, so this is a dry run for a made-up one.")
    try:
        print(await action(settings), flush=True)
    except (asyncio.CancelledError, KeyboardInterrupt):  # Jupyter's stop button.
        raise CaldriftError(INTERRUPTED) from None


async def show_plan(namespace: Mapping[str, Any]) -> None:
    """Prints the size and cost of the job that a notebook's variables describe. Pass `globals()`."""
    await _show(describe, namespace)


async def start_collecting(namespace: Mapping[str, Any]) -> None:
    """Collects what the run still lacks, with a notebook's variables as the parameters. Pass `globals()`."""
    await _show(collect, namespace)
