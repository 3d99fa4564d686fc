"""A number, with or without a unit, in an answer that may be a sentence."""

import re
from dataclasses import dataclass

from caldrift.answers.dates import years_only
from caldrift.answers.numbers import Number, as_number, numbers_in

_SPELLINGS = (
    "m meter metre, km kilometer kilometre, cm centimeter centimetre, mm millimeter millimetre, mi mile, "
    "ft foot feet, inch inche, yd yard, g gram, kg kilogram kilo, mg milligram, lb pound, oz ounce, l liter litre, "
    "ml milliliter millilitre, s sec second, ms millisecond, min minute, h hr hour, ° deg degree, rad radian, "
    "mi/h mph, km/h kph kmh, °c celsiu, °f fahrenheit, hz hertz, w watt, v volt, j joule, dollar usd, euro eur"
)
UNITS = {spelling: unit.split()[0] for unit in _SPELLINGS.split(", ") for spelling in unit.split()}
_UNIT = r"(?:°[cf]?|[^\W\d]+)(?:\^\d)?(?:/[^\W\d]+(?:\^\d)?)?"
_NO_UNIT = {
    "st",
    "nd",
    "rd",
    "th",
    "in",
    "is",
    "are",
    "and",
    "because",
    "since",
    "total",
    "exactly",
    "so",
    "as",
    "at",
    "to",
    "for",
    "of",
}


@dataclass(frozen=True)
class Quantity:
    number: Number
    units: frozenset[str] = frozenset()  # The words after it, as in "65 children's tickets".


def _with_symbols(text: str) -> str:
    text = re.sub(r"(?:degrees? |° ?)([cf])(?:elsius|ahrenheit)?\b", r"°\1", text.replace(" per ", "/"))
    return re.sub(r"\b(square|sq|cubic) (\w+)", lambda m: f"{m[2]}^{3 if m[1] == 'cubic' else 2}", text)


def _unit(written: str) -> str:
    return re.sub(
        r"°[cf]?|[^\W\d]+", lambda m: UNITS.get(m[0]) or UNITS.get(one := m[0].removesuffix("s"), one), written
    )


def as_quantity(key: str) -> Quantity | None:
    """A key such as 12, 12 km or 75°. In 2x and 3 pi, what follows is no unit, and 2,3 is a list."""
    if re.fullmatch(r"-?[1-9]\d*,(?:\d\d?|\d{4,})", key):
        return None
    if number := as_number(key):
        return Quantity(number)
    parts = re.fullmatch(rf"(.{{0,80}}?\d)(?:st|nd|rd|th)?( ?)({_UNIT}(?: {_UNIT}){{0,3}})?", _with_symbols(key))
    if not parts or not (number := as_number(parts[1])):
        return None
    if not parts[3]:
        return Quantity(number)
    first = re.split("[ /^]", parts[3])[0]
    is_symbol = _unit(first) in UNITS and (parts[2] or len(first) > 1 or first == "°")
    is_word = parts[2] and len(first) > 2
    return Quantity(number, frozenset(map(_unit, parts[3].split()))) if is_symbol or is_word else None


def _units_agree(text: str, units: frozenset[str]) -> bool:
    """An answer may leave the unit out, but not give another."""
    stated = {
        _unit(unit)
        for unit in re.findall(rf"\d(?:st|nd|rd|th)? ?({_UNIT})", _with_symbols(text))
        if unit not in _NO_UNIT
    }
    return not units or not stated or bool(stated & units) or (stated == {"°"} and bool(units & {"°c", "°f"}))


def is_quantity(answer: str, gold: Quantity) -> bool:
    answer = re.sub(r"(?:\bnot|n't|rather than|instead of) (?:be )?\S+", " ", answer)
    if re.search(r"\b(?:more|less|fewer|greater) than\b|[<>≤≥]|\b[lgn]eq?\b", answer):
        return False
    if gold.number.value > 31:
        answer = years_only(answer)
    stated = re.sub(r"\([^()]*\)", " ", answer)
    conclusion = re.split(r"=|\banswer(?: is|:)", stated)[-1]
    # From the narrowest reading to the widest; the first that holds a number decides.
    for part in (re.split(r",? (?:because|since)\b|;", conclusion)[0], stated, answer):
        if found := numbers_in(part):
            return all(number.matches(gold.number) for number in found) and _units_agree(part, gold.units)
    return False
