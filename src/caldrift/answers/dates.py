"""Dates, in whatever order their parts are written."""

import re
from typing import NamedTuple

from caldrift.answers.text import DENIAL, before
from caldrift.answers.verdict import Verdict

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:january|february|march|april|june|july|august|september|sept|october|november|december|"
    rf"{'|'.join(_MONTHS)})\b\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
DATE = re.compile(
    rf"""\b(?:
      \d{{4}}[-/.]\d\d?[-/.]\d\d?                                  # 1879-03-14
    | \d\d?[-/.]\d\d?[-/.]\d{{4}}                                  # 14.3.1879 or 3/14/1879
    | {_DAY}[ -](?:of[ ])?{_MONTH}(?:,?[ -]\d{{3,4}})?             # 14th of March 1879
    | {_MONTH}[ ](?:the[ ])?{_DAY}(?:,?[ ]\d{{3,4}})?              # March 14, 1879
    | {_MONTH},?[ ](?:of[ ])?\d{{4}}                               # March 1879
    )(?!\w)""",
    re.X,
)


class Date(NamedTuple):
    year: int | None
    month: int
    day: int | None

    def fits(self, key: "Date") -> bool:
        """A date may say more than its key, but not less."""
        return all(wanted in (None, given) for given, wanted in zip(self, key, strict=True))


def _readings(written: str) -> set[Date]:
    """Two for 3/4/1879, which may have its day or its month first."""
    numbers = re.findall(r"\d+", written)
    year = next((int(number) for number in numbers if len(number) > 2), None)
    small = [int(number) for number in numbers if len(number) <= 2]
    if month := re.search(_MONTH, written):
        return {Date(year, _MONTHS.index(month[0][:3]) + 1, small[0] if small else None)}
    orders = [small] if len(numbers[0]) == 4 else [small, small[::-1]]
    return {Date(year, month, day) for month, day in orders if month <= 12}


def is_date(answer: str, gold: str) -> Verdict:
    keys = _readings(gold)
    stated = [_readings(m[0]) for m in DATE.finditer(answer) if not DENIAL.search(before(answer, m.start()))]
    fitting = [any(date.fits(key) for date in readings for key in keys) for readings in stated]
    ambiguous = len(keys) > 1 or any(len(readings) > 1 for readings in stated)
    return Verdict(any(fitting) and all(fitting), doubtful=any(fitting) and (ambiguous or not all(fitting)))


def years_only(text: str) -> str:
    """Each date as its year, for a question that asks for one."""
    return DATE.sub(lambda m: " ".join(re.findall(r"\d{3,4}", m[0])) or m[0], text)
