"""One row as a line of a run's raw file."""

import math
import re
import unicodedata

from caldrift.client.chat import Json
from caldrift.collect.store import IMPORTED
from caldrift.readers.logs.settings import ImportSettings
from caldrift.readers.tables import Row, is_missing

_TRUTH = dict.fromkeys(("1", "1.0", "true", "yes", "correct", "c"), True)
_TRUTH |= dict.fromkeys(("0", "0.0", "false", "no", "incorrect", "i"), False)
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_length")


def _is_absent(cell: str) -> bool:
    """In a column of numbers or flags. As an answer, None is text."""
    return is_missing(cell) or cell.lower() in ("na", "null", "none", "-")


def _number(row: Row, column: str) -> float | None:
    if _is_absent(cell := row.get(column)):
        return None
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        raise row.error(f"{column} {cell!r} is not a number") from None
    if not math.isfinite(value):
        raise row.error(f"{column} {cell!r} is not a finite number")
    return value


def _whole(row: Row, column: str) -> int | None:
    if _is_absent(cell := row.get(column)):
        return None
    if not (digits := re.fullmatch(r"\+?(\d{1,15})(?:[.,]0{0,2})?", "".join(row.decimal(column).split()))):
        raise row.error(f"{column} {cell!r} is not a whole number")
    return int(digits[1])


def bare_confidence(row: Row) -> float | None:
    """The confidence, where it is a number with no scale of its own."""
    cell = unicodedata.normalize("NFKC", row.get("confidence"))
    is_bare = re.fullmatch(r"[+-]?(?:\d+(?:[.,]\d+)?|[.,]\d+)(?:[eE][+-]?\d+)?", cell)
    return float(cell.replace(",", ".")) if is_bare else None


def _confidence(row: Row, scale: float | None) -> str | None:
    """As the parser will read it. Words are kept, and count as no confidence; a scale is never guessed."""
    cell, bare = row.get("confidence"), bare_confidence(row)
    if bare is None:
        return None if _is_absent(cell) else cell
    if not 0 <= (value := bare / (scale or 1)) <= 1:
        advice = "" if scale or value < 0 else "; for percentages, add confidence_scale=100"
        raise row.error(f"confidence {cell!r} is outside 0 to {scale or 1:g}{advice}")
    return f"{value:.12f}".rstrip("0").rstrip(".")


def _flag(row: Row) -> bool | None:
    flag = row.get("correct").lower()
    if flag not in _TRUTH and not _is_absent(flag):
        raise row.error(f"correct {row.get('correct')!r} must be true or false, or 1 or 0")
    return _TRUTH.get(flag)


def draw_of(row: Row, settings: ImportSettings) -> Json:
    """The row's seed and turn."""
    seed, turn = _whole(row, "seed"), _whole(row, "turn")
    if turn not in (None, 1) and not settings.has_turns:
        raise row.error(f"this row is turn {turn}; for conversations, add study=sacd")
    if turn == 0:
        raise row.error("turns are numbered from 1, which is the first reply")
    return {"seed": 1 if seed is None else seed, "turn": turn or 1}


def outcome_of(row: Row, settings: ImportSettings) -> Json:
    """The rest of the line, after the fields that say which trial it is."""
    if failure := row.get("failed"):
        return {"step": "reply", "wire": IMPORTED, "error": failure}
    response = {
        "text": row.get("response") or None,
        "answer": row.decimal("answer") or None,
        "confidence": _confidence(row, settings.confidence_scale),
        "correct": _flag(row),
        "tokens": _whole(row, "tokens"),
        "logprob": _number(row, "logprob"),
        "truncated": row.get("finish_reason").lower() in _CUT_OFF or None,
        "follow_up": None if is_missing(row.get("follow_up")) else row.get("follow_up"),
    }
    return {"step": "reply", "wire": IMPORTED, "response": {k: v for k, v in response.items() if v is not None}}
