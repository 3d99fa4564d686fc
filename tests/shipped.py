"""The committed notebooks show the shipped runs and nothing else. Run as a script, this executes them again."""

import os
import shutil
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

CHECKOUT = Path(__file__).parents[1]
RUNS = ("cdur-smollm2", "sacd-smollm2", "cabstop-smollm2")


def copy_shipped(home):
    """The shipped runs and committed results, without a user's runs or the authors' downloaded text."""
    for folder in ("data/raw", "data/processed", "figures"):
        for run in RUNS if folder == "data/raw" else (*RUNS, "sacd-authors", "papers"):
            shutil.copytree(CHECKOUT / folder / run, home / folder / run)
    (home / "data/processed/sacd-authors/trials.csv").unlink(missing_ok=True)


def refresh(path):
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        copy_shipped(Path(scratch))
        os.environ["CALDRIFT_HOME"] = scratch
        for notebook_path in sorted(CHECKOUT.glob("notebooks/*.ipynb")):
            print(notebook_path.name, flush=True)
            refresh(notebook_path)
