"""Which question a row answers. That is what pairs it with rows of other conditions and other files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from caldrift.answers.text import regular
from caldrift.answers.words import LETTERS, bare_letter
from caldrift.questions.question import Question
from caldrift.readers.logs.settings import ImportSettings
from caldrift.readers.questions.files import category_of, id_of, read_question_file
from caldrift.readers.questions.keys import answer_type_of, are_integers, keys_of, notes_on_keys
from caldrift.readers.tables import Row, is_missing, locate

_NO_CATEGORY = category_of("")


def _spaced(text: str) -> str:
    """With no-break spaces, line ends and the like as plain spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())


def _key(question: Question) -> str:
    if is_missing(question.answer or ""):
        return ""
    return re.sub(r"^0+(?=\d+$)", "", regular(question.answer or "").casefold())


def _stated(row: Row, name: str) -> Question:
    keys = [key for key in keys_of(row, "gold") if not is_missing(key)]
    gold = keys[0] if keys else None
    question = Question(
        name, row.get("question"), category_of(row.get("category")), answer_type_of(gold or ""), gold, keys[1:]
    )
    options = row.listed("options")[: len(LETTERS)] if gold and bare_letter(gold) else ()
    return (
        replace(question, answer_type="choice", choices=tuple(LETTERS[: len(options)]), options=options)
        if options
        else question
    )


class Pairing:
    def __init__(self, stored: Sequence[Question], settings: ImportSettings, from_log: bool) -> None:
        self._known = {question.id: question for question in stored}
        self._by_text = {_spaced(question.text): question.id for question in reversed(stored)}
        self._stored, self._file = set(self._known), settings.questions
        self._compares_text = not from_log  # A log's prompt may differ between conditions.
        self._positions = Counter[object]()
        self._split: set[str] = set()
        self._used: set[str] = set()
        self._listed: dict[str, Question] = {}
        if self._file:
            listed = read_question_file(locate(self._file), ("custom_id", "id", "question_id", "unique_id"))
            self._listed = {question.id: question for question in listed.questions}

    def _name(self, row: Row, is_taken: Callable[[str], bool]) -> str:
        text = row.get("question")
        if (exact := id_of(text)) in self._known:
            return exact
        alike = self._by_text.setdefault(_spaced(text), exact)
        return exact if is_taken(alike) else alike

    def question_of(self, row: Row, group: object, is_taken: Callable[[str], bool]) -> Question:
        """`group` is the row's model, condition, seed and turn, and `is_taken` says if it has answered an id."""
        if self._file:
            if not (question := self._listed.get(row.get("question_id"))):
                ids = f"its ids are like {next(iter(self._listed))!r}"
                raise row.error(
                    f"{locate(self._file).name} has no question with the id {row.get('question_id')!r}; {ids}"
                )
        elif row.get("question_id") or row.get("question"):
            question = _stated(row, row.get("question_id") or self._name(row, is_taken))
            first = self._known.get(question.id, question)
            if first.category != question.category and (
                is_taken(first.id) or _NO_CATEGORY not in (first.category, question.category)
            ):
                self._split.add(first.id)
                question = replace(question, id=f"{first.id} ({question.category})")
        else:
            self._positions[group] += 1
            question = _stated(row, f"row-{self._positions[group]}")
        known = self._known.setdefault(question.id, question)
        if known != question and self._differ(known, question):
            raise row.error(
                f"question {question.id!r} was seen with another text, category or gold answer; map question_id"
            )
        self._used.add(known.id)
        return known

    def _differ(self, known: Question, new: Question) -> bool:
        """What one of them leaves out is no difference."""
        texts = {_spaced(known.text), _spaced(new.text)} - {""} if self._compares_text else set()
        return len(texts) > 1 or len({known.category, new.category} - {_NO_CATEGORY}) > 1 or _key(known) != _key(new)

    def questions(self) -> list[Question]:
        new = [question for question in self._known.values() if question.id not in self._stored]
        if not self._file and are_integers(question.answer for question in new):
            self._known |= {q.id: replace(q, answer=str(int(q.answer)), answer_type="integer") for q in new if q.answer}
        return list(self._known.values())

    def notes(self) -> list[str]:
        notes = notes_on_keys(self._known[name].answer for name in self._known if name in self._used)
        if self._positions:
            notes.append("With no question or question_id column, rows are paired by position.")
        if self._split:
            notes.append(f"{len(self._split):,} questions or ids are in several categories, and count once in each.")
        if unanswered := len(self._listed.keys() - self._used):
            notes.append(f"{unanswered:,} questions of the question file have no response here.")
        if self._stored and not self._stored & self._used:
            notes.append(
                "Warning: this file shares no question with the run, so nothing in it pairs with earlier rows."
            )
        return notes
