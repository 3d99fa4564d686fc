"""Numbers as people and models write them, read exactly."""

import re
from dataclasses import dataclass
from fractions import Fraction

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = (
    "zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_CARDINAL = {word: n for n, word in enumerate(_SMALL.split())}
_CARDINAL |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_ORDINAL = {word: n for n, word in enumerate(_ORDINALS.split())}
_SCALE = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_PART = {"half": 2, "quarter": 4} | {word: n for word, n in _ORDINAL.items() if n > 2}

_UNIT, _SCALES = "|".join(_CARDINAL), "|".join(_SCALE)
_SPELLED = re.compile(
    rf"\b(?:{_UNIT}|a(?= (?:{_SCALES})\b))(?:[ -](?:{_UNIT})| (?:{_SCALES})(?: and(?= (?:{_UNIT})\b))?)*\b"
)
_SPELLED_PART = re.compile(rf"\b(\d+|an?)[ -]({'|'.join(_PART)})s?\b")
_NUMBER = re.compile(
    r"(?<![\w.^])(?P<sign>-\s?)?[$€£]?(?:"
    r"(?:(?P<whole>\d{1,30}) (?=\d+/))?(?P<top>\d{1,30}) ?(?:/| out of | in ) ?(?P<bottom>\d{1,30})(?!\.?\d)"
    r"|(?P<digits>[1-9]\d{0,2}(?:[, ]\d{3}){1,9}(?!\d)(?:\.\d{1,30})?|\d{0,60}[.,]\d{1,60}|\d{1,60})(?!\d)"
    r"(?:(?:e| ?[x×*·] ?10\^)\(?(?P<power>[+-]?\d{1,3})\)?)?"
    rf")(?: (?P<scale>{_SCALES})\b)?(?P<percent> ?(?:%|per ?cent\b))?"
)


@dataclass(frozen=True)
class Number:
    value: Fraction
    percent: bool = False
    is_ratio: bool = False
    last_place: Fraction | None = None  # Of a decimal with enough digits to be a rounded fraction.

    def matches(self, other: "Number") -> bool:
        if self.percent != other.percent:
            percentage, plain = (self, other) if self.percent else (other, self)
            step = percentage.last_place or (Fraction(1) if percentage.value >= 10 else None)
            share = Number(percentage.value / 100, last_place=step and step / 100)
            return percentage.value == plain.value or share.matches(plain)
        return self.value == other.value or self._rounds(other) or other._rounds(self)

    def _rounds(self, exact: "Number") -> bool:
        if self.last_place is None or not exact.is_ratio:
            return False
        return abs(self.value - exact.value) <= self.last_place / 2


def _spelled_value(match: re.Match[str]) -> str:
    total = group = 0
    for word in re.split("[ -]", match[0]):
        if word == "hundred":
            group = max(group, 1) * 100
        elif word in _SCALE:
            total, group = total + max(group, 1) * _SCALE[word], 0
        else:
            group += _CARDINAL.get(word, 0)
    return str(total + group)


def _words_to_digits(text: str) -> str:
    text = _SPELLED.sub(_spelled_value, re.sub(r"\bno one\b", "nobody", text))
    text = re.sub(
        r"\b(\d+)0[ -](\w+)\b", lambda m: m[1] + str(n) if 0 < (n := _ORDINAL.get(m[2], 0)) < 10 else m[0], text
    )
    text = _SPELLED_PART.sub(lambda m: f"{m[1] if m[1].isdigit() else 1}/{_PART[m[2]]}", text)
    if not re.search(r"\d", text):  # Beside a number, "second" is a unit and "first" is prose.
        text = re.sub(r"[a-z]+", lambda m: "1/2" if m[0] == "half" else str(_ORDINAL.get(m[0], m[0])), text)
    return re.sub(r"\b(?:minus|negative) (?=\d)", "-", text)


def _read(match: re.Match[str]) -> Number | None:
    factor = Fraction(-1 if match["sign"] else 1) * _SCALE.get(match["scale"], 1)
    if match["top"]:
        if not int(match["bottom"]):
            return None
        value = int(match["whole"] or 0) + Fraction(int(match["top"]), int(match["bottom"]))
        return Number(factor * value, bool(match["percent"]), is_ratio=value.denominator > 1)
    digits = match["digits"]
    grouped = re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?", digits)
    digits = re.sub("[, ]", "", digits) if grouped else digits.replace(",", ".")
    factor *= Fraction(10) ** int(match["power"] or 0)
    decimals = len(digits.partition(".")[2])
    precise = decimals and len(digits.replace(".", "").lstrip("0")) >= 2
    last_place = abs(factor) / 10**decimals if precise else None
    return Number(factor * Fraction(digits), bool(match["percent"]), last_place=last_place)


def numbers_in(text: str) -> list[Number]:
    """Every number in a lower-case text, in order."""
    return [number for match in _NUMBER.finditer(_words_to_digits(text)) if (number := _read(match))]


def as_number(text: str) -> Number | None:
    """The number that a text is, if it is nothing else. A code with leading zeros, such as 007, is not one."""
    match = _NUMBER.fullmatch(text)
    return _read(match) if match and not re.match(r"0\d", text) else None
