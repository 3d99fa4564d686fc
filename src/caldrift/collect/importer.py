"""Turns responses that were collected elsewhere into a run that the same notebooks analyse."""

import hashlib
import math
import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator

from caldrift import paths
from caldrift.client.chat import Json
from caldrift.collect import manifest
from caldrift.collect.settings import reject_unknown, structured
from caldrift.collect.store import IMPORTED, as_line, call_files, read_calls, stem
from caldrift.errors import CaldriftError
from caldrift.protocols.sacd import TURNS
from caldrift.questions.files import answer_type_of, category_of, id_of
from caldrift.questions.question import Question
from caldrift.questions.sets import stored_questions
from caldrift.user_tables import Row, locate, read_rows

MAX_ROWS, MAX_CONDITIONS, MAX_MODELS = 3_000_000, 24, 48
FIELDS = (
    "question_id", "question", "category", "gold", "correct", "response", "answer", "confidence",
    "model", "condition", "seed", "turn", "tokens", "logprob",
)  # fmt: skip
_TRUTH = {"1": True, "true": True, "yes": True, "1.0": True, "0": False, "false": False, "no": False, "0.0": False}
_ABSENT = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")  # In a column of numbers. As an answer, None is text.


class ImportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    file: str
    run: str
    study: Literal["cdur", "sacd"] = "cdur"
    columns: dict[str, str] = {}
    model: str = "imported"
    condition: str = "all"
    confidence_scale: float | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _columns(cls, value: Any) -> Any:
        if isinstance(value, str) and not value.lstrip().startswith("{"):
            pairs = [pair.partition("=") for pair in re.split(r"[,\s]\s*(?=\w+=)", value.strip())]
            value = {ours: theirs.strip() for ours, _, theirs in pairs}
        value = structured(value)
        reject_unknown(value, FIELDS)
        return value


def _number(row: Row, column: str, whole: bool = False) -> float | None:
    if row.get(column).lower() in _ABSENT:
        return None
    try:
        value = float(row.decimal(column) if whole else row.get(column).replace(",", "."))
    except ValueError as fault:
        raise (
            fault if isinstance(fault, CaldriftError) else row.error(f"{column} {row.get(column)!r} is not a number")
        ) from None
    if not math.isfinite(value) or (whole and not (value.is_integer() and 0 <= value < 2**53)):
        raise row.error(f"{column} {row.get(column)!r} is not a {'whole' if whole else 'finite'} number")
    return int(value) if whole else value


def _confidence(row: Row, scale: float | None) -> str | None:
    """As the parser will read it. Words are kept, and count as no confidence; a scale is never guessed."""
    cell = row.get("confidence")
    if not re.fullmatch(r"[+-]?\d*[.,]?\d+(?:[eE][+-]?\d+)?", cell):
        return None if cell.lower() in _ABSENT else cell
    value = float(cell.replace(",", ".")) / (scale or 1)
    if not 0 <= value <= 1:
        advice = "" if scale or value < 0 else "; for percentages, add confidence_scale=100"
        raise row.error(f"confidence {cell!r} is outside 0 to {scale or 1:g}{advice}")
    return f"{value:.12f}".rstrip("0").rstrip(".")


def _question(row: Row, position: int) -> Question:
    text, gold = row.get("question"), row.decimal("gold") or None
    name = row.get("question_id") or (id_of(text) if text else f"row-{position}")
    return Question(name, text, category_of(row.get("category")), answer_type_of(gold) if gold else "text", gold)


def _record(row: Row, question: Question, settings: ImportSettings) -> Json:
    flag = row.get("correct").lower()
    if flag not in _TRUTH and flag not in _ABSENT:
        raise row.error(f"correct {row.get('correct')!r} must be true or false, or 1 or 0")
    for name in ("model", "condition"):
        if name in row.cells and not row.get(name):
            raise row.error(f"the {name} is empty")
    condition, seed, turn = (
        row.get("condition") or settings.condition,
        _number(row, "seed", True),
        _number(row, "turn", True),
    )
    turn = 1 if turn is None else turn
    if settings.study == "sacd":
        condition = condition.upper()
        if turn not in TURNS.get(condition, ()):
            raise row.error(
                f"study=sacd takes conditions A, B and C with turns 1 to 5, not {condition!r} at turn {turn}"
            )
    elif turn != 1:
        raise row.error(f"this row is turn {turn}; for conversations, add study=sacd")
    response = {
        "text": row.get("response") or None,
        "answer": row.decimal("answer") or None,
        "confidence": _confidence(row, settings.confidence_scale),
        "correct": _TRUTH.get(flag),
        "tokens": _number(row, "tokens", whole=True),
        "logprob": _number(row, "logprob"),
    }
    place = {"model": row.get("model") or settings.model, "question_id": question.id, "condition": condition}
    place |= {"seed": 1 if seed is None else seed, "turn": turn, "step": "reply", "wire": IMPORTED}  # type: ignore[dict-item]
    return place | {"response": {name: value for name, value in response.items() if value is not None}}


def _rows(settings: ImportSettings) -> Iterator[Row]:
    path = locate(settings.file)
    taken = {header.casefold() for header in settings.columns.values()}
    columns = {name: (name,) for name in FIELDS if name not in taken} | {k: (v,) for k, v in settings.columns.items()}
    seen: set[str] = set()
    for count, row in enumerate(read_rows(path, columns, list(settings.columns)), 1):
        if count > MAX_ROWS:
            raise CaldriftError(f"{path.name} has more than the limit of {MAX_ROWS:,} rows")
        seen |= row.cells.keys()
        yield row
    if not seen:
        raise CaldriftError(f"{path.name} has a header but no rows")
    needs = [("gold", "correct"), ("response", "confidence"), ("response", "answer", "correct")]
    if missing := next((names for names in needs if not seen & set(names)), None):
        raise CaldriftError(
            f"{path.name} has no column {' or '.join(missing)}; name it, as in columns={missing[0]}=HEADER"
        )
    if "gold" in seen and not seen & {"response", "answer"}:
        raise CaldriftError(f"{path.name} has gold answers but no column answer or response to grade")


def _place(record: Json) -> tuple[object, ...]:
    return tuple(record[name] for name in ("model", "question_id", "condition", "seed", "turn"))


def import_responses(settings: ImportSettings) -> str:
    """Adds a file to a run, all of it or nothing. Rows that the run already has are skipped."""
    run = paths.check_run_name(settings.run)
    known = manifest.exists(run)
    run_manifest = manifest.read(run) if known else manifest.new(settings.study, {"imported": True, "conditions": []})
    if run == paths.AUTHORS_RUN or not run_manifest["settings"].get("imported"):
        raise CaldriftError(f"run {run!r} does not take imports; choose a new run name")
    manifest.refuse_changes(run, run_manifest, {"study": settings.study})
    questions = {question.id: question for question in (stored_questions(run) if known else [])}
    stored = {
        _place(r): hash(as_line(r)) for path in (call_files(run) if known else []) for _, r, _ in read_calls(path)
    }
    conditions, seen, positions = dict.fromkeys(run_manifest["settings"]["conditions"]), set(), dict[object, int]()
    lines: dict[str, list[bytes]] = {}
    spellings = {("condition", name.casefold()): name for name in conditions}
    spellings |= {("model", name.casefold()): name for name in run_manifest["models"]}
    for row in _rows(settings):
        for name in row.cells.keys() & {"model", "condition"}:  # "Off" and "off" are one condition.
            row.cells[name] = spellings.setdefault((name, row.cells[name].casefold()), row.cells[name])
        group = tuple(map(row.get, ("model", "condition", "seed", "turn")))
        positions[group] = positions.get(group, 0) + 1
        question = _question(row, positions[group])
        if questions.setdefault(question.id, question) != question:
            raise row.error(
                f"question {question.id!r} was seen with another text, category or gold answer; map question_id"
            )
        record = _record(row, question, settings)
        place, line = _place(record), as_line(record)
        if place in seen:
            raise row.error(
                f"a second response to question {question.id!r}; map a column that tells them apart to seed"
            )
        seen.add(place)
        conditions[record["condition"]] = None
        if place not in stored:
            lines.setdefault(record["model"], []).append(line)
        elif stored[place] != hash(line):
            raise row.error(f"run {run!r} has another response here; give this file its own condition or model")
        if len(conditions) > MAX_CONDITIONS or len(lines) > MAX_MODELS:
            raise row.error(
                f"a run holds at most {MAX_CONDITIONS} conditions and {MAX_MODELS} models; check the columns"
            )

    run_manifest["settings"]["conditions"] = sorted(conditions) if settings.study == "sacd" else list(conditions)
    path = locate(settings.file)
    source = {"file": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "columns": settings.columns}
    for model in lines:
        run_manifest["models"].setdefault(model, manifest.model_entry(sources=[]))["sources"].append(source)
    with manifest.locked(run):
        manifest.write(run, run_manifest, list(questions.values()))
        for model, added in lines.items():
            file = paths.raw(run) / f"{stem(model)}.jsonl"
            paths.write_atomically(file, (file.read_bytes() if file.exists() else b"") + b"".join(added))
    added_rows = sum(map(len, lines.values()))
    by_position = (
        " With no question or question_id column, rows are paired by position." if "row-1" in questions else ""
    )
    return (
        f"Run {run}: imported {added_rows:,} responses, and {len(seen) - added_rows:,} were already there.{by_position}"
    )
