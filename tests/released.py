"""What the releases offered. Run as a script on a folder of notebooks, this executes them in one process."""

import inspect
import json
import sys
from enum import Enum
from pathlib import Path

RELEASES = Path(__file__).parent / "releases"
COMMITS = ("582e069", "603191e")


def parameters_of(thing):
    """Each parameter as `name`, `name=default` or `*name`. None for what is not a function or class of ours."""
    ours = (inspect.isfunction(thing) or inspect.ismethod(thing) or inspect.isclass(thing)) and "caldrift" in str(
        thing.__module__
    )
    if not ours or (inspect.isclass(thing) and issubclass(thing, Enum)):
        return None
    try:
        parameters = inspect.signature(thing).parameters.values()
    except ValueError:  # An exception or a container without an __init__ of its own.
        return None
    return [_described(parameter) for parameter in parameters]


def _described(parameter):
    marks = {parameter.KEYWORD_ONLY: "*", parameter.VAR_POSITIONAL: "*...", parameter.VAR_KEYWORD: "**..."}
    name = marks.get(parameter.kind, "") + parameter.name
    if parameter.default is parameter.empty:
        return name
    plain = type(parameter.default) in (int, float, str, bool, type(None))
    return f"{name}={parameter.default!r}" if plain else f"{name}=..."


def broken_by(now, before):
    """The released parameters that a caller can no longer rely on, and new ones that it would have to give."""
    today = {text.lstrip("*").partition("=")[0]: (place, text) for place, text in enumerate(now)}
    faults = []
    for place, text in enumerate(before):
        name, _, default = text.lstrip("*").partition("=")
        new_place, new = today.pop(name, (None, ""))
        moved = not text.startswith("*") and (new_place != place or new.startswith("*"))
        new_default = new.partition("=")[2]
        if not new or moved or (default and not new_default) or default not in ("", "...", new_default):
            faults.append(text)
    return faults + [text for _, text in today.values() if "=" not in text and "..." not in text]


def execute(notebooks, **parameters):
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    for path in notebooks:
        shell.reset()
        for cell in json.loads(path.read_bytes())["cells"]:
            if not shell.run_cell("".join(cell["source"]), store_history=True).success:
                sys.exit(f"{path.name} fails in this cell:\n{''.join(cell['source'])}")
            if "parameters" in cell["metadata"].get("tags", ()):
                shell.user_ns.update(parameters)


if __name__ == "__main__":
    folder = RELEASES / sys.argv[1] / "notebooks"
    execute(sorted(folder.glob("0[01]*.ipynb")))
    for study in ("cdur", "sacd", "cabstop"):
        execute([folder / "02_validate.ipynb", *sorted(folder.glob(f"0[345]_*_{study}.ipynb"))], run=f"{study}-smollm2")
    execute(sorted([*folder.glob("05_lockin*"), *folder.glob("06_audit*"), *folder.glob("07*")]))
    execute([folder / "06_report.ipynb"])
