"""One graded row per planned answer."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from caldrift import paths
from caldrift.client.chat import Json
from caldrift.collect import manifest
from caldrift.collect.plan import CHAIN
from caldrift.collect.store import CHECK, call_files, read_calls
from caldrift.errors import CaldriftError
from caldrift.questions.question import Question
from caldrift.questions.sets import stored_questions
from caldrift.studies.cabstop.protocol import agreement
from caldrift.studies.sacd.protocol import TURNS
from caldrift.validate.grades import Grader
from caldrift.validate.reading import FAILED, MISSING, OK, STATUSES, Reading

Key = tuple[str, str, str, int, int]  # model, question_id, condition, seed, turn
KEY = ["model", "question_id", "condition", "seed", "turn"]
_COLUMNS = {
    "model": "str", "question_id": "str", "category": "str", "condition": "str", "seed": "int64", "turn": "int64",
    "status": "str", "answer": "str", "confidence": "float", "correct": "Int8", "graded_by": "str",
    "answer_group": "Int64", "tempting": "Int8", "restated": "Int8", "capped": "Int8", "tokens": "Int64",
    "thinking_tokens": "Int64", "logprob": "float", "duplicates": "int64",
    "agreement": "float", "probe_tokens": "Int64", "sample_tokens": "Int64",
    "correct_published": "Int8", "confidence_published": "float",
}  # fmt: skip


@dataclass(frozen=True)
class Validated:
    trials: pd.DataFrame
    notes: list[str]


def key_of(record: Json) -> Key:
    names = (sys.intern(record[name]) for name in KEY[:3])
    return (*names, record["seed"], record["turn"])  # type: ignore[return-value]


def conditions_of(run_manifest: Json) -> list[str]:
    settings = run_manifest["settings"]
    default = TURNS if run_manifest["study"] == "sacd" else [CHAIN]
    return list(settings.get("conditions") or settings.get("budgets") or default)


def _read(run: str, run_manifest: Json, questions: dict[str, Question], notes: list[str]) -> dict[Key, Reading]:
    readings: dict[Key, Reading] = defaultdict(Reading)
    conditions = set(conditions_of(run_manifest))
    for path in call_files(run):
        for _, record, reply in read_calls(path, notes.append):
            if record["condition"] == CHECK and not record["question_id"]:
                continue
            for name, known in (
                ("model", run_manifest["models"]),
                ("question_id", questions),
                ("condition", conditions),
            ):
                if record[name] not in known:
                    raise CaldriftError(f"{paths.shown(path)} has {name} {record[name]!r}, which its run does not list")
            record["step"] = sys.intern(record["step"])
            readings[key_of(record)].add(record, reply)
    return readings


def _planned(run_manifest: Json) -> Iterator[Key]:
    study = run_manifest["study"]
    turns = [
        (c, t) for c in conditions_of(run_manifest) for t in {"cdur": [1], "cabstop": [0, 1]}.get(study) or TURNS[c]
    ]
    for model, entry in run_manifest["models"].items():
        for plan in entry.get("plans", []):
            yield from ((model, q, c, seed, t) for q in plan["questions"] for seed in plan["seeds"] for c, t in turns)


def _close_chains(readings: dict[Key, Reading], settings: Json) -> None:
    """Totals the tokens along each chain. A chain whose collection broke off ends in a missing checkpoint."""
    for key in sorted(readings):
        reading, before = readings[key], readings.get((*key[:4], key[4] - 1))
        if before is None or "reason" not in reading.steps:
            continue
        if key[4] > 1 and reading.empty and not reading.capped and "answer" not in reading.steps:
            del readings[key]  # The chain had ended exactly at the checkpoint before.
            continue
        so_far = (before.tokens or 0) if key[4] > 1 else 0
        reading.tokens = so_far + (reading.tokens or min(settings["interval"], settings["max_tokens"] - so_far))
        if reading.capped and reading.tokens < settings["max_tokens"]:
            readings.setdefault((*key[:4], key[4] + 1), Reading())


def _awaited_steps(settings: Json) -> set[str]:
    if settings.get("imported") or settings.get("protocol") == "authors":
        return {"reply"}
    return {"confidence", *(f"sample{draw}" for draw in range(1, settings.get("k", 0) + 1))}


def _rows(
    readings: dict[Key, Reading], run_manifest: Json, questions: dict[str, Question]
) -> Iterator[tuple[object, ...]]:
    """In the run's own order, whatever the order in which the replies arrived. Empties `readings` as it goes."""
    models, conditions, asked = (
        {name: rank for rank, name in enumerate(names)}
        for names in (run_manifest["models"], conditions_of(run_manifest), questions)
    )
    settings = run_manifest["settings"]
    awaited, grader = _awaited_steps(settings), Grader(trusts_flags=not settings.get("released"))
    previous: dict[Key, Reading] = {}
    for key in sorted(readings, key=lambda k: (models[k[0]], conditions[k[2]], asked[k[1]], k[3], k[4])):
        r, question = readings.pop(key), questions[key[1]]
        if run_manifest["study"] == "sacd" and key[2] == "B":
            if before := previous.get((*key[:4], key[4] - 1)):
                r.follow(before, question)
            previous = {key: r}
        status = r.status(question.answer is not None, awaited)
        if status in ("refused", FAILED, MISSING):
            r.answer = r.confidence = r.judged = None
        yield (
            *key[:2], question.category, *key[2:], status, None if question.answer_type == "open" else r.answer,
            r.confidence, *grader.grade(question, r), r.capped, r.tokens, r.thinking_tokens, r.logprob, r.duplicates,
            agreement(r.answer, r.samples), r.probe_tokens, r.sample_tokens, r.given_correct, r.given_confidence,
        )  # fmt: skip


def validate(run: str) -> Validated:
    """Parses and grades a run's raw files. It is a pure function of them."""
    run_manifest, notes = manifest.read(run), list[str]()
    questions = {question.id: question for question in stored_questions(run)}
    readings = _read(run, run_manifest, questions, notes)
    for key in _planned(run_manifest):
        readings[key]  # noqa: B018  (makes an empty reading for a trial with no call)
    if run_manifest["study"] == "cabstop":
        _close_chains(readings, run_manifest["settings"])
    trials = pd.DataFrame(_rows(readings, run_manifest, questions), columns=list(_COLUMNS)).astype(_COLUMNS)
    unused = [] if run_manifest["study"] == "cabstop" else ["agreement", "probe_tokens", "sample_tokens"]
    unused += [] if run_manifest["settings"].get("released") else ["correct_published", "confidence_published"]
    return Validated(trials.drop(columns=unused), notes)


def status_counts(trials: pd.DataFrame) -> pd.DataFrame:
    flags = {status: trials.status == status for status in STATUSES}
    flags |= {"capped": trials.capped == 1, "duplicate calls": trials.duplicates}
    counts = trials[["model", "condition"]].assign(planned=1, **flags).groupby(["model", "condition"], sort=False).sum()
    return counts.astype("int64").assign(share_ok=counts[OK] / counts.planned).reset_index()
