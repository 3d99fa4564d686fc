"""Answer keys as benchmarks publish them."""

import re
from collections.abc import Iterable

from caldrift.answers.text import unboxed
from caldrift.questions.question import AnswerType
from caldrift.readers.tables import Row

_LONGEST_KEY = 20  # Words. The rules cannot grade against more.
_ANSWER_TYPES: dict[AnswerType, str] = {
    "integer": r"0|-?[1-9]\d{0,14}",
    "number": r"-?(0|[1-9]\d*)\.\d+",
    "fraction": r"-?[1-9]\d*/[1-9]\d*",
    "choice": r"(?i)yes|no",
}


def answer_type_of(answer: str) -> AnswerType:
    return next((kind for kind, pattern in _ANSWER_TYPES.items() if re.fullmatch(pattern, answer)), "text")


def final_key(cell: str) -> str:
    """The result of a worked solution: what follows GSM8K's ####, or MATH's last box. Any other key is itself."""
    _, mark, result = cell.rpartition("####")
    if mark and result.strip() and "\n" not in result:
        return re.sub(r"(?<=\d),(?=\d{3}\b)", "", result.strip())
    return unboxed(cell).strip() if "\\" in cell else cell


def keys_of(row: Row, column: str) -> tuple[str, ...]:
    """The key, and then its aliases if the cell is a list."""
    written = row.lists[column] if column in row.lists else (row.decimal(column),)
    return tuple(final_key(key) for key in written if key)


def are_integers(keys: Iterable[str | None]) -> bool:
    """In such a column, as in AIME's, 047 is 47. Among other keys, it is a code."""
    return all(re.fullmatch(r"-?\d{1,15}", key, re.A) for key in keys if key)


def is_paragraph(key: str) -> bool:
    return len(re.findall(r"(?<![\\\w])[^\W\d]{2,}", key)) > _LONGEST_KEY or key.count("\n") > 1


def notes_on_keys(keys: Iterable[str | None]) -> list[str]:
    given = [key for key in keys if key]
    notes = []
    if long := [key for key in given if is_paragraph(key)]:
        notes.append(
            f"Warning: {len(long):,} of {len(given):,} keys are paragraphs, such as {long[0][:60]!r}. "
            "The rules will grade nearly every answer to them wrong; give short keys, or use a judge."
        )
    if pairs := [key for key in given if re.fullmatch(r"-?\d+,\d+", key)]:
        notes.append(f"Keys such as {pairs[0]!r} are read as two numbers; write a decimal with a point.")
    return notes
