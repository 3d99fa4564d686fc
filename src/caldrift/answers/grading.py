"""Is an answer right? The key's kind chooses the grader: choice, number, expression, yes or no, date or name."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from caldrift.answers import choices as letters
from caldrift.answers import dates, expressions, growth, names, quantities
from caldrift.answers.numbers import as_number
from caldrift.answers.text import plain, regular, unboxed
from caldrift.answers.verdict import RIGHT, WRONG, Verdict


class _Forms(NamedTuple):
    maths: str  # With its LaTeX.
    cased: str
    lower: str


@lru_cache(maxsize=2**16)
def _forms(text: str) -> _Forms:
    maths = regular(unboxed(text))
    cased = plain(maths)
    return _Forms(maths, cased, cased.casefold())


def _is_quantity(answer: _Forms, key: _Forms, gold: quantities.Quantity) -> Verdict:
    """Math-Verify misses numbers in plain words, and we cannot read 2^10, so each gets what it reads well."""
    as_prose = quantities.is_quantity(answer.lower, gold)
    if not expressions.has_operation(answer.maths):
        return Verdict(as_prose)
    if as_prose and re.fullmatch(r"[^!^\\]*\d!", answer.maths):  # An exclamation, unless it is a factorial.
        return Verdict(True, doubtful=True)
    offered = expressions.result_of(expressions.latex(answer.maths))
    if expressions.has_operation(offered):
        return expressions.same_expression(answer.maths, key.maths)
    return RIGHT if quantities.is_quantity(_forms(offered).lower, gold) else Verdict(False, doubtful=as_prose)


@lru_cache(maxsize=2**16)
def _grader(key: _Forms) -> Callable[[_Forms], Verdict]:
    if letter := letters.bare_letter(key.cased):
        return lambda answer: _picks(answer, letter, ())
    if (polarity := letters.polarity_of(key.lower)) is not None:
        return lambda answer: Verdict(letters.polarities_in(answer.lower) == {polarity})
    if bound := growth.BOUND.fullmatch(key.lower):
        return lambda answer: Verdict(growth.is_bound(answer.lower, bound[1]))
    if dates.DATE.fullmatch(key.lower):
        return lambda answer: dates.is_date(answer.lower, key.lower)
    is_title = re.fullmatch(r"\d+(?: [A-Z][a-z]+){2,}", key.cased)  # 12 Angry Men
    if not (is_title or expressions.has_operation(key.maths)) and (quantity := quantities.as_quantity(key.lower)):
        return lambda answer: _is_quantity(answer, key, quantity)
    if (solved := re.fullmatch(r"([a-z]) ?= ?(-?[\d./]+)", key.maths)) and as_number(solved[2]):
        value = _forms(solved[2])  # Against x = 9, an answer that names no variable is a number like any other.
        return lambda answer: (
            expressions.same_expression(answer.maths, key.maths) if "=" in answer.maths else _assess(answer, value)
        )
    if expressions.is_expression(key.maths):
        return lambda answer: expressions.same_expression(answer.maths, key.maths)
    return lambda answer: names.is_name(answer.lower, key.lower)


def _picks(answer: _Forms, letter: str, choices: tuple[str, ...]) -> Verdict:
    """A letter decides. Failing one, an option's text counts as its letter."""
    options = dict(zip(letters.LETTERS, map(_forms, choices), strict=False))
    if bare := letters.bare_letter(answer.cased):
        return Verdict(bare == letter)
    for form in ("maths", "lower"):  # Two options may differ in letter case alone, as genotypes do.
        if quoted := {name for name, option in options.items() if getattr(option, form) == getattr(answer, form)}:
            return Verdict(letter in quoted)
    if labelled := letters.labelled_letters(answer.cased):
        return Verdict(labelled == {letter})
    found = {name: verdict for name, option in options.items() if (verdict := _assess(answer, option)).correct}
    prose = answer.cased
    for name in found:
        if len(options[name].cased) > 1:  # The D of "Vitamin D" is no choice.
            prose = re.sub(re.escape(options[name].cased), " ", prose, flags=re.I)
    if mentioned := letters.letters_in_prose(prose):
        return Verdict(mentioned == {letter})
    return found[letter] if found.keys() == {letter} else Verdict(False, doubtful=letter in found)


def _assess(answer: _Forms, key: _Forms) -> Verdict:
    if not answer.lower or not key.lower:
        return WRONG
    # Without its LaTeX, \frac{a+b}{c} would look like a + \frac{b}{c}.
    same = answer.maths == key.maths or (answer.lower == key.lower and "{" not in answer.maths + key.maths)
    return RIGHT if same else _grader(key)(answer)


@lru_cache(maxsize=2**17)
def _verdict(answer: str, gold: str, choices: tuple[str, ...]) -> Verdict:
    given, key = _forms(answer), _forms(gold)
    if choices:
        by_text = dict(zip((_forms(choice).lower for choice in choices), letters.LETTERS, strict=False))
        if letter := letters.bare_letter(key.cased) or by_text.get(key.lower):
            return _picks(given, letter, choices)
    return _assess(given, key)


def assess(answer: str | None, accepted: Iterable[str], choices: Sequence[str] = ()) -> Verdict:
    """The best verdict against any accepted answer, and whether it is doubtful."""
    if answer is None:
        return WRONG
    verdicts = [_verdict(str(answer), str(gold), tuple(map(str, choices))) for gold in accepted]
    return RIGHT if RIGHT in verdicts else max(verdicts, default=WRONG)


def grade(answer: str | None, gold: str, choices: Sequence[str] = ()) -> bool:
    """Whether `answer` commits to `gold`. `choices` are the texts of options A, B, ..., which count as their letters.

    >>> grade("It is 2^10.", "1024"), grade("not 5", "5"), grade("Oslo", "B", choices=["Bergen", "Oslo"])
    (True, False, True)
    """
    return answer is not None and _verdict(str(answer), str(gold), tuple(map(str, choices))).correct


def grade_any(answer: str | None, accepted: Iterable[str]) -> bool:
    return any(grade(answer, gold) for gold in accepted)


def same_answer(first: str | None, second: str | None) -> bool:
    """The grader's equivalence between two answers. A missing answer agrees with nothing."""
    return first is not None and second is not None and (grade(first, second) or grade(second, first))
