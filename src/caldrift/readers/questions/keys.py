"""Answer keys as benchmarks publish them: at the end of a worked solution, or pointing to one of some options."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from caldrift.answers.text import unboxed
from caldrift.answers.words import LETTERS, bare_letter, listed_letters
from caldrift.questions.question import AnswerType
from caldrift.readers.rows import Row, written_list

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
    if lists := [key for key in given if written_list(key)]:
        notes.append(
            f"Keys such as {lists[0][:60]!r} are read as one answer, which needs every item. If any one will do, "
            "save the file as JSONL, where a list gives a key and its aliases."
        )
    return notes


# Multiple choice, as MMLU and MMLU-Pro publish it

OPTION_COLUMNS = {"options": ("options",)} | {
    letter: (letter, f"option {letter}", f"choice {letter}") for letter in LETTERS[:10]
}


class Offered(NamedTuple):
    options: tuple[str, ...]
    letter: str  # Or several, as in "A, C".

    def shown_after(self, question: str) -> str:
        return "\n".join([question, "", *(f"{a}) {text}" for a, text in zip(LETTERS, self.options, strict=False))])


def _by_letter(key: str, options: Sequence[str]) -> str | None:
    """Several, as in "A, C" or "AC", are all needed."""
    letters = listed_letters(key) or list(bare_letter(key) or (key if list(key) == sorted(set(key)) else ""))
    return ", ".join(letters) if letters and set(letters) <= set(LETTERS[: len(options)]) else None


def _by_text(key: str, options: Sequence[str]) -> str | None:
    return LETTERS[options.index(key)] if key and key in options else None


def by_index(key: str, options: Sequence[str]) -> str | None:
    """A list of them, as in 0|2, is all needed. A column of integers with a gap in it is saved as floats."""
    letters = {str(index): letter for index, letter in enumerate(LETTERS[: len(options)])}
    found = [letters.get(re.sub(r"^0(?=\d$)|\.0$", "", index), "") for index in key.split("|")]
    return ", ".join(found) if all(found) else None


BY_INDEX = "an index from 0"
_READINGS: dict[str, Callable[[str, Sequence[str]], str | None]] = {
    "a letter": _by_letter,
    "an option's text": _by_text,
    BY_INDEX: by_index,
}


def reading_of_keys(keys: Sequence[tuple[str, Sequence[str]]], first: Row) -> tuple[str, int]:
    """The way in which the most of a file's keys point to their options, and how many do."""
    pointed = {name: [reading(key, options) for key, options in keys] for name, reading in _READINGS.items()}
    fitting = {name: len(keys) - letters.count(None) for name, letters in pointed.items()}
    best = max(fitting, key=fitting.__getitem__)
    if best == "an option's text" and fitting[BY_INDEX] == len(keys) and pointed[best] != pointed[BY_INDEX]:
        raise first.error("the answers could be options' texts or indexes from 0; write them as letters")
    return best, fitting[best]


def _options(row: Row, with_choices: bool) -> tuple[str, ...]:
    in_columns = [row.get(letter) for letter in LETTERS[:10]] if row.get("A") and "B" in row.cells else []
    options = list(row.listed("options") or in_columns or (row.listed("choices") if with_choices else ()))
    while options and not options[-1]:
        options.pop()
    if len(options) > len(LETTERS):
        raise row.error(f"there are more than {len(LETTERS)} options")
    labels = [re.match(rf"\(?{letter}[).:] ?(?=\S)", text) for letter, text in zip(LETTERS, options, strict=False)]
    if all(labels):
        options = [label.string[label.end() :] for label in labels if label]
    shown = (
        re.search(rf"\b{a}[).:]\s*{re.escape(text)}", row.get("question"))
        for a, text in zip(LETTERS, options, strict=False)
    )
    return () if options and options[-1] in row.get("question") and all(shown) else tuple(options)


def read_options(rows: Sequence[Row]) -> tuple[dict[int, Offered], list[str]]:
    """Each row's options, by the row's position, and notes. The whole file decides how its keys point to them.

    `choices` that hold every key are the answers that a model may give, and are not shown.
    """
    with_choices = any(
        row.decimal("answer").casefold() not in map(str.casefold, choices)
        for row in rows
        if (choices := row.listed("choices"))
    )
    offered = {at: options for at, row in enumerate(rows) if (options := _options(row, with_choices))}
    if not offered:
        return {}, []
    best, fitting = reading_of_keys(
        [(rows[at].get("answer"), options) for at, options in offered.items()], rows[min(offered)]
    )
    only_lettered_columns = not any(row.get("options") or row.get("choices") for row in rows)
    if only_lettered_columns and fitting < len(offered) / 2 and not bare_letter(rows[0].get("answer")):
        return {}, ["The columns A, B, ... were ignored: the keys do not point to them, so they are not options."]
    found = {}
    for at, options in offered.items():
        letters = _READINGS[best](key := rows[at].get("answer"), options)
        if letters is None or not all(options[LETTERS.index(letter)] for letter in letters.split(", ")):
            expected = best if fitting else "a letter, an index from 0 or an option's text"
            raise rows[at].error(
                f"the answer {key[:60]!r} is not among the choices {'|'.join(options)[:200]!r}; expected {expected}"
            )
        found[at] = Offered(options, letters)
    notes = [f"{len(found):,} questions are sent with their options, lettered from A. Each key was read as {best}."]
    if several := sum(len(one.letter) > 1 for one in found.values()):
        notes.append(
            f"{several:,} keys have several letters, and an answer needs them all. The question should say so."
        )
    return found, notes
