"""Keeps the import paths of earlier releases working. Nothing current imports one.

moved.toml maps each old module to where its names are now. The places are tried in order:

    "analysis.summary"                  a module, which may itself be an old one
    "notebook 03_metrics_cdur"          the cells of that notebook that are tagged `definitions`
    "table3 = notebook 04_stats_sacd"   that name alone; `table3 = place: new_name` if it was renamed
"""

import sys
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_PREFIX = "caldrift."


@cache
def moved() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("moved.toml").read_text())


def _module_at(place: str) -> ModuleType:
    from caldrift._compat.cells import definitions

    kind, _, notebook = place.partition(" ")
    return definitions(notebook) if kind == "notebook" else import_module(_PREFIX + place)


def _find(old: str, name: str) -> Any:
    if name == "__all__":  # For `import *`.
        modules = [
            sys.modules[_PREFIX + old],
            *(_module_at(entry) for entry in moved().get(old, ()) if "=" not in entry),
        ]
        names = [entry.partition(" = ")[0] for entry in moved().get(old, ()) if "=" in entry]
        return [name for module in modules for name in vars(module) if not name.startswith("_")] + names
    is_module = f"{old}.{name}" in moved()
    for entry in () if is_module or name.startswith("__") else moved().get(old, ()):
        only, _, rest = entry.rpartition(" = ")
        place, _, renamed = rest.partition(": ")
        if only in ("", name) and hasattr(module := _module_at(place), renamed or name):
            return getattr(module, renamed or name)
    if is_module:
        return import_module(f"{_PREFIX}{old}.{name}")
    raise AttributeError(f"module '{_PREFIX}{old}' has no attribute {name!r}")


class _Forwarding(Loader):
    """Loads what is left of a module, if anything is, and looks for its other names where they went."""

    def __init__(self, remainder: Loader | None) -> None:
        self.remainder = remainder

    def __getattr__(self, name: str) -> Any:
        return getattr(self.remainder, name)  # Tracebacks ask a loader for the source.

    def exec_module(self, module: ModuleType) -> None:
        places = moved().get(old := module.__name__.removeprefix(_PREFIX), [])
        if self.remainder:
            self.remainder.exec_module(module)
        elif len(places) == 1 and " " not in places[0]:
            sys.modules[module.__name__] = _module_at(places[0])  # The very module, so that setting a name counts.
            return
        vars(module)["__getattr__"] = lambda name: _find(old, name)


class Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        old, spec = name.removeprefix(_PREFIX), PathFinder.find_spec(name, path)
        # A folder that holds only __pycache__ has no loader, and an old package's folder may be another's now.
        if spec and spec.loader and name.rpartition(".")[0] == sys.modules[name.rpartition(".")[0]].__name__:
            if old in moved():
                spec.loader = _Forwarding(spec.loader)
            return spec
        is_package = any(other.startswith(f"{old}.") for other in moved())
        return ModuleSpec(name, _Forwarding(None), is_package=is_package) if is_package or old in moved() else None
