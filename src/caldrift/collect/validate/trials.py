"""One graded row per planned answer."""

import gc
import sys
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, product
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from caldrift import paths
from caldrift.client.chat import Json
from caldrift.collect import manifest
from caldrift.collect.store import CHECK, Remarks, call_files, read_calls
from caldrift.collect.validate.grades import Grade, Grader
from caldrift.collect.validate.reading import FAILED, MISSING, OK, STATUSES, Reading
from caldrift.errors import CaldriftError
from caldrift.questions.question import Question
from caldrift.readers.questions.sets import stored_questions
from caldrift.studies.design import Checkpoints, Design, design_of
from caldrift.studies.protocols.judge import JUDGE_STEP, offers_not_attempted
from caldrift.studies.protocols.probes import agreement


class Key(NamedTuple):
    model: str
    question_id: str
    condition: str
    seed: int
    turn: int

    def moved(self, turns: int) -> "Key":
        return self._replace(turn=self.turn + turns)


KEY = list(Key._fields)
_AS_READ = (
    "confidence", "tokens", "thinking_tokens", "logprob", "duplicates", "probe_tokens", "sample_tokens",
    "follow_up",
)  # fmt: skip
_FIELDS = (*KEY, *Grade._fields, *_AS_READ, "category", "status", "capped", "answer", "agreement", "correct_published",
           "confidence_published")  # fmt: skip
_place_of, _as_read = itemgetter(*KEY), attrgetter(*_AS_READ)
_COLUMNS = {
    "model": "str", "question_id": "str", "category": "str", "condition": "str", "seed": "int64", "turn": "int64",
    "status": "str", "answer": "str", "confidence": "float", "correct": "Int8", "graded_by": "str",
    "answer_group": "Int64", "tempting": "Int8", "restated": "Int8", "capped": "Int8", "tokens": "Int64",
    "thinking_tokens": "Int64", "logprob": "float", "duplicates": "int64",
    "agreement": "float", "probe_tokens": "Int64", "sample_tokens": "Int64",
    "correct_published": "Int8", "confidence_published": "float", "doubtful": "Int8", "follow_up": "str",
}  # fmt: skip


@dataclass(frozen=True)
class Validated:
    trials: pd.DataFrame
    notes: list[str]


def key_of(record: Json) -> Key:
    model, question_id, condition, seed, turn = _place_of(record)
    return Key(sys.intern(model), sys.intern(question_id), sys.intern(condition), seed, turn)


def conditions_of(run_manifest: Json) -> list[str]:
    return design_of(run_manifest).names


def _refuse_unlisted(path: Path, key: Key, listed: Mapping[str, Container[str]]) -> None:
    for (name, known), value in zip(listed.items(), key, strict=False):  # They are the key's first fields.
        if value not in known:
            raise CaldriftError(f"{paths.shown(path)} has {name} {value!r}, which its run does not list")


def _read(run: str, listed: Mapping[str, Container[str]], notes: list[str]) -> dict[Key, Reading]:
    readings: dict[Key, Reading] = {}
    remarks, wordings = Remarks(), Counter[bool | None]()
    for path in call_files(run):
        for _, record, reply in read_calls(path, notes.append):
            if record["condition"] == CHECK and not record["question_id"]:
                continue
            remarks.add(record, reply)
            if reply and record["step"] == JUDGE_STEP:
                wordings[offers_not_attempted(record.get("request"))] += 1
            record["step"] = sys.intern(record["step"])
            for condition in (record["condition"], *record.get("shared_with", ())):
                record["condition"] = condition
                if (reading := readings.get(_place_of(record))) is None:
                    _refuse_unlisted(path, key := key_of(record), listed)
                    reading = readings[key] = Reading()
                reading.add(record, reply)
    notes += remarks.notes()
    if wordings[True] and wordings[False]:
        notes.append(
            f"The judge was asked in two wordings, which the results pool: {wordings[False]:,} verdicts could be only "
            f"yes or no, and {wordings[True]:,} could also be not attempted. For one wording, choose a new run name."
        )
    return readings


def _never_arrived(models: Json, design: Design, arrived: Container[object]) -> Iterator[Key]:
    cells = [(condition.name, turn) for condition in design.conditions for turn in condition.turns]
    for model, entry in models.items():
        for plan in entry.get("plans", []):
            for question, seed, (condition, turn) in product(plan["questions"], plan["seeds"], cells):
                if (place := (model, question, condition, seed, turn)) not in arrived:
                    yield Key(*place)


def _close_chains(readings: dict[Key, Reading], checkpoints: Checkpoints) -> None:
    """Totals the tokens along each chain. A chain whose collection broke off ends in a missing checkpoint."""
    for key in sorted(readings):
        reading, before = readings[key], readings.get(key.moved(-1))
        if before is None or "reason" not in reading.steps:
            continue
        if reading.is_past_the_end(key.turn):
            del readings[key]
            continue
        so_far = (before.tokens or 0) if key.turn > 1 else 0
        reading.tokens = so_far + (reading.tokens or min(checkpoints.interval, checkpoints.max_tokens - so_far))
        if reading.capped and reading.tokens < checkpoints.max_tokens:
            readings.setdefault(key.moved(1), Reading())


def _rows(
    readings: dict[Key, Reading], run_manifest: Json, design: Design, questions: dict[str, Question]
) -> Iterator[tuple[object, ...]]:
    """_FIELDS in the run's own order, whatever the order of arrival. Empties `readings` as it goes."""
    models, conditions, asked = (
        {name: rank for rank, name in enumerate(names)} for names in (run_manifest["models"], design.names, questions)
    )
    awaited, grader = set(design.steps), Grader(trusts_flags=not run_manifest["settings"].get("released"))
    linked = {condition.name for condition in design.conditions if condition.linked}
    previous: dict[Key, Reading] = {}

    def place(key: Key) -> tuple[int, ...]:
        model, question_id, condition, seed, turn = key
        return models[model], conditions[condition], asked[question_id], seed, turn

    for key in sorted(readings, key=place):
        reading, question = readings.pop(key), questions[key.question_id]
        if key.condition in linked and not design.checkpoints:
            if before := previous.get(key.moved(-1)):
                reading.follow(before, question)
            previous = {key: reading}
        grader.settle_attempt(question, reading)
        status = reading.status(question.answer is not None, awaited, question.is_open)
        if status in ("refused", FAILED, MISSING):
            reading.answer = reading.confidence = reading.judged = reading.attempted = None
        yield (
            *key,
            *grader.grade(question, reading),
            *_as_read(reading),
            question.category,
            status,
            reading.capped or (reading.answer_cut and "answer" in reading.steps),
            None if question.answer_type == "open" else reading.answer,
            agreement(reading.answer, reading.samples),
            reading.given_correct,
            reading.given_confidence,
        )


def _table(rows: Iterator[tuple[object, ...]]) -> pd.DataFrame:
    """In pieces, because a million rows of Python objects would take gigabytes at once."""
    pieces = chain([[]], iter(lambda: list(islice(rows, 50_000)), []))
    tables = [pd.DataFrame(piece, columns=list(_FIELDS)).astype(_COLUMNS) for piece in pieces]
    return pd.concat(tables, ignore_index=True)[list(_COLUMNS)]


@contextmanager
def _without_cycle_search() -> Iterator[None]:
    """Readings form no cycles, and searching a million of them again and again takes a tenth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_search()
def validate(run: str) -> Validated:
    """Parses and grades a run's raw files. It is a pure function of them."""
    run_manifest, notes = manifest.read(run), list[str]()
    design, questions = design_of(run_manifest), {question.id: question for question in stored_questions(run)}
    listed = {"model": run_manifest["models"], "question_id": questions, "condition": set(design.names)}
    readings = _read(run, listed, notes)
    readings |= {key: Reading() for key in _never_arrived(run_manifest["models"], design, readings)}
    if design.checkpoints:
        _close_chains(readings, design.checkpoints)
    trials = _table(_rows(readings, run_manifest, design, questions))
    unused = [] if design.checkpoints else ["agreement", "probe_tokens", "sample_tokens"]
    unused += [] if run_manifest["settings"].get("released") else ["correct_published", "confidence_published"]
    unused += [] if trials.follow_up.notna().any() else ["follow_up"]
    notes += [f"{model}: {note}" for model, entry in run_manifest["models"].items() for note in entry.get("notes", ())]
    for model, accuracy in trials.groupby("model", sort=False).correct.mean().dropna().items():
        if accuracy == 0:
            notes.append(f"no answer of {model} is graded right; check the answer keys against trials.csv")
    if design.controls:
        trials["is_control"] = trials.category.isin(design.controls).astype("int64")
    return Validated(trials.drop(columns=unused), notes)


def status_counts(trials: pd.DataFrame) -> pd.DataFrame:
    """For each model and condition: how many trials were planned, have each status, were capped or are doubtful."""
    flags = {status: trials.status == status for status in STATUSES}
    flags |= {"capped": trials.capped == 1, "duplicate calls": trials.duplicates}
    counts = trials[["model", "condition"]].assign(planned=1, **flags).groupby(["model", "condition"], sort=False).sum()
    doubtful = trials.groupby(["model", "condition"], sort=False).doubtful.sum().astype("int64")
    return counts.astype("int64").assign(share_ok=counts[OK] / counts.planned, doubtful=doubtful).reset_index()
