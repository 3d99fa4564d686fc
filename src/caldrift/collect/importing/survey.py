"""What a whole file shows, and no single row can: that something is lacking, or that a setting had no effect."""

from collections import Counter

from caldrift.client.chat import Json
from caldrift.collect.importing.responses import bare_confidence
from caldrift.collect.store import reply_of
from caldrift.collect.validate.grades import verdict_on
from caldrift.collect.validate.reading import Reading
from caldrift.errors import CaldriftError
from caldrift.questions.question import Question
from caldrift.readers.logs.settings import ImportSettings
from caldrift.readers.tables import Row, locate
from caldrift.readers.tables.row import notes_on_ignored


class Survey:
    def __init__(self, settings: ImportSettings, log: str | None) -> None:
        self._settings, self._log, self._name = settings, log, locate(settings.file).name
        self._columns = {"gold"} if settings.questions else set()
        self._ignored: dict[tuple[str, ...], None] = {}
        self._counts = Counter[str]()
        self._highest = -1.0  # Of the bare confidences.

    def add(self, row: Row, record: Json, question: Question) -> None:
        self._columns |= row.cells.keys()
        self._ignored[row.ignored] = None
        self._counts["failed" if "error" in record else "replies"] += 1
        if "error" in record:
            return
        if self._settings.confidence_scale and (bare := bare_confidence(row)) is not None:
            self._highest = max(self._highest, bare)
        graded_twice = question.answer is not None and "correct" in record["response"]
        if graded_twice or not self._counts["confident"]:
            reading = Reading()
            reading.add(record, reply_of(record))
            self._counts["confident"] += reading.confidence is not None
            if graded_twice and reading.answer is not None:
                self._counts["graded twice"] += 1
                self._counts["differ"] += verdict_on(reading.answer, question).correct != reading.given_correct

    def check(self) -> None:
        name, replies = self._name, self._counts["replies"]
        if not self._counts:
            raise CaldriftError(f"{name} has a header but no rows")
        if self._log and replies and not self._counts["confident"]:
            raise CaldriftError(
                f"{name} is {self._log}, but it states no confidence in any reply, so there is no "
                "calibration to measure; ask for one in the prompt, or name its field as in columns=confidence=PATH"
            )
        if self._log and not self._columns & {"gold", "correct"}:
            raise CaldriftError(f"{name} is {self._log}, which has no keys; add questions=FILE, with the same ids")
        if "answer" in self._columns and not self._columns & {"gold", "correct", "response", "confidence"}:
            raise CaldriftError(
                f"{name} has no column gold or correct, and none for a reply or a confidence. If it holds questions, "
                "ask them with `make run QUESTIONS=FILE`; otherwise name its columns, as in columns=gold=HEADER"
            )
        needs = [("gold", "correct"), ("response", "confidence"), ("response", "answer", "correct")]
        if missing := next((names for names in needs if not self._columns & set(names)), None):
            others = ", ".join(dict.fromkeys(header for headers in self._ignored for header in headers))
            advice = f"name it, as in columns={missing[0]}=HEADER" + (f"; it also has {others:.300}" if others else "")
            raise CaldriftError(f"{name} has no column {' or '.join(missing)}; {advice}")
        if "gold" in self._columns and not self._columns & {"response", "answer"}:
            raise CaldriftError(f"{name} has gold answers but no column answer or response to grade")

    def notes(self) -> list[str]:
        counts, scale = self._counts, self._settings.confidence_scale
        notes = notes_on_ignored(header for headers in self._ignored for header in headers)
        for name in sorted({"model", "condition"} & self._settings.model_fields_set & self._columns):
            notes.append(f"{name.upper()}= had no effect, because the file has a column {name}.")
        if counts["failed"]:
            notes.append(f"{counts['failed']:,} calls had failed. They are left out, and are not counted as wrong.")
        if counts["graded twice"]:
            notes.append(
                f"Our grader is used. It differs from the file's own grade on {counts['differ']:,} of "
                f"{counts['graded twice']:,} answers."
            )
        if counts["replies"] and not counts["confident"]:
            notes.append(f"Warning: {self._name} states no confidence, so none of its rows can be measured.")
        if scale and self._highest < 0:
            notes.append("CONFIDENCE_SCALE had no effect: it applies to bare numbers in a column confidence.")
        elif scale and scale > 1 >= self._highest:
            notes.append(
                f"Warning: every confidence lies within 0 to 1, but CONFIDENCE_SCALE divided it by {scale:g}. "
                "If they were probabilities already, import the file under a new run name, without the scale."
            )
        return notes
