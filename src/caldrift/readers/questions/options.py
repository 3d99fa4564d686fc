"""Multiple choice as MMLU and MMLU-Pro publish it: options beside the question, and a key that points to one."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from caldrift.answers.words import LETTERS, bare_letter
from caldrift.readers.tables import Row

OPTION_COLUMNS = {"options": ("options",)} | {
    letter: (letter, f"option {letter}", f"choice {letter}") for letter in LETTERS[:10]
}


class Offered(NamedTuple):
    options: tuple[str, ...]
    letter: str

    def shown_after(self, question: str) -> str:
        return "\n".join([question, "", *(f"{a}) {text}" for a, text in zip(LETTERS, self.options, strict=False))])


def _by_letter(key: str, options: Sequence[str]) -> int | None:
    letter = bare_letter(key)
    return LETTERS.index(letter) if letter and letter in LETTERS[: len(options)] else None


def _by_text(key: str, options: Sequence[str]) -> int | None:
    return options.index(key) if key in options else None


def _by_index(key: str, options: Sequence[str]) -> int | None:
    return int(key) if re.fullmatch(r"\d\d?", key) and int(key) < len(options) else None


_READINGS: dict[str, Callable[[str, Sequence[str]], int | None]] = {
    "a letter": _by_letter,
    "an option's text": _by_text,
    "an index from 0": _by_index,
}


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
    pointed = {
        name: {at: reading(rows[at].get("answer"), options) for at, options in offered.items()}
        for name, reading in _READINGS.items()
    }
    fitting = {name: sum(index is not None for index in found.values()) for name, found in pointed.items()}
    best = max(fitting, key=fitting.__getitem__)
    only_lettered_columns = not any(row.get("options") or row.get("choices") for row in rows)
    if only_lettered_columns and fitting[best] < len(offered) / 2 and not bare_letter(rows[0].get("answer")):
        return {}, ["The columns A, B, ... were ignored: the keys do not point to them, so they are not options."]
    if (
        best == "an option's text"
        and fitting["an index from 0"] == len(offered)
        and pointed[best] != pointed["an index from 0"]
    ):
        raise rows[min(offered)].error("the answers could be options' texts or indexes from 0; write them as letters")
    found = {}
    for at, index in pointed[best].items():
        if index is None or not offered[at][index]:
            key, listed = rows[at].get("answer")[:60], "|".join(offered[at])[:200]
            expected = best if fitting[best] else "a letter, an index from 0 or an option's text"
            raise rows[at].error(f"the answer {key!r} is not among the choices {listed!r}; expected {expected}")
        found[at] = Offered(offered[at], LETTERS[index])
    return found, [
        f"{len(found):,} questions are sent with their options, lettered from A. Each key was read as {best}."
    ]
