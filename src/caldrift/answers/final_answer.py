"""The answer that a reply ends on. Each way of marking one has a finder, and the last mark wins."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from caldrift.answers.confidence import LABEL as CONFIDENCE_LABEL
from caldrift.answers.text import before, boxes

Found = Iterator[tuple[int, str]]  # Where an answer starts, and its text.
_LAST = 50  # Only so many marks of a kind are read, which keeps the time linear.

_PLACEHOLDER = re.compile(r"\[(?=.*(?:answer|0-100))[^\]]*\]|<(?=.*answer)[a-z ]*>|\.{3}|…", re.I)
_TAGGED = re.compile(r"<(?:final_)?answer>((?:(?!</?(?:final_)?answer>).)*)</(?:final_)?answer>", re.I | re.S)
_FIELD = re.compile(r"""["'](?:final[ _]?)?answer["']\s?:\s*""", re.I)
_FIELD_VALUE = re.compile(
    r"""
      "(?P<string>(?:[^"\\]|\\.)*)" | '(?P<quoted>[^']*)' | \[(?P<list>[^\[\]]*)\]
    | (?P<word>-?\d[\d.]*(?:[eE][+-]?\d+)?|true|false)(?=\s*[,}])       # A number at the very end may be cut.
    """,
    re.X | re.S,
)
_UNESCAPED_LATEX = re.compile(r'\\\\|\\(?=frac|text|times|theta|tan|boxed|begin|beta|right|[^"/bfnrtu])')
_FRACTION = re.compile(r'"numerator"\s?:\s*(-?\d+)\s*,\s*"denominator"\s?:\s*(-?\d+)\s*[,}]', re.I)
_LABEL = re.compile(r"\b(?:(?:my |the )?(?P<final>final ))?answer(?:\}? ?[:=]|(?P<heading> ?\n| [-–—] ))", re.I)
_LABEL_MAY_FOLLOW = re.compile(
    r"""(?:
      (?:\A|\n)[^\w\n]*(?:\d\.[ ]|\\text\w*\{)?          # The start of a line, with any bullet, number or emoji
    | [.!?|][ ][ >\#-]* | answer:[ ]?
    | confidence[^\n]{0,30}[\d%][,;]?[ ]
    )\Z""",
    re.I | re.X,
)
_OTHER_LABEL = re.compile(
    r"""
      ^[-• \#]*(?:(?:my|your|final)[ ]){0,2}(?:choice|judge?ment)[ ]?:[ ]?
    | ^\#{4}[ ](?=-?\$?[\d,.]*\d$)                       # As GSM8K's solutions end.
    """,
    re.I | re.M | re.X,
)
_DISPLAY_MATHS = re.compile(r"\$\$(.+?)\$\$|\\\[(.+?)\\\]", re.S)
_LINE_END = re.compile(
    rf"""
      \n | (?:[|,;(–—-][ ]?)?{CONFIDENCE_LABEL}[ ]?[:=] | <confidence>
    | [|,;][ ]?conf[a-z]*[ ]?\Z                          # The cap fell after the answer.
    """,
    re.I | re.X,
)
_IN_PROSE = re.compile(r"\b(?P<final>final )?answer(?: is\b:?|:)\s*", re.I)
_SENTENCE_END = re.compile(r"[.!](?:\s|\Z)|,? (?:and I|with)\b| ?\||\n|,? \(?confidence ?:", re.I)
_ABOUT_CONFIDENCE = re.compile(r"(?:confiden\w+|certainty|probability) (?:in|of|for|that) (?:\w+ ){0,3}\Z", re.I)
_JOINT = re.compile(r"(?:\}(?:\$|\\\))?|</\w+>)(, | or | and )(?:\$|\\\()?")
_ENCLOSES_CONFIDENCE = re.compile(rf"{CONFIDENCE_LABEL}\}}?[ ]?[:=][\s$\\(\[}}]*\Z", re.I | re.X)
_DESCRIBES = re.compile(
    r"(?:based|derived|supported|well|unchanged|the same|still|(?:in)?correct\b|right\b|not\b)", re.I
)
_SECOND_THOUGHT = re.compile(r"\b(?:wait|actually|correction|mistake|oops|recheck\w*|on second thought)\b", re.I)


def tidy(answer: str) -> str | None:
    text = answer.strip()
    text = (text if text.count("|") == 2 and text[0] == text[-1] and " " not in text else text.strip("|")).strip()
    return text if text and not _PLACEHOLDER.fullmatch(text) else None


def _last(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    return list(pattern.finditer(text))[-_LAST:]


def _in_json(text: str) -> Found:
    """Field by field, so that an object which the cap cut later on still gives its answer."""
    for field in _last(_FIELD, text):
        if value := _FIELD_VALUE.match(text, field.end()):
            answer = value[value.lastgroup or 0]
            if value["string"]:
                with suppress(ValueError):
                    answer = json.loads('"' + _UNESCAPED_LATEX.sub(r"\\\\", answer) + '"', strict=False)
            yield field.end(), answer.replace('"', "") if value["list"] else answer
    yield from ((match.start(), f"{match[1]}/{match[2]}") for match in _last(_FRACTION, text))


def _enclosed(text: str, spans: Iterable[tuple[int, int, int]]) -> Found:
    """Boxes or tags, by where each opens and where its content starts and ends. A list of them is one answer."""
    listed: list[str] = []
    previous_end = 0
    for opening, start, end in list(spans)[-_LAST:]:
        if not _ENCLOSES_CONFIDENCE.search(before(text, opening)):
            joint = _JOINT.fullmatch(text, previous_end, opening)
            listed = [*listed, joint[1], text[start:end]] if joint and listed else [text[start:end]]
            previous_end = end
            yield start, "".join(listed)


def _up_to(ending: re.Pattern[str], text: str, start: int, truncated: bool) -> str:
    """Display maths, or the text up to `ending`. One that runs into the cap may have lost its end: 12 of 125."""
    if maths := _DISPLAY_MATHS.match(text, start, start + 2000):
        return maths[1] or maths[2]
    end = ending.search(text, start)
    cut = truncated and (end is None or text[end.start() :] == ".")
    return "" if cut else text[start : end.start() if end else None]


def _after_labels(text: str, truncated: bool) -> Found:
    for label in _last(_LABEL, text):
        lead = before(text, label.start())
        opens_line = not re.search(r"\w", lead.rpartition("\n")[2])
        is_label = opens_line if label["heading"] else label["final"] or _LABEL_MAY_FOLLOW.search(lead)
        if is_label and not _ABOUT_CONFIDENCE.search(lead):
            start = len(text) - len(text[label.end() :].lstrip("} \n"))
            yield start, _OTHER_LABEL.sub("", _up_to(_LINE_END, text, start, truncated))


def _after_other_labels(text: str, truncated: bool) -> Found:
    return ((label.end(), _up_to(_LINE_END, text, label.end(), truncated)) for label in _last(_OTHER_LABEL, text))


def _in_prose(text: str, truncated: bool, marked_at: int | None) -> Found:
    """After a marked answer, a sentence counts only if it is final, or comes with second thoughts."""
    for phrase in _last(_IN_PROSE, text):
        if marked_at is not None:
            revises = phrase["final"] or _SECOND_THOUGHT.search(text, marked_at, phrase.start())
            if phrase.start() < marked_at or not revises or _DESCRIBES.match(text, phrase.end()):
                continue
        if not _ABOUT_CONFIDENCE.search(before(text, phrase.start())):
            yield phrase.end(), _up_to(_SENTENCE_END, text, phrase.end(), truncated)


def _latest(*finders: Found) -> tuple[int, str] | None:
    answers = [(at, answer) for finder in finders for at, raw in finder if (answer := tidy(raw))]
    return max(answers, default=None)


def final_answer(text: str, truncated: bool) -> str | None:
    tags = ((tag.start(), *tag.span(1)) for tag in _TAGGED.finditer(text))
    other = list(_after_other_labels(text, truncated))
    short = ((at, answer) for at, answer in other if len(answer.split()) <= 3)  # A long one may be a comment.
    marked = _latest(
        _enclosed(text, tags), _enclosed(text, boxes(text)), _in_json(text), _after_labels(text, truncated), short
    ) or _latest(iter(other))
    found = _latest(_in_prose(text, truncated, marked[0] if marked else None)) or marked
    return found[1] if found else None
