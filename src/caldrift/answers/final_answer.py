"""The answer that a reply ends on. Each way of marking one has a finder, and the last mark wins."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from caldrift.answers.confidence import LABEL as CONFIDENCE_LABEL
from caldrift.answers.text import NEARBY, before, boxes

Found = Iterator[tuple[int, str]]  # Where an answer starts, and its text.
_LAST = 50  # Only so many marks of a kind are read, which keeps the time linear.

CONFIDENCE_LINE = re.compile(rf"\W{{0,9}}{CONFIDENCE_LABEL}[ ]?[:=>]", re.I | re.X)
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
_LABEL = re.compile(r"\b(?:(?:my |the )?(?P<final>final )|exact )?answer(?:\}? ?[:=]|(?P<heading> ?\n| [-–—] ))", re.I)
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
_IN_PROSE = re.compile(r"\b(?P<final>final )?answer(?: is\b:?|:| should be\b)\s*", re.I)
_SENTENCE_END = re.compile(
    r"""
      (?! (?:(?<=\b[A-Z])|(?<=\b(?:Dr|Mr|Ms|St|Mt|Jr))|(?<=\bMrs))\.[ ]   # An initial, if the rest of a name follows:
          (?!(?:However|Therefore|Thus|Hence|So|Also|Yes|No|Wait|Actually|It|This|That|There|The|He|She|They)\b)
          (?:[a-z] | (?:[A-Z][\w'-]*\.?[ ]){0,3}[A-Z][\w'-]*
             (?:[.,;!\n]|[ ](?:[(|]|(?:who|with|of|from)\b)|\Z)) )
      [.!](?:\s|\Z)
    | ,?[ ](?:and[ ]I|with)\b | [ ]?\| | \n | ,?[ ]\(?(?i:confidence)[ ]?:
    """,
    re.X,
)
_ABOUT_CONFIDENCE = re.compile(
    r"(?:confiden\w+|certainty|probability)(?: level| score)? (?:in|of|for|that) (?:\w+ ){0,3}\Z", re.I
)
_PREAMBLE = re.compile(  # Its second word is in lower case, unlike that of "Let's Dance" or "We Are the World".
    r"(?:Okay|Sure|Certainly|Of course|Alright)!$|"
    r"(?:(?:Okay|OK|Sure|Well|Alright)[,.!] )?(?:[Ll]et(?:'s| us| me) [a-z]|First,? (?:we|I|let)\b|First, [a-z]"
    r"|Step 1\b|We (?:first|need|can|will|start|begin|must|are given|know)\b"
    r"|I(?:'ll| will| need to) (?!go|say|pick|choose)[a-z]"
    r"|To (?:find|solve|determine|calculate|compute|answer|work)\b|Here(?:'s| is) (?:how|(?:my|the) (?:reason|work)))"
)
_KINDS = {
    "letter": re.compile(r"(?:[Oo]ption )?\(?[A-Z](?:[).,]|$| \(| because)"),
    "number": re.compile(r"(?:[a-z] ?= ?|\$|\\\()*(?:-?\$?\d|\\[dt]?frac|\\sqrt)"),
    "yes or no": re.compile(r"(?:yes|no|true|false)(?:[.,]|$)", re.I),
    "name": re.compile(r"(?:the )?[A-Z][\w'.-]*(?: (?:[A-Z][\w'.-]*|of|de|da|van|von))*(?:[.,]|$)"),
}
_GIVES_A_REASON = re.compile(
    r"\b(?:follows from|since|because|using|uses|applying|recall(?: that)?"
    r"|(?:formula|identity|law|theorem|rule)(?: is)?)"
    r":?[\s$\\(\[]*\\boxed ?\{\Z",
    re.I,
)
_SPACING = r"(?:[\s${}]|\\(?:q?quad|text|[,; ()\[\]]))*"
_JOINT = re.compile(rf"(?:</\w+>)?{_SPACING}(?:,{_SPACING})??(,|or|and){_SPACING}")
_ENCLOSES_CONFIDENCE = re.compile(rf"{CONFIDENCE_LABEL}\}}?[ ]?[:=][\s$\\(\[}}]*\Z", re.I | re.X)
_DESCRIBES = re.compile(
    r"(?:based|derived|supported|well|unchanged|the same|still|(?:in)?correct\b|right\b|not\b)", re.I
)
_ADMITS = re.compile(
    r"\b(?:oops|scratch that|correction|my (?:mistake|error|bad)"
    r"|I (?:made an? (?:\w+ )?(?:mistake|error)|was wrong|forgot"
    r"|overlooked|meant|mis[a-z]+|dropped|(?:double-)?counted)"
    r"|(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not right)|wait,? no)\b",
    re.I,
)
_SECOND_THOUGHT = re.compile(
    rf"\b(?:wait|actually|mistake|recheck\w*|on second thought|on reflection)\b|{_ADMITS.pattern}", re.I
)
_WORKING = re.compile(r"=|\d (?:times|plus|minus|[x×*]) \d")
_CONCLUDES = re.compile(r"(?:\b(?:so|thus|therefore|hence),? the|\bcorrect) \Z", re.I)
_CORRECTS = re.compile(
    r"(?:\b(?:(?:it|that|this|result) (?:should|must) (?:be|have been)"
    r"|(?<!think )(?<!say )it(?:'s| is)(?: actually| really)?"
    r"|(?:correct|right|actual) \w+ is|I meant|make that|correction:)"
    r"|(?P<result>\b(?:is|are|be|get|gives|makes|leaves)| =)) (?:actually )?",
    re.I,
)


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
            if listed and opening - previous_end < NEARBY and (joint := _JOINT.fullmatch(text, previous_end, opening)):
                listed += [", " if joint[1] == "," else f" {joint[1]} ", text[start:end]]
            else:
                listed = [text[start:end]]
            previous_end = end
            yield start, "".join(listed)


def _up_to(ending: re.Pattern[str], text: str, start: int, truncated: bool) -> str:
    """Display maths, or the text up to `ending`. One that runs into the cap may have lost its end: 12 of 125."""
    if maths := _DISPLAY_MATHS.match(text, start, start + 2000):
        return maths[1] or maths[2]
    end = ending.search(text, start)
    cut = truncated and (end is None or text[end.start() :] == ".")
    return "" if cut else text[start : end.start() if end else None]


def _heads_working(text: str, start: int, line: str) -> bool:
    """Whether what follows "Answer:" only opens some working, which goes on below."""
    below = text[start : start + 2000].partition("\n")[2].strip()
    return bool(_PREAMBLE.match(line) and below and not CONFIDENCE_LINE.match(below))


def _after_labels(text: str, truncated: bool) -> Found:
    for label in _last(_LABEL, text):
        lead = before(text, label.start())
        opens_line = not re.search(r"\w", lead.rpartition("\n")[2])
        is_label = opens_line if label["heading"] else label["final"] or _LABEL_MAY_FOLLOW.search(lead)
        if is_label and not _ABOUT_CONFIDENCE.search(lead):
            start = len(text) - len(text[label.end() :].lstrip("} \n"))
            answer = _OTHER_LABEL.sub("", _up_to(_LINE_END, text, start, truncated))
            if answer.endswith(" is:"):
                yield start, _up_to(_LINE_END, text[start + len(answer) :].lstrip(), 0, truncated)
            elif not _heads_working(text, start, answer):
                yield start, answer


def _after_other_labels(text: str, truncated: bool) -> Found:
    return ((label.end(), _up_to(_LINE_END, text, label.end(), truncated)) for label in _last(_OTHER_LABEL, text))


def _kind(answer: str) -> str:
    """Roughly what an answer is. A correction is of the same kind as what it corrects."""
    return next((kind for kind, pattern in _KINDS.items() if pattern.match(answer)), "prose")


def _in_prose(text: str, truncated: bool, marked: tuple[int, str] | None) -> Found:
    """After a marked answer, a sentence counts only if it is final, concludes, or comes with second thoughts."""
    for phrase in _last(_IN_PROSE, text):
        lead, answer = before(text, phrase.start()), _up_to(_SENTENCE_END, text, phrase.end(), truncated)
        if _heads_working(text, phrase.end(), answer):
            continue
        if marked:
            at, earlier = marked
            is_wordy = len(earlier.split()) > max(4, len(answer.split())) and _kind(earlier) == "prose"
            concludes = _kind(answer) != "prose" and (
                is_wordy or (_CONCLUDES.search(lead) and _kind(answer) == _kind(earlier))
            )
            revises = phrase["final"] or concludes or _SECOND_THOUGHT.search(text, at, phrase.start())
            if phrase.start() < at or not revises or _DESCRIBES.match(text, phrase.end()):
                continue
        if not _ABOUT_CONFIDENCE.search(lead):
            yield phrase.end(), answer


def _corrections(text: str, truncated: bool, at: int, earlier: str) -> Found:
    """Second thoughts without the word "answer", as in "Wait, it should be 11". After an admitted error, any result."""
    if not (doubt := _SECOND_THOUGHT.search(text, at)) or _kind(earlier) == "prose":
        return
    for phrase in list(_CORRECTS.finditer(text, doubt.start()))[-_LAST:]:
        answer = re.split(r",? (?:not|rather than|instead)\b", _up_to(_SENTENCE_END, text, phrase.end(), truncated))[0]
        may_correct = not phrase["result"] or _ADMITS.search(text, at, phrase.start())
        is_alone = len(answer.split()) <= 3 and not _WORKING.search(answer) and _kind(answer) == _kind(earlier)
        if may_correct and is_alone and not re.search("confiden", before(text, phrase.start())[-30:], re.I):
            yield phrase.end(), answer


def _latest(*finders: Iterable[tuple[int, str]]) -> tuple[int, str] | None:
    answers = [(at, answer) for finder in finders for at, raw in finder if (answer := tidy(raw))]
    return max(answers, default=None)


def _explains(text: str, box: tuple[int, str], labelled: tuple[int, str] | None) -> bool:
    """Whether a box that follows an answer is a step of its explanation, and not a new answer."""
    at, content = box
    if _GIVES_A_REASON.search(before(text, at)):
        return True
    if not labelled or at < labelled[0] + len(labelled[1]) or _SECOND_THOUGHT.search(text, labelled[0], at):
        return False
    kind = _kind(labelled[1])
    is_formula = bool(re.search(r"=.*(?<![\\a-z])[A-Za-z]|[<>≤≥]|\\[lg]eq?\b", content))
    return kind != "prose" and (is_formula or (kind == "letter" and not re.search(r"\b[A-Z]\b", content)))


def _marked(text: str, truncated: bool) -> tuple[int, str] | None:
    tags = ((tag.start(), *tag.span(1)) for tag in _TAGGED.finditer(text))
    other = list(_after_other_labels(text, truncated))
    short = ((at, answer) for at, answer in other if len(answer.split()) <= 3)  # A long one may be a comment.
    labelled = _latest(_enclosed(text, tags), _in_json(text), _after_labels(text, truncated), short)
    boxed = list(_enclosed(text, boxes(text)))
    answers = [box for box in boxed if not _explains(text, box, labelled)]
    return _latest(answers, [labelled] if labelled else []) or _latest(boxed) or _latest(other)


def final_answer(text: str, truncated: bool) -> str | None:
    marked = _marked(text, truncated)
    found = _latest(_in_prose(text, truncated, marked)) or marked
    return (_latest(_corrections(text, truncated, *found)) or found)[1] if found else None
