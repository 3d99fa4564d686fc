"""A quick estimate of an expression's value. It shows most wrong answers to be wrong, which spares Math-Verify."""

import cmath
import math
import re
from collections import deque

_TOKEN = re.compile(r"\\[A-Za-z]+|\d+(?:\.\d+)?|[A-Za-z](?:_\d|_\{\w+\})?|\S")
_MIXED_NUMBER = re.compile(r"(?<![\d.^])(\d+) ?(\\frac\{\d+\}\{\d+\})")
_UNCLEAR = re.compile(r"\d +\d|\de[-+\d]|(?:/|\\div) ?[\d.]+ ?[A-Za-z(]|/[^-+]*\\")  # Is 1/2x a half of x?
_CONSTANTS = {r"\pi": math.pi, "e": math.e, "i": 1j}
_CLOSING = {"(": ")", "{": "}", "[": "]"}
_TIMES, _OVER = ("*", r"\cdot", r"\times"), ("/", r"\div")


def _sum(tokens: deque[str]) -> complex:
    total = _product(tokens)
    while tokens[0] in ("+", "-"):
        total += _product(tokens)
    return total


def _product(tokens: deque[str]) -> complex:
    product = _power(tokens)
    while tokens[0] not in ("+", "-", "", *_CLOSING.values()):
        operator = tokens.popleft() if tokens[0] in _TIMES + _OVER else "*"
        product = product / _power(tokens) if operator in _OVER else product * _power(tokens)
    return product


def _power(tokens: deque[str]) -> complex:
    if tokens[0] in ("+", "-"):
        return _power(tokens) if tokens.popleft() == "+" else 0 - _power(tokens)
    base = _atom(tokens)
    if tokens[0] == "!":
        tokens.popleft()
        base = math.gamma(base.real + 1) if tokens[0] != "!" else math.nan
    if tokens[0] == "^":
        tokens.popleft()
        return base ** _atom(tokens)
    return base


def _atom(tokens: deque[str]) -> complex:
    token = tokens.popleft()
    if token in _CLOSING:
        inside = _sum(tokens)
        return inside if tokens.popleft() == _CLOSING[token] else math.nan
    if token == r"\frac" and tokens[0] == "{":
        return _atom(tokens) / _atom(tokens)
    if token == r"\sqrt" and tokens[0] != "[":
        return cmath.sqrt(_atom(tokens))
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    if token[:1].isalpha():  # Equal expressions are equal at any value of their variables.
        return 1 + math.sin(sum(map(ord, token.lower().replace("{", "").replace("}", "")))) / 2
    return complex(float(token))


def estimate(latex: str) -> complex | None:
    """None for anything but sums, products, powers, fractions and roots."""
    if _UNCLEAR.search(latex):
        return None
    tokens = deque([*_TOKEN.findall(_MIXED_NUMBER.sub(r"(\1+\2)", latex)), ""])
    try:
        value = complex(_sum(tokens))
    except (ArithmeticError, IndexError, RecursionError, ValueError):
        return None
    return value if list(tokens) == [""] and cmath.isfinite(value) else None
