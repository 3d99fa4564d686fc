"""One graded row per planned answer."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import pandas as pd

from caldrift import paths
from caldrift.answers.grading import grade, grade_any, same_answer
from caldrift.answers.parsing import only_comments
from caldrift.client.chat import Json
from caldrift.collect import manifest
from caldrift.collect.plan import CHAIN
from caldrift.collect.store import CHECK, call_files, read_calls
from caldrift.errors import CaldriftError
from caldrift.protocols.cabstop import agreement
from caldrift.protocols.sacd import TURNS
from caldrift.questions.question import Question
from caldrift.questions.sets import stored_questions
from caldrift.validate.reading import MISSING, OK, STATUSES, Reading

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
_MOST_GROUPS = 50  # Per question. Past this, only identical wrong answers are grouped.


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


class _Grader:
    """Grades answers, and numbers each question's distinct answers by the grader's equivalence: 0 is right."""

    def __init__(self) -> None:
        self._wrong: dict[str, list[str]] = defaultdict(list)
        self.assess = cache(self._assess)

    def _assess(self, question: Question, answer: str) -> tuple[bool, int, bool | None]:
        tempted = None if question.tempting is None else grade(answer, question.tempting)
        if grade_any(answer, question.accepted):
            return True, 0, tempted
        seen = self._wrong[question.id]
        group = next((n for n, other in enumerate(seen[:_MOST_GROUPS]) if same_answer(answer, other)), len(seen))
        if group == len(seen):
            seen.append(answer)
        return False, group + 1, tempted


def _carry_answer(reading: Reading, before: Reading | None, question: Question) -> bool:
    """A follow-up that only comments on the earlier answer leaves that answer standing. Returns whether it did."""
    if before is None or before.answer is None or "reply" not in reading.steps or reading.confidence is None:
        return False
    if reading.answer is None or (only_comments(reading.answer) and not grade_any(reading.answer, question.accepted)):
        reading.answer = before.answer
        return True
    return False


def _rows(
    readings: dict[Key, Reading], run_manifest: Json, questions: dict[str, Question]
) -> Iterator[tuple[object, ...]]:
    ranks = [
        {name: n for n, name in enumerate(names)}
        for names in (run_manifest["models"], questions, conditions_of(run_manifest))
    ]
    settings, grader, before = run_manifest["settings"], _Grader(), None
    awaits_confidence = not settings.get("imported") and run_manifest["study"] == "cdur"
    for key in sorted(readings, key=lambda k: (ranks[0][k[0]], ranks[2][k[2]], ranks[1][k[1]], k[3], k[4])):
        r, question = readings.pop(key), questions[key[1]]
        is_follow_up = (
            run_manifest["study"] == "sacd" and key[2] == "B" and before and before[0] == (*key[:4], key[4] - 1)
        )
        carried = question.answer is not None and _carry_answer(
            r, before[1] if before and is_follow_up else None, question
        )
        before = key, r
        if awaits_confidence and "confidence" not in r.steps:
            r.confidence = None  # CDUR's confidence is the follow-up's, even if the reply volunteered one.
        status = r.status(needs_answer=question.answer is not None)
        unfinished = status == "no confidence" and awaits_confidence and "confidence" not in r.steps
        if unfinished or (status == OK and len(r.samples) < settings.get("k", 0)):
            status = "call failed" if r.failed else MISSING
        correct = group = tempted = graded_by = None
        if question.answer is not None and r.answer is not None and not r.refused:
            (correct, group, tempted), graded_by = grader.assess(question, r.answer), "rules"
        elif question.answer is None and r.given_correct is not None and not settings.get("released"):
            correct, graded_by = r.given_correct, "the imported file"
        if r.judged is not None and (r.answer is not None or question.answer is None):
            correct, graded_by = r.judged, "model-labelled"
        yield (
            *key[:2], question.category, *key[2:], status, None if question.answer_type == "open" else r.answer,
            r.confidence, correct, graded_by, group, tempted, None if correct is None else not carried, r.capped,
            r.tokens, r.thinking_tokens, r.logprob, r.duplicates, agreement(r.answer, r.samples), r.probe_tokens,
            r.sample_tokens, r.given_correct, r.given_confidence,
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
