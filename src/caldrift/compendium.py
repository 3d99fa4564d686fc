"""Laying out a compendium in a new folder, cleaning one, and undoing the experiments in one."""

import itertools
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from caldrift import experiments, paths
from caldrift.errors import CaldriftError

_IGNORED = (
    ".env\n.ipynb_checkpoints/\n.cache/\n.tools/\n/build/\n/report/\n/experiments/\n/local.mk\n.lock\n"
    "data/raw/sacd-authors/\ndata/processed/sacd-authors/trials.csv\n"
)
_README = """# A caldrift compendium

Does a language model's stated confidence drift from its accuracy as it reasons longer, or builds on its own replies?

```sh
make lab    # open this folder in JupyterLab
make run    # a demo on a small local model
make all    # every table and figure, and report/index.html
```

Begin with [the start notebook](notebooks/00_start.ipynb) or [the guide](docs/guide.md).
"""


def init(folder: Path) -> str:
    """Copies the notebooks, parameter files, manual and Makefile, set to use the Python that this runs in."""
    template = paths.template()
    if taken := [name for name in ("Makefile", "notebooks", "params", "local.mk") if (folder / name).exists()]:
        raise CaldriftError(f"{folder} already has {taken[0]}; choose an empty folder")
    for name in ("notebooks", "params"):
        shutil.copytree(template / name, folder / name, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    (folder / "docs").mkdir(exist_ok=True)
    pages = {folder / "docs" / page.name: page.read_bytes() for page in template.glob("docs/*.md")}
    for page, text in (pages | {folder / "README.md": _README.encode()}).items():
        if not page.exists():
            page.write_bytes(text)
    shutil.copyfile(template / "Makefile", folder / "Makefile")
    python = shlex.quote(sys.executable).replace("$", "$$").replace("#", r"\#")
    (folder / "local.mk").write_text(f"# The Python in which caldrift is installed.\nPY := {python}\nREADY :=\n")
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write(_IGNORED)
    return f"Laid out a compendium in {folder}. There, `make lab` opens it and `make help` lists the rest."


def clean() -> None:
    """Deletes what `make all` can make again. Results whose raw files are absent cannot be, so they stay."""
    folders = [paths.root() / "build", paths.root() / "report"]
    for run in (*paths.runs(), paths.PAPERS):
        folders += [paths.processed(run), paths.figures(run)]
    for folder in filter(Path.exists, folders):
        shutil.rmtree(folder)
    paths.ledger().unlink(missing_ok=True)


def _git(*words: str) -> bytes:
    if not (paths.root() / ".git").exists():
        return b""
    return subprocess.run(["git", *words], cwd=paths.root(), capture_output=True, check=False).stdout


def _originals() -> dict[str, bytes]:
    """The notebooks and shipped results as they were handed out: by the last commit, or else by the package."""
    if _git("ls-tree", "HEAD", "notebooks"):
        results = [
            f"{top}/{name}" for top in ("data/processed", "figures") for name in experiments.shipped()["results"]
        ]
        changed = _git(
            "diff", "-z", "--name-only", "--no-renames", "--diff-filter=MD", "HEAD", "--", "notebooks", *results
        )
        return {name: _git("show", f"HEAD:{name}") for name in changed.decode().split("\0") if name}
    if paths.template() == paths.root():
        raise CaldriftError("this copy has no git history to restore from; nothing was changed. Download it again")
    return {f"notebooks/{path.name}": path.read_bytes() for path in paths.template().glob("notebooks/*.ipynb")}


def restore() -> str:
    """Brings back the shipped notebooks and results. What they replace is kept, with the experiments' files."""
    originals = {name: was for name, was in _originals().items() if not paths.holds(paths.root() / name, was)}
    tried = [folder for name in ("data", "figures") if (folder := paths.experiments() / name).exists()]
    if not originals and not tried:
        return "The notebooks and results are as they were shipped."
    folders = (paths.experiments() / f"kept-{number}" for number in itertools.count(1))
    kept = next(folder for folder in folders if not folder.exists())
    kept.mkdir(parents=True)
    for folder in tried:
        folder.rename(kept / folder.name)
    for name, content in originals.items():
        if (path := paths.root() / name).exists():
            paths.write_atomically(kept / "replaced" / name, path.read_bytes())
        paths.write_atomically(path, content)
    return (
        f"Restored the shipped notebooks and results. What you tried is kept in {paths.shown(kept)}/. "
        "In JupyterLab, reload each open notebook from disk and restart its kernel."
    )
