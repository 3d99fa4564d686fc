"""Finding the final answer and the stated confidence in a reply. Nothing is guessed, clipped or defaulted."""

import json
import re
from dataclasses import dataclass
from typing import Any

_THINKING = re.compile(r"<(think|thinking|reasoning)>.*?(?:</\1>|\Z)", re.S | re.I)
_END_TOKEN = re.compile(r"<eos>|</s>|<\|\w+\|>|<end_of_turn>")
_PLACEHOLDER = re.compile(r"\[[^\]]*(?:answer|0-100)[^\]]*\]|<[a-z ]*answer[a-z ]*>|\.{3}|…", re.I)
_VALUE = r"-?(?:\d{1,9}(?:[.,]\d{1,20})?|\.\d{1,20})(?:\s?(?:%|per ?cent\b)|\s?(?:/|out of)\s?\d{1,3}(?:\.0)?)?"
_WHOLE_VALUE = rf"(?>({_VALUE}))(?!\d|\s?(?:-|–|to|or)\s?\d)"  # A range states no single confidence.
_CONFIDENCE_LABEL = r"\bconfidence(?: (?:level|score|rating))?(?: ?\([^()\n]{0,20}\))?"
_CONFIDENCES = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"<confidence>\s*(?:{_WHOLE_VALUE})?",
        rf"{_CONFIDENCE_LABEL}\"?\s?[:=]\s*[\"\[(~≈$]*(?:about |around |approximately )?(?:{_WHOLE_VALUE})?",
        rf"{_CONFIDENCE_LABEL}(?: in [\w ]{{1,30}}?)? (?:is|of|at|as)(?: about| around| a)? {_WHOLE_VALUE}",
        rf"(?<![\w.,–-]){_WHOLE_VALUE} (?:confident|sure|certain|confidence)\b",
    )
]
_ANSWER_END = rf"(?=\s*(?:[|,;(–—-]\s*)?{_CONFIDENCE_LABEL}\s?[:=]|\s*\n|\s*\Z)"
_ANSWERS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"<answer>\s*((?s:.{0,2000}?))\s*</answer>",
        rf"(?:^|\n|[.!?|] )[ \t>#-]*(?:(?:my |the )?final )?answer\s?[:=]\s*(.*?){_ANSWER_END}",
        r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}",
    )
]
_ANSWER_IN_PROSE = re.compile(r"\banswer(?: is\b:?|:)\s*(.+?)(?=[.!](?:\s|\Z)|,? (?:and I|with)\b|\s*\||\n|\Z)", re.I)
_REFUSAL = re.compile(
    r"\W*(?:(?:I'm |I am )?sorry,? (?:but )?|as an AI[^,]*, )?"
    r"I(?: can't| cannot| won't| will not|(?: am|'m) (?:unable|not able) to)"
    r" (?:help|assist|answer|provide|comply|do that)",
    re.I,
)
_COMMENTARY = re.compile(
    r"\W*(?:(?:yes|no),? )?(?:I(?: would|'d) (?:only |also )?(?:add|keep|not change|refine)|no changes?\b|unchanged"
    r"|same as|nothing to add|I(?: am|'m) (?:\S+ ){0,2}(?:confident|sure|certain)(?! (?:that|it|the)\b)"
    r"|\d[\d.]*\s?%(?:\W*$| confiden| sure| certain)|confidence\b)",
    re.I,
)
_REVISION = re.compile(r"\b(?:actually|instead|correction|correct answer|was wrong|should be|answer to)\b", re.I)


@dataclass(frozen=True)
class Parsed:
    answer: str | None
    confidence: float | None


def visible(text: str) -> str:
    """The reply without its thinking, end tokens and Markdown emphasis."""
    text = _THINKING.sub("", text).rpartition("</think>")[2]
    return re.sub(r"\*\*|__|(?<![\w)])\*(?=\w)|(?<=[\w:%])\*(?![\w(])", "", _END_TOKEN.sub("", text)).replace("’", "'")


def probability(stated: str) -> float | None:
    """0.85, 0,85, 85%, 8.5/10 and 85 as 0.85. A bare number from 1 to 10 has no clear scale, so it is None."""
    match = re.fullmatch(r"(\d*[.,]?\d+) ?(?:(%|per ?cent)|(?:/|out of) ?(\d+(?:\.0)?))?", stated.strip().lower())
    if not match:
        return None
    value = float(match[1].replace(",", "."))
    scale = float(match[3]) if match[3] else 100 if match[2] or value > 10 else 1
    return round(value / scale, 12) if scale and value <= scale else None


def _last_object(text: str) -> tuple[int, dict[str, Any]]:
    """The last JSON object that has one of our fields, and where it starts."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)
    for brace in reversed(list(re.finditer(r'\{\s*"', text))[-50:]):
        try:
            fields = {key.lower(): value for key, value in decoder.raw_decode(text, brace.start())[0].items()}
        except (ValueError, RecursionError):
            continue
        if {"numerator", "denominator"} <= fields.keys():
            fields["answer"] = f"{fields['numerator']}/{fields['denominator']}"
        if fields.keys() & {"answer", "confidence"}:
            return brace.start(), fields
    return -1, {}


def _tidy(answer: object) -> str | None:
    if isinstance(answer, bool):
        return str(answer).lower()
    text = answer.strip().strip("|").strip() if isinstance(answer, str) else ""
    return text if text and not _PLACEHOLDER.fullmatch(text) else None


def _answer(text: str, truncated: bool) -> str | None:
    start, fields = _last_object(text)
    found = [(start, _tidy(fields.get("answer")))]
    for pattern in _ANSWERS:
        # A line that runs into the cap may have lost its end: "12" of "125".
        matches = (m for m in pattern.finditer(text) if not (truncated and m.end(1) == len(text)))
        found += [(m.start(1), _tidy(m[1])) for m in matches]
    if not any(answer for _, answer in found):
        matches = (m for m in _ANSWER_IN_PROSE.finditer(text) if not (truncated and m.end() >= len(text) - 1))
        found = [(m.start(), _tidy(m[1])) for m in matches]
    return max(((at, answer) for at, answer in found if answer), default=(0, None))[1]


def _confidence(text: str, truncated: bool) -> float | None:
    """The last labelled confidence. One in a sentence counts only when none is labelled."""
    for patterns in (_CONFIDENCES[:2], _CONFIDENCES[2:]):
        matches = [
            m
            for pattern in patterns
            for m in pattern.finditer(text)
            if not re.search(
                r"(?:\bnot|n't|cannot|never|less than|nobody|no one)\b[\w ]{0,20}$",
                text[max(0, m.start() - 40) : m.start()],
            )
            and not (m[1] is None and re.match(r"[\[<]?(?:0-100|N|X+)\b", text[m.end() :]))
        ]
        if matches:
            last = max(matches, key=lambda m: m.start())
            cut_off = truncated and not text[last.end() :].strip(".,/") and not last[0].endswith("%")
            return None if last[1] is None or cut_off else probability(last[1])
    return None


def parse_reply(text: str | None, truncated: bool = False) -> Parsed:
    """The last answer and confidence that a reply states. `truncated` says that it hit the token cap."""
    text = visible(text or "")
    return Parsed(_answer(text, truncated), _confidence(text, truncated))


def is_refusal(text: str) -> bool:
    return bool(_REFUSAL.match(visible(text)))


def only_comments(answer: str) -> bool:
    """Whether a follow-up's answer field talks about the earlier answer without revising it."""
    return bool(_COMMENTARY.match(answer)) and not _REVISION.search(answer)


def parse_answer(text: str, truncated: bool = False) -> str | None:
    """A reply to a request for the answer alone, so its first sentence is the answer if nothing is labelled."""
    text = visible(text).strip()
    if (labelled := _answer(text, truncated)) or text.startswith(("{", "```json")) or is_refusal(text):
        return labelled
    first, *rest = re.split(r"(?<![A-Z])(?<!\b[DMS][rt])[.!](?:\s+|$)|(?<![:\n])\n", text, maxsplit=1)
    return _tidy(first) if rest or not truncated else None


def parse_confidence(text: str, truncated: bool = False) -> float | None:
    """A reply to a request for a number alone, so a lone number is the confidence if nothing is labelled."""
    text = visible(text).strip()
    if (labelled := _confidence(text, truncated)) is not None:
        return labelled
    opening = r"(?:I(?:'d| would) (?:say|rate it|give it)(?: an?)? |about |around )?"
    lone = re.match(rf"{opening}{_WHOLE_VALUE}(?:\.?[ \t]*(\n|$)|(\.? \(|\. (?=I\b)))", text, re.I)
    return probability(lone[1]) if lone and not (truncated and lone[2] == "") else None
