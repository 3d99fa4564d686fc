"""Questions from a CSV, TSV or JSONL file."""

import hashlib
import re
from pathlib import Path
from typing import Any, get_args

from caldrift.errors import CaldriftError
from caldrift.questions.question import OPEN_ENDED, AnswerType, Question
from caldrift.user_tables import Row, plain_name, read_rows

MAX_QUESTIONS = 200_000
MAX_BYTES = 200 * 2**20
_COLUMNS = {
    "question": ("question", "questions", "prompt", "problem"),
    "answer": ("answer", "answers", "gold", "correct_answer", "ground_truth", "expected"),
    "category": ("category", "domain", "topic"),
    **{name: (name,) for name in ("id", "answer_type", "aliases", "choices", "tempting", "difficulty")},
}


def id_of(text: str) -> str:
    """Made from the text, so that it survives a reordering of the file."""
    return "q-" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def category_of(cell: str) -> str:
    category = " ".join(cell.casefold().split()) or "general"
    return OPEN_ENDED if plain_name(category) in ("open_ended", "openended") else category


def answer_type_of(answer: str) -> AnswerType:
    patterns: dict[AnswerType, str] = {
        "integer": r"0|-?[1-9]\d{0,14}",
        "number": r"-?(0|[1-9]\d*)\.\d+",
        "fraction": r"-?[1-9]\d*/[1-9]\d*",
        "choice": r"(?i)yes|no",
    }
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, answer)), "text")


def _listed(cell: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in cell.split("|") if item.strip())


def _question(row: Row) -> Question:
    text, answer, category = row.get("question"), row.decimal("answer"), category_of(row.get("category"))
    choices = _listed(row.get("choices"))
    inferred = "open" if category == OPEN_ENDED and not answer else answer_type_of(answer)
    inferred = "choice" if answer in choices else inferred
    kind: Any = row.get("answer_type").lower() or inferred
    if not text:
        raise row.error("the question is empty")
    if kind not in get_args(AnswerType):
        raise row.error(f"answer_type {kind!r} must be one of {', '.join(get_args(AnswerType))}")
    if not answer and kind != "open":
        raise row.error("the answer is empty; if the question has none, give it the category open_ended")
    if kind == "choice":
        choices = choices or ("yes", "no")
        if answer.casefold() not in map(str.casefold, choices):
            raise row.error(f"the answer {answer!r} is not among the choices {'|'.join(choices)}")
    elif choices:
        raise row.error("choices must hold the answer, as in 'red|green|blue'; options to show go in the question")
    return Question(
        id=row.get("id") or id_of(text),
        text=text,
        category=category,
        answer_type=kind,
        answer=None if kind == "open" else answer,
        aliases=_listed(row.get("aliases")),
        choices=choices,
        tempting=row.decimal("tempting") or None,
        difficulty=row.get("difficulty") or None,
    )


def read_questions(path: Path) -> list[Question]:
    questions: dict[str, Question] = {}
    for row in read_rows(path, _COLUMNS, ("question", "answer"), MAX_BYTES):
        question = _question(row)
        if questions.setdefault(question.id, question) != question:
            raise row.error("an earlier row has this question or id, with other content")
        if len(questions) > MAX_QUESTIONS:
            raise CaldriftError(f"{path.name} has more than the limit of {MAX_QUESTIONS:,} questions")
    if not questions:
        raise CaldriftError(f"{path.name} has a header but no questions")
    return list(questions.values())
