"""A folder's figures and tables, as its page shows them, and what of them may be published."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import Image

from caldrift import outputs, paths
from caldrift.analysis.text.labels import heading
from caldrift.collect import manifest
from caldrift.readers.questions.sets import stored_questions
from caldrift.report import titles
from caldrift.report.claims import cells
from caldrift.report.ledger import printed_otherwise

MOST_ROWS = 300
_QUOTING = {"answer", "expected", "predicted", "question", "reply", "text"}
_NOT_LISTED = re.compile(r"trials|headline|claims|by_model|.*findings|recipe_.*")  # Shown otherwise, or no result.
_FIRST_FIGURES = ("forest", "changes", "turns", "policies", "curve", "ece_causes")


class Picture(NamedTuple):
    name: str
    title: str
    note: str
    sources: list[str]  # Tables, as folder/name.
    size: tuple[int, int]
    rows: tuple[int, int]  # Of pixels, between the title and the note. The page sets those as text, for a phone.


class Table(NamedTuple):
    name: str
    title: str
    note: str
    rows: tuple[tuple[str, ...], ...]
    printed: dict[tuple[int, str], str]  # What the paper has instead, by row and heading.
    is_cut: bool
    has_latex: bool


def is_unlicensed(folder: str) -> bool:
    """Whether it is the SACD authors' run, or asks their questions. Only aggregates of those may be published."""
    if folder in titles.FOLDERS or folder == paths.AUTHORS_RUN:
        return folder == paths.AUTHORS_RUN
    if not (manifest.exists(paths.AUTHORS_RUN) and manifest.exists(folder)):
        return False
    theirs = {(question.id, question.text) for question in stored_questions(paths.AUTHORS_RUN)}
    return any((question.id, question.text) in theirs for question in stored_questions(folder))


def publishable(folder: str) -> list[Path]:
    """Its CSV, LaTeX, PNG and PDF files."""
    saved = sorted(paths.processed(folder).glob("*.csv"))
    if is_unlicensed(folder):
        columns = {path: {*outputs.load(folder, path.stem, 1)} for path in saved}
        saved = [path for path in saved if path.stem == "findings" or not _QUOTING & columns[path]]
    latex = filter(Path.exists, (path.with_suffix(".tex") for path in saved))
    return [*saved, *latex, *(path for kind in ("png", "pdf") for path in paths.figures(folder).glob(f"*.{kind}"))]


def picture(folder: str, name: str) -> Picture:
    with Image.open(paths.figures(folder) / f"{name}.png") as image:
        about, size = image.info, image.size
    top, bottom = map(int, about.get("Rows", f"0 {size[1]}").split())
    sources = [
        source if "/" in source else f"{folder}/{source}" for source in about.get("Source", "").split() or [name]
    ]
    title = titles.qualified(about.get("Title", heading(name.removesuffix(titles.PUBLISHED))), name)
    return Picture(name, title, about.get("Description", ""), sources, size, (top, bottom))


def pictures(folder: str) -> list[Picture]:
    names = sorted(path.stem for path in paths.figures(folder).glob("*.png"))
    return [picture(folder, name) for name in sorted(names, key=lambda name: name not in _FIRST_FIGURES)]


def _table(path: Path, folder: str, study: str, ledger: pd.DataFrame) -> Table:
    name, rows = path.stem, outputs.load(folder, path.stem, MOST_ROWS + 1)
    printed = {}
    if folder == paths.AUTHORS_RUN and name.endswith(titles.PUBLISHED):
        differing = printed_otherwise(ledger, name.removesuffix(titles.PUBLISHED), rows)
        printed = {(row, heading(column)): value for (row, column), value in differing.items()}
    title, note = titles.of_table(name, study), titles.note_on(name, study)
    has_latex = path.with_suffix(".tex").exists()
    return Table(name, title, note, cells(rows.head(MOST_ROWS)), printed, len(rows) > MOST_ROWS, has_latex)


def tables_of(saved: list[Path], folder: str, study: str, ledger: pd.DataFrame) -> list[Table]:
    """Those among the folder's publishable files that have rows, the papers' tables first."""
    files = [path for path in saved if path.suffix == ".csv" and not _NOT_LISTED.fullmatch(path.stem)]
    shown = [table for path in files if len((table := _table(path, folder, study, ledger)).rows) > 1]
    return sorted(shown, key=lambda table: ("table" not in table.name, table.title))
