"""Each row as a line of a run's raw file, and what only the whole file shows."""

import math
import re
import unicodedata
from collections import Counter
from contextlib import suppress

from caldrift.answers.words import bare_letter
from caldrift.client.chat import Json
from caldrift.collect.importing.settings import ImportSettings
from caldrift.collect.store import IMPORTED, reply_of
from caldrift.collect.validate.grades import verdict_on
from caldrift.collect.validate.reading import FAILED, OK, UNGRADED, Reading
from caldrift.errors import CaldriftError
from caldrift.questions.question import Question
from caldrift.readers.rows import NOT_ATTEMPTED, TRUTH, Row, is_absent, is_missing, notes_on_ignored
from caldrift.readers.tables import locate

_DIGITS = frozenset("0123456789")
_REFUSED = ("refusal", "content_filter", "safety")
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_length")


def _number(row: Row, column: str) -> float | None:
    if is_absent(cell := row.get(column)):
        return None
    with suppress(ValueError):
        if math.isfinite(value := float(cell.replace(",", "."))):
            return value
    raise row.error(f"{column} {cell!r} is not a finite number")


def _whole(row: Row, column: str) -> int | None:
    if is_absent(cell := row.get(column)):
        return None
    if not (digits := re.fullmatch(r"\+?(\d{1,15})(?:[.,]0{0,2})?", "".join(row.decimal(column).split()))):
        raise row.error(f"{column} {cell!r} is not a whole number")
    return int(digits[1])


def bare_confidence(row: Row) -> float | None:
    """The confidence, where it is a number with no scale of its own."""
    cell = unicodedata.normalize("NFKC", row.get("confidence"))
    is_bare = re.fullmatch(r"[+-]?(?:\d+(?:[.,]\d+)?|[.,]\d+)(?:[eE][+-]?\d+)?", cell)
    return float(cell.replace(",", ".")) if is_bare else None


def _confidence(row: Row, scale: float | None) -> str | None:
    """As the parser will read it. Words are kept, and count as no confidence; a scale is never guessed."""
    cell, bare = row.get("confidence"), bare_confidence(row)
    if bare is None:
        return None if is_absent(cell) else cell
    if not 0 <= (value := bare / (scale or 1)) <= 1:
        advice = "" if scale or value < 0 else "; for percentages, add confidence_scale=100"
        raise row.error(f"confidence {cell!r} is outside 0 to {scale or 1:g}{advice}")
    return f"{value:.12f}".rstrip("0").rstrip(".")


def _flag(row: Row) -> bool | None:
    flag = "no" if _declined(row) else row.get("correct").lower()
    if flag not in TRUTH and not is_absent(flag):
        raise row.error(f"correct {row.get('correct')!r} must be true or false, 1 or 0, or {NOT_ATTEMPTED}")
    return TRUTH.get(flag)


def _declined(row: Row) -> bool:
    return " ".join(row.get("correct").lower().replace("_", " ").split()) == NOT_ATTEMPTED


def draw_of(row: Row, settings: ImportSettings) -> Json:
    """The row's seed and turn."""
    seed, turn = _whole(row, "seed"), _whole(row, "turn")
    if turn not in (None, 1) and not settings.has_turns:
        raise row.error(f"this row is turn {turn}; for conversations, add study=sacd")
    if turn == 0:
        raise row.error("turns are numbered from 1, which is the first reply")
    return {"seed": 1 if seed is None else seed, "turn": turn or 1}


def outcome_of(row: Row, settings: ImportSettings) -> Json:
    """The rest of the line, after the fields that say which trial it is."""
    if failure := row.get("failed"):
        return {"step": "reply", "wire": IMPORTED, "error": failure}
    response = {
        "text": row.get("response") or None,
        "answer": row.decimal("answer") or None,
        "confidence": _confidence(row, settings.confidence_scale),
        "correct": _flag(row),
        "tokens": _whole(row, "tokens"),
        "logprob": _number(row, "logprob"),
        "truncated": row.get("finish_reason").lower() in _CUT_OFF or None,
        "refused": row.get("finish_reason").lower() in _REFUSED or None,
        "attempted": False if _declined(row) else None,
        "follow_up": None if is_missing(row.get("follow_up")) else row.get("follow_up"),
    }
    return {"step": "reply", "wire": IMPORTED, "response": {k: v for k, v in response.items() if v is not None}}


class Survey:
    """Finds that a file lacks something, or that a setting had no effect."""

    def __init__(self, settings: ImportSettings, log: str | None) -> None:
        self._statuses = Counter[str]()  # Up to the first usable row.
        self._notes = Counter[str]()
        self._settings, self._log, self._name = settings, log, locate(settings.file).name
        self._columns = {"gold"} if settings.questions else set()
        self._ignored: dict[tuple[str, ...], None] = {}
        self._counts = Counter[str]()
        self._highest = -1.0  # Of the bare confidences.

    def add(self, row: Row, record: Json, question: Question) -> None:
        self._columns |= row.cells.keys()
        self._ignored[row.ignored] = None
        self._counts["failed" if "error" in record else "replies"] += 1
        if note := row.get("note"):
            self._notes[note] += 1
        if "error" in record:
            self._statuses[FAILED] += 1
            return
        self._counts["graded"] += question.answer is not None or "correct" in record["response"]
        if self._settings.confidence_scale and (bare := bare_confidence(row)) is not None:
            self._highest = max(self._highest, bare)
        graded_twice = question.answer is not None and "correct" in record["response"]
        may_be_index = question.answer in _DIGITS and not question.options
        if graded_twice or may_be_index or not self._is_usable():
            reading = Reading()
            reading.add(record, reply_of(record))
            self._counts["confident"] += reading.confidence is not None
            self._statuses[reading.status(question.answer is not None, set(), question.is_open)] += 1
            self._counts["letters"] += may_be_index and bool(bare_letter(reading.answer or ""))
            if graded_twice and reading.answer is not None:
                self._counts["graded twice"] += 1
                self._counts["differ"] += verdict_on(reading.answer, question).correct != reading.given_correct

    def _is_usable(self) -> bool:
        """A conversation's confidence can be followed without any grade."""
        return bool(self._statuses[OK] or (self._settings.has_turns and self._statuses[UNGRADED]))

    def check(self, adds_to_a_run: bool) -> None:
        name, replies = self._name, self._counts["replies"]
        if not self._counts:
            raise CaldriftError(f"{name} has a header but no rows")
        if self._log and self._statuses.keys() - {FAILED, "refused"} and not self._counts["confident"]:
            raise CaldriftError(
                f"{name} is {self._log}, but it states no confidence in any reply, so there is no "
                "calibration to measure; ask for one in the prompt, or name its field as in columns=confidence=PATH"
            )
        if self._log and not self._settings.has_turns and not self._columns & {"gold", "correct"}:
            raise CaldriftError(
                f"{name} is {self._log}, which has no keys; add questions=FILE, joined by id, or columns=gold=FIELD"
            )
        if "answer" in self._columns and not self._columns & {"gold", "correct", "response", "confidence"}:
            raise CaldriftError(
                f"{name} has no column gold or correct, and none for a reply or a confidence. If it holds questions, "
                "ask them with `make run QUESTIONS=FILE`; otherwise name its columns, as in columns=gold=HEADER"
            )
        needs = [("response", "confidence")]
        if not self._settings.has_turns:
            needs = [("gold", "correct"), *needs]
        if missing := next((names for names in needs if not self._columns & set(names)), None):
            others = ", ".join(dict.fromkeys(header for headers in self._ignored for header in headers))
            advice = f"name it, as in columns={missing[0]}=HEADER" + (f"; it also has {others:.300}" if others else "")
            raise CaldriftError(f"{name} has no column {' or '.join(missing)}; {advice}")
        if "gold" in self._columns and not self._columns & {"response", "answer"}:
            raise CaldriftError(f"{name} has gold answers but no column answer or response to grade")
        if self._counts["letters"] > self._counts["graded"] / 2:
            raise CaldriftError(
                f"{name} has letters as answers but numbers as keys; add a column options, name it as in "
                "columns=options=HEADER, or give letters as keys"
            )
        # Failures, refusals and abstentions are results, but only beside others.
        if not self._is_usable() and (not adds_to_a_run or self._statuses.keys() - {FAILED, "refused", NOT_ATTEMPTED}):
            counted = ", ".join(f"{count:,} {status}" for status, count in self._statuses.most_common())
            advice = "check its columns" if replies else "import the file of replies first, and then this one"
            raise CaldriftError(f"{name} has no usable response ({counted}), so nothing was saved; {advice}")

    def notes(self) -> list[str]:
        counts, scale = self._counts, self._settings.confidence_scale
        notes = notes_on_ignored(header for headers in self._ignored for header in headers)
        for name in sorted({"model", "condition"} & self._settings.model_fields_set & self._columns):
            notes.append(f"{name.upper()}= had no effect, because the file has a column {name}.")
        if counts["failed"]:
            notes.append(f"{counts['failed']:,} calls had failed. They are left out, and are not counted as wrong.")
        if self._settings.has_turns and counts["replies"] and not counts["graded"]:
            notes.append(
                "The file has no keys and no grades, so it gives confidence but no accuracy or ECE. If it has keys, "
                "import it under a new run name with COLUMNS=gold=HEADER."
            )
        if counts["graded twice"]:
            notes.append(
                f"Our grader is used. It differs from the file's own grade on {counts['differ']:,} of "
                f"{counts['graded twice']:,} answers."
            )
        notes += [f"{count:,} {note}" for note, count in self._notes.items()]
        if scale and self._highest < 0:
            notes.append("CONFIDENCE_SCALE had no effect: it applies to bare numbers in a column confidence.")
        elif scale and scale > 1 >= self._highest:
            notes.append(
                f"Warning: every confidence lies within 0 to 1, but CONFIDENCE_SCALE divided it by {scale:g}. "
                "If they were probabilities already, import the file under a new run name, without the scale."
            )
        return notes
