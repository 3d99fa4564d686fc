"""Keeps what a reader tries in a notebook apart from the shipped results.

`data/shipped.json` names the shipped results, and has a digest of each cell that made them. A kernel that has run
anything else is an experiment. Where it would change a shipped file, it writes one of the same name under
`experiments/`. A compendium without that list has nothing to protect, and all its notebooks write in place.
"""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from caldrift import paths

_NAMES_THE_RUN = re.compile(r"# Parameters(\n(run|rebuild) = .*)*")  # papermill's cell, when it changes no method.
_followed: set[str] = set()  # The runs whose experiments this kernel carries on.
_used: set[Path] = set()  # The files under experiments/ that it has read or written.
_told: set[int] = set()  # The cells that have a notice.


def _digests(cells: Iterable[str]) -> str:
    code = (cell.strip() for cell in cells)
    own = (cell for cell in code if cell and not _NAMES_THE_RUN.fullmatch(cell))
    return " ".join(hashlib.sha256(cell.encode()).hexdigest()[:8] for cell in own)


def _cells_run() -> list[str]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.user_ns["In"] if shell else []


def code_of(notebook: Path) -> str:
    """The digests of a notebook's code cells, in order."""
    cells = json.loads(notebook.read_bytes())["cells"]
    return _digests("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def shipped() -> dict[str, list[str]]:
    """`results`, the names that are protected under data/processed/ and figures/; and `code`, which made them."""
    return json.loads(paths.shipped().read_bytes()) if paths.shipped().exists() else {"results": [], "code": []}


def is_under_way() -> bool:
    """Whether this kernel has left the shipped notebooks' path, or has read what an earlier experiment made."""
    code, so_far = shipped()["code"], _digests(_cells_run())
    return bool(code) and (bool(_used) or not any(cells.startswith(so_far) for cells in code))


def follow(run: str) -> None:
    """From now on, this kernel reads what earlier experiments made of `run`. A build by make never does."""
    if paths.OUTPUT_LIST not in os.environ:
        _followed.add(run)


def _result_of(path: Path) -> str | None:
    folder = next((f for f in ("data/processed", "figures") if path.is_relative_to(paths.root() / f)), None)
    return folder and path.relative_to(paths.root() / folder).parts[0]


def _apart(path: Path) -> Path:
    return paths.experiments() / paths.shown(path)


def _use(path: Path) -> Path:
    _used.add(path)
    if (cell := len(_cells_run())) not in _told:
        _told.add(cell)
        print(
            "caldrift: this is an experiment, and not the shipped result. Its files are in "
            f"{paths.shown(path.parent)}/. `make restore` goes back to the shipped notebooks and results.",
            file=sys.stderr,
        )
    return path


def to_read(path: Path) -> Path:
    """An experiment's version of a file, if this kernel is to see one. Otherwise the file itself."""
    result = _result_of(path)
    wanted = result and (result in _followed or _apart(path) in _used)
    return _use(_apart(path)) if wanted and _apart(path).exists() else path


def to_write(path: Path, content: bytes) -> Path:
    """Where `content` belongs. An experiment that comes back to the shipped result leaves no copy behind."""
    if (result := _result_of(path)) not in shipped()["results"]:
        return path
    if is_under_way() and not paths.holds(path, content):
        return _use(_apart(path))
    if result in _followed or _apart(path) in _used:
        _apart(path).unlink(missing_ok=True)
    return path
