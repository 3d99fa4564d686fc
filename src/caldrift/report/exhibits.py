"""A folder's figures and tables, as its page shows them, and what of them may be published."""

import io
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import Image

from caldrift import outputs, paths
from caldrift.analysis.text import tables
from caldrift.analysis.text.labels import heading
from caldrift.collect import manifest
from caldrift.readers.questions.sets import stored_questions
from caldrift.report import titles

MOST_ROWS = 300
_QUOTING = {"answer", "expected", "predicted", "question", "reply", "text"}
_FIRST_FIGURES = ("forest", "changes", "turns", "policies", "curve", "ece_causes")


class Picture(NamedTuple):
    name: str
    title: str
    note: str
    sources: list[str]  # Tables, as folder/name.
    size: tuple[int, int]
    png: bytes  # Without the title and note, which the page sets as text that a phone can show.


class Table(NamedTuple):
    name: str
    title: str
    rows: pd.DataFrame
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
        saved = [path for path in saved if not _QUOTING & {*outputs.load(folder, path.stem, 1)}]
    latex = filter(Path.exists, (path.with_suffix(".tex") for path in saved))
    return [*saved, *latex, *(path for kind in ("png", "pdf") for path in paths.figures(folder).glob(f"*.{kind}"))]


def picture(folder: str, name: str) -> Picture:
    png = io.BytesIO()
    with Image.open(paths.figures(folder) / f"{name}.png") as image:
        about = image.info
        top, bottom = map(int, about.get("Rows", f"0 {image.height}").split())
        body = image.crop((0, top, image.width, bottom))
    body.save(png, "png", compress_level=3)
    sources = [
        source if "/" in source else f"{folder}/{source}" for source in about.get("Source", "").split() or [name]
    ]
    title = about.get("Title", heading(name)) + ", as published" * name.endswith("_published")
    return Picture(name, title, about.get("Description", ""), sources, body.size, png.getvalue())


def pictures(folder: str) -> list[Picture]:
    names = sorted(path.stem for path in paths.figures(folder).glob("*.png"))
    return [picture(folder, name) for name in sorted(names, key=lambda name: name not in _FIRST_FIGURES)]


def tables_of(folder: str, study: str = "") -> list[Table]:
    """The papers' tables first. trials.csv is linked, and not shown."""
    shown = []
    for path in publishable(folder):
        if path.suffix == ".csv" and path.stem != "trials":
            rows, title = outputs.load(folder, path.stem, MOST_ROWS + 1), titles.of_table(path.stem, study)
            text = tables.for_readers(rows.head(MOST_ROWS))
            shown.append(Table(path.stem, title, text, len(rows) > MOST_ROWS, path.with_suffix(".tex").exists()))
    return sorted(shown, key=lambda table: ("table" not in table.name, table.title))
