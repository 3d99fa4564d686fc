"""What the report calls a paper, a folder and a table. The words are in titles.toml."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from caldrift.analysis.text.labels import heading


class Paper(NamedTuple):
    title: str
    credit: str
    url: str
    question: str
    terms: str


_WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
PAPERS = {name: Paper(**paper) for name, paper in _WORDS["papers"].items()}
FOLDERS, STUDIES, RUNS = _WORDS["folders"], _WORDS["studies"], _WORDS["runs"]
PUBLISHED = "_published"  # Ends the name of what we recomputed in the SACD authors' way. It is not what they printed.


def qualified(title: str, name: str) -> str:
    return title + ", recomputed with the authors' grades and methods" * name.endswith(PUBLISHED)


def of_table(name: str, study: str = "") -> str:
    """`study` may also be a folder that belongs to no run."""
    stem = name.removesuffix(PUBLISHED)
    known = _WORDS["tables"] | (STUDIES | FOLDERS).get(study, {}).get("tables", {})
    return qualified(known.get(stem, heading(stem)), name)


def note_on(name: str, study: str) -> str:
    return STUDIES.get(study, {}).get("notes", {}).get(name, "")
