"""Turns responses that were collected elsewhere into a run that the same notebooks analyse."""

import hashlib
from collections import defaultdict
from typing import NamedTuple

from filelock import FileLock

from caldrift import paths
from caldrift.client.chat import Json
from caldrift.collect import manifest
from caldrift.collect.importing.conditions import PAPER_ARMS, design_for
from caldrift.collect.importing.responses import draw_of, outcome_of
from caldrift.collect.importing.saving import save
from caldrift.collect.importing.survey import Survey
from caldrift.collect.store import as_line, call_files, read_calls
from caldrift.errors import CaldriftError
from caldrift.readers.logs.formats import open_source
from caldrift.readers.logs.pairing import Pairing
from caldrift.readers.logs.settings import FIELDS as FIELDS
from caldrift.readers.logs.settings import ImportSettings as ImportSettings
from caldrift.readers.questions.sets import stored_questions
from caldrift.readers.tables import Row, locate

MAX_ROWS, MAX_CONDITIONS, MAX_MODELS = 3_000_000, 24, 48
_COMPARED = ("text", "answer", "confidence", "correct", "tokens", "logprob")


class _Place(NamedTuple):
    model: str
    question_id: str
    condition: str
    seed: int
    turn: int


def _fingerprint(record: Json) -> int | None:
    """None for a failed call."""
    return hash(tuple(map(record["response"].get, _COMPARED))) if "response" in record else None


def _manifest_for(settings: ImportSettings) -> Json:
    run = settings.run
    found = (
        manifest.read(run)
        if manifest.exists(run)
        else manifest.new(settings.study, {"imported": True, "conditions": []})
    )
    if run == paths.AUTHORS_RUN or not found["settings"].get("imported"):
        raise CaldriftError(f"run {run!r} does not take imports; choose a new run name")
    manifest.refuse_changes(run, found, {"study": settings.study})
    return found


class _Import:
    """A run as it is, and the rows that a file adds to it."""

    def __init__(self, settings: ImportSettings) -> None:
        self.settings, run = settings, settings.run
        self.manifest, known = _manifest_for(settings), manifest.exists(run)
        self.turns: dict[str, set[int]] = {name: set() for name in self.manifest["settings"]["conditions"]}
        self.stored: dict[_Place, int | None] = {}
        for path in call_files(run):
            for _, record, _ in read_calls(path):
                self.stored[_Place(*(record[name] for name in _Place._fields))] = _fingerprint(record)
                self.turns.setdefault(record["condition"], set()).add(record["turn"])
        conditions = [*self.turns, *(PAPER_ARMS if settings.has_turns else ())]
        self.spellings = {
            column: {name.casefold(): name for name in names}
            for column, names in (("model", self.manifest["models"]), ("condition", conditions))
        }
        self.source = open_source(settings)
        self.pairing = Pairing(stored_questions(run) if known else [], settings, bool(self.source.log))
        self.survey = Survey(settings, self.source.log)
        self.seen: set[_Place] = set()
        self.lines: dict[str, list[bytes]] = defaultdict(list)

    def _spelled(self, row: Row, column: str) -> str:
        """As it was first written: "Off" and "off" are one condition."""
        if not (name := row.cells.get(column, getattr(self.settings, column))):
            raise row.error(f"the {column} is empty")
        return self.spellings[column].setdefault(name.casefold(), name)

    def add(self, row: Row) -> None:
        group = _Place(self._spelled(row, "model"), "", self._spelled(row, "condition"), **draw_of(row, self.settings))
        question = self.pairing.question_of(row, group, lambda name: group._replace(question_id=name) in self.seen)
        place = group._replace(question_id=question.id)
        record = place._asdict() | outcome_of(row, self.settings)
        if place in self.seen:
            raise row.error(
                f"a second response to question {question.id!r}; map a column that tells them apart to seed"
            )
        self.seen.add(place)
        self.turns.setdefault(place.condition, set()).add(place.turn)
        self.survey.add(row, record, question)
        earlier = self.stored.get(place)
        if place not in self.stored or (earlier is None and "response" in record):  # A retry follows its failure.
            self.lines[place.model].append(as_line(record))
        elif "response" in record and earlier != _fingerprint(record):
            raise row.error(
                f"run {self.settings.run!r} has another response here; give this file its own condition or model"
            )
        if len(self.turns) > MAX_CONDITIONS or len(self.spellings["model"]) > MAX_MODELS:
            raise row.error(
                f"a run holds at most {MAX_CONDITIONS} conditions and {MAX_MODELS} models; check the columns"
            )
        if len(self.seen) > MAX_ROWS:
            raise row.error(f"the file has more than the limit of {MAX_ROWS:,} rows")

    def finish(self) -> str:
        self.survey.check()
        settings, recorded, path = self.settings, self.manifest["settings"], locate(self.settings.file)
        design, order = design_for(self.turns, settings, recorded.get("order", ()))
        recorded |= {"conditions": design.names} | ({"order": settings.order} if settings.order else {})
        self.manifest["design"] = design.as_json()
        source = {
            "file": path.name,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "columns": settings.columns,
        }
        for model in self.lines:
            self.manifest["models"].setdefault(model, manifest.model_entry(sources=[]))["sources"].append(source)
        with manifest.locked(settings.run):
            _manifest_for(settings)  # A collector may have taken the name meanwhile.
            save(settings.run, self.manifest, self.pairing.questions(), self.lines)
        added, kind = sum(map(len, self.lines.values())), f" from {self.source.log}" if self.source.log else ""
        there = len(self.seen) - added
        summary = f"Run {settings.run}: imported {added:,} responses{kind}, and {there:,} were already there."
        return "\n".join([summary, order, *self.pairing.notes(), *self.survey.notes()])


def import_responses(settings: ImportSettings) -> str:
    """Adds a file to a run, all of it or nothing. Rows that the run already has are skipped."""
    lock = paths.cache().with_name("imports") / f"{paths.check_run_name(settings.run)}.lock"
    with FileLock(lock):  # From the first read, so that another import cannot come in between.
        pending = _Import(settings)
        for row in pending.source.rows:
            pending.add(row)
        return pending.finish()
