"""The confidence that a reply states. None is ever supplied or clipped, and no scale is guessed."""

import re

from caldrift.answers.text import NEARBY, before

VALUE = r"""
    (?P<value>(?>
        -?(?:\d{1,9}(?:[.,]\d{1,20})?|\.\d{1,20})
        (?:[ ]?(?:\\?%|per[ ]?cent\b) | [ ]?(?:/|out[ ]of)[ ]?\d{1,3}(?:\.0)?)?
    ))(?!\d)
    (?:(?![ ]?(?:-|–|to|or)[ ]?\d)                    # 80-90% is a range, and states no single confidence,
      |(?=[ ][-–][ ]\d{1,9}[ ](?!per)[a-z]))          # but "90% - 3 sources agree" is none.
"""
LABEL = r"""
    (?<![a-z])confidence
    (?P<kind>[ _-]?(?:level|score|rating|value|estimate|probability))?
    (?:[ ]in[ ](?:my|the|this)[ ](?:final[ ])?answer)?
    (?P<scale>
        [ _-]?(?:percent(?:age)?|pct|%|[01](?:-|_|_to_)10{0,2})                         # confidence_percent
      | [ ]?[(\[][^()\[\]\n]{0,30}[)\]]                                                  # Confidence (0-100)
      | ,?[ ](?:(?:on[ ]a[ ]scale[ ](?:of|from)|from)[ ][01](?:-|[ ]to[ ])|out[ ]of[ ])10{0,2}  # Confidence out of 10
    )?
"""
_OPENING = r"""(?:
      ["'\[(~≈$ \n}] | \\[(\[] | \\boxed\{ | \\text\w{0,2}\{ | <answer>
    | about | around | approximately | (?:very[ ])?(?:high|medium|moderate|low)[ ]\(
){0,12}"""
_LABELLED = [
    re.compile(pattern, re.I | re.X | re.M)
    for pattern in (
        rf"<{LABEL}>\s*(?:{VALUE})?",
        rf"""{LABEL}["'}}]?[ ]?[:=]{_OPENING}(?:{VALUE})?""",
        rf"^[#> ]{{0,9}}{LABEL}(?:[ ]?\n|[ ][-–—][ ]){_OPENING}{VALUE}",  # A heading.
    )
]
_IN_A_SENTENCE = [
    re.compile(pattern, re.I | re.X)
    for pattern in (
        rf"{LABEL}(?P<object>[ ](?:in|of|for|that)[ ][\w ]{{1,30}}?)??[ ](?:is|of|at|as)[ ]"
        rf"(?:(?:about|around|a)[ ]|(?:\w+[ ])?(?:high|medium|moderate|low)(?:[ ]\(|[,:][ ]|,?[ ]at[ ]))?{VALUE}",
        rf"(?<![\w.,–-])(?<!\d[ ]to[ ]){VALUE}[ ](?:confident|sure|certain|confidence)\b",
    )
]
_DISOWNED = re.compile(r"(?:\bnot|n't|cannot|never|less than|nobody|no one)\b[\w ]{0,20}$")
_TEMPLATE = re.compile(r"[\[<]?(?:0-100|N|X+)\b")
_STATISTICS = re.compile(
    r"confidence (?:interval|bound|limit|band|region|coefficient)|\bmargin\b|\bat (?:an? |the )?[\d.]+ ?% confidence"
    r"|\b(?:true|population|sample) (?:mean|proportion|size|value|parameter)|\b[zt][- ](?:score|value)|critical value"
    r"|% confidence level\b(?! in)",
    re.I,
)
_OTHERS = (
    r"(?:(?:the|any|an?|each|all|either|one|of|my) ){0,3}(?:rest|(?:an)?others?|remaining|alternatives?|rejected)\b"
)
_OF_OTHERS = re.compile(rf" (?:(?:in|about|for|that) (?:{_OTHERS}|them\b)|(?:that )?they are (?:right|correct))")
_ON_OTHERS = re.compile(rf"\W*(?:(?:as )?for {_OTHERS}|alternative\b|runner-up|second (?:guess|choice))", re.I)
_OF_A_LETTER = re.compile(r" (?:in|about|for|that) (?:option |choice |it is |it's )?\(?(?!I[' ])([A-Z])\b")
_ON_A_LETTER = re.compile(r"\W*(?:(?:[Ff]or )?[Oo]ption \(?([A-Z])\b|([A-Z])[):])")
_SENTENCE_END = re.compile(r"[.!?]\s|\n")


def probability(stated: str, scale: float | None = None) -> float | None:
    """0.85, 0,85, 85%, 8.5/10 and 85 as 0.85. Without a `scale`, a bare number from 1 to 10 has no clear one."""
    match = re.fullmatch(
        r"(\d+(?:[.,]\d+)?|[.,]\d+) ?(?:(\\?%|per ?cent)|(?:/|out of) ?(\d+(?:\.0)?))?", stated.strip().lower()
    )
    if not match:
        return None
    value = float(match[1].replace(",", "."))
    if match[2] or match[3]:
        scale = float(match[3] or 100)
    elif scale is None:
        scale = 100 if value > 10 else 1
    elif scale > 1 and 0 < value < 1:  # 0.9 "out of 100" may well mean 90%.
        return None
    return round(value / scale, 12) if scale and value <= scale else None


def _scale(match: re.Match[str]) -> float | None:
    named = (match.groupdict().get("scale") or "").lower()
    if top := re.search(
        r"(?:\b[01](?:\.0)?%? ?(?:-|–|to) ?|out of |/)(\d+)", named.replace("_", " ").replace("0 1", "0-1")
    ):
        return float(top[1])
    return 100 if re.search("%|percent|pct", named) else None


def _is_of_another_answer(text: str, match: re.Match[str], letter: str | None) -> bool:
    """Whether a confidence is in an option that the reply rejects. `letter` is the option that it picks."""
    line = before(text, match.start()).rpartition("\n")[2]
    lead, parts = _SENTENCE_END.split(line)[-1], match.groupdict()
    about = parts.get("object") or text[match.end() : match.end() + NEARBY]
    if _OF_OTHERS.match(about) or _ON_OTHERS.match(lead) or re.search(_OTHERS, parts.get("scale") or ""):
        return True
    named = _OF_A_LETTER.match(about) or _ON_A_LETTER.match(lead)
    return bool(letter and named and named[named.lastindex or 0] != letter)


def _is_own(text: str, match: re.Match[str]) -> bool:
    """Whether a sentence gives the model's confidence in its answer, and not a statistic or an earlier belief."""
    lead = _SENTENCE_END.split(before(text, match.start()))[-1]
    tail = _SENTENCE_END.split(text[match.end() : match.end() + NEARBY])[0]
    return not (_STATISTICS.search(lead + match[0] + tail) or lead.endswith(" was "))


def _matches(patterns: list[re.Pattern[str]], text: str, letter: str | None) -> list[re.Match[str]]:
    found = (m for pattern in patterns for m in pattern.finditer(text) if not _DISOWNED.search(before(text, m.start())))
    return sorted((m for m in found if not _is_of_another_answer(text, m, letter)), key=lambda m: m.start())


def _chosen(text: str, letter: str | None) -> re.Match[str] | None:
    """The last labelled confidence. Failing one, the first in the last sentence that has any."""
    # In a statistics problem, a "confidence level" that comes before the answer is one of the givens.
    givens = text.lower().rfind("answer") if _STATISTICS.search(text) else 0
    for match in reversed(_matches(_LABELLED, text, letter)):
        is_given = match.start() < givens and "level" in (match["kind"] or "").lower()
        if not is_given and (match["value"] or not _TEMPLATE.match(text, match.end())):
            return match
    stated = [match for match in _matches(_IN_A_SENTENCE, text, letter) if _is_own(text, match)]
    while len(stated) > 1 and not _SENTENCE_END.search(text, stated[-2].end(), stated[-1].start()):
        stated.pop()
    return stated[-1] if stated else None


def stated_confidence(text: str, truncated: bool, letter: str | None = None) -> float | None:
    """`letter` is the option that the reply picks, if it picks one."""
    match = _chosen(text, letter)
    if match is None or match["value"] is None:
        return None
    cut_off = truncated and not text[match.end() :].strip(".,/") and not match[0].endswith("%")
    return None if cut_off else probability(match["value"], _scale(match))
