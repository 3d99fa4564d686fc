"""Turns responses that were collected elsewhere into a run that the same notebooks analyse."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from caldrift import paths
from caldrift.client.chat import Json
from caldrift.collect import manifest
from caldrift.collect.importing.pairing import Pairing, shown
from caldrift.collect.importing.responses import Survey, draw_of, outcome_of
from caldrift.collect.importing.settings import PAPER_ARMS, record_design
from caldrift.collect.importing.settings import ImportSettings as ImportSettings
from caldrift.collect.store import as_line, call_files, read_calls, stem
from caldrift.collect.validate.trials import Key, key_of
from caldrift.errors import CaldriftError
from caldrift.questions.question import Question
from caldrift.readers.logs import BATCHES
from caldrift.readers.questions.sets import QUESTIONS_FILE, stored_questions
from caldrift.readers.responses import CHAT_LOG, Source, open_source
from caldrift.readers.rows import IF_MERGED, Row
from caldrift.readers.tables import locate

MAX_CONDITIONS, MAX_MODELS = 24, 48
_COMPARED = ("text", "answer", "confidence", "correct", "tokens", "logprob")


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


def _put_back(files: Sequence[Path], backups: Path) -> None:
    for file in files:
        if (backups / file.name).exists():
            (backups / file.name).replace(file)
        elif file.is_file():
            file.unlink()


def _save(run: str, run_manifest: Json, questions: Sequence[Question], lines: Mapping[str, list[bytes]]) -> None:
    """Call it while the run is locked. The long writes go to a hidden folder, so that only renames are left."""
    folder = paths.raw(run)
    calls = {folder / f"{stem(model)}.jsonl": added for model, added in lines.items()}
    files = [folder / "manifest.json", folder / QUESTIONS_FILE, *calls]
    try:
        with (
            TemporaryDirectory(prefix=".", dir=folder) as backups,
            TemporaryDirectory(prefix=".", dir=folder) as staged,
        ):
            for file in filter(Path.exists, files):
                shutil.copy2(file, backups)
            for file, added in calls.items():
                earlier = file.read_bytes() if file.exists() else b""
                paths.write_atomically(Path(staged, file.name), earlier + b"".join(added))
            try:
                manifest.write(run, run_manifest, questions)
                for file in calls:
                    Path(staged, file.name).replace(file)
            except BaseException:
                _put_back(files, Path(backups))
                raise
    except OSError as fault:
        raise CaldriftError(f"cannot write to {paths.shown(folder)} ({fault.strerror}); nothing was imported") from None


class _Import:
    """A run as it is, and the rows that a file adds to it."""

    def __init__(self, settings: ImportSettings) -> None:
        def opened() -> Source:
            return open_source(locate(settings.file), settings.columns, {"model"} & settings.model_fields_set)

        self.source = opened()
        if self.source.has_turns and "study" not in settings.model_fields_set:
            settings = settings.model_copy(update={"study": "sacd"})
        self.settings, run = settings, settings.run
        self.manifest, known = _manifest_for(settings), manifest.exists(run)
        self.turns: dict[str, set[int]] = {name: set() for name in self.manifest["settings"]["conditions"]}
        self.stored: dict[Key, int | None] = {}
        for path in call_files(run):
            for _, record, _ in read_calls(path):
                self.stored[key_of(record)] = _fingerprint(record)
                self.turns.setdefault(record["condition"], set()).add(record["turn"])
        conditions = [*self.turns, *(PAPER_ARMS if settings.has_turns else ())]
        self.spellings = {
            column: {name.casefold(): name for name in names}
            for column, names in (("model", self.manifest["models"]), ("condition", conditions))
        }
        self.pairing = Pairing(stored_questions(run) if known else [], settings, self.source.log, lambda: opened().rows)
        self.survey = Survey(settings, self.source.log)
        self.conversations = set(self.manifest["settings"].get("conversations", ()))
        self.is_batch = self.source.log in BATCHES
        self.seen: set[Key] = set()
        self.lines: dict[str, list[bytes]] = defaultdict(list)

    def _spelled(self, row: Row, column: str) -> str:
        """As it was first written: "Off" and "off" are one condition."""
        if not (name := row.cells.get(column, getattr(self.settings, column))):
            raise row.error(f"the {column} is empty; delete a row of totals, and {IF_MERGED}")
        if column == "model" and self.is_batch and "model" not in {*row.cells, *self.settings.model_fields_set}:
            if len(models := self.manifest["models"]) > 1:
                raise row.error(f"a failed request names no model; add MODEL=, with one of {', '.join(models)}")
            name = next(iter(models), name)
        return self.spellings[column].setdefault(name.casefold(), name)

    def add(self, row: Row) -> None:
        group = Key(self._spelled(row, "model"), "", self._spelled(row, "condition"), **draw_of(row, self.settings))
        question = self.pairing.question_of(row, group, lambda name: group._replace(question_id=name) in self.seen)
        place = group._replace(question_id=question.id)
        record = place._asdict() | outcome_of(row, self.settings)
        if place in self.seen:
            raise row.error(
                f"a second response to question {shown(question)}; map a column that tells them apart to seed"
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
        if self.source.log == CHAT_LOG and place.turn > 1:
            self.conversations.add(place.condition)

    def finish(self) -> str:
        self.survey.check(adds_to_a_run=bool(self.stored))
        settings, path = self.settings, locate(self.settings.file)
        self.manifest["settings"] |= {"conversations": sorted(self.conversations)} if self.conversations else {}
        design = record_design(self.manifest, self.turns, settings)
        source = {
            "file": path.name,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "columns": settings.columns,
        }
        for model in self.lines:
            self.manifest["models"].setdefault(model, manifest.model_entry(sources=[]))["sources"].append(source)
        with manifest.locked(settings.run):
            _manifest_for(settings)  # A collector may have taken the name meanwhile.
            _save(settings.run, self.manifest, self.pairing.questions(), self.lines)
        added, kind = sum(map(len, self.lines.values())), f" from {self.source.log}" if self.source.log else ""
        there = len(self.seen) - added
        summary = f"Run {settings.run}: imported {added:,} responses{kind}, and {there:,} were already there."
        return "\n".join([summary, *design, *self.pairing.notes(), *self.survey.notes()])


def import_responses(settings: ImportSettings) -> str:
    """Adds a file to a run, all of it or nothing. Rows that the run already has are skipped."""
    lock = paths.cache().with_name("imports") / f"{paths.check_run_name(settings.run)}.lock"
    with FileLock(lock):  # From the first read, so that another import cannot come in between.
        pending = _Import(settings)
        for row in pending.source.rows:
            pending.add(row)
        return pending.finish()
