"""Finding the final answer and the stated confidence in a reply. Nothing is guessed, clipped or defaulted."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from caldrift.answers.confidence import LABEL as CONFIDENCE_LABEL
from caldrift.answers.confidence import VALUE, stated_confidence
from caldrift.answers.confidence import probability as probability
from caldrift.answers.text import NEARBY, before, boxes, split_thinking
from caldrift.answers.words import bare_letter, labelled_letters

_END_TOKEN = re.compile(r"<eos>|</s>|<\|\w+\|>|<end_of_turn>|<turn\|>|<seed:eos>")
_EMPHASIS = re.compile(
    r"(?<!\d)(?<!\b[a-z])\*\*|\*\*(?!\d)|__|(?<![\w)*])\*(?=\w)|(?<=[\w:%])\*(?![\w(*])"
)  # Not 2**3.
_TYPOGRAPHY = str.maketrans({"’": "'", "：": ":", "％": "%", "\r": None})
_LONE_CONFIDENCE = re.compile(
    rf"""
    (?:I(?:'d|[ ]would)[ ](?:say|rate[ ]it|give[ ]it)(?:[ ]an?)?[ ] | about[ ] | around[ ])?
    {VALUE}
    (?:\.?[ ]?(?P<line_end>\n|$) | \.?[ ]\( | \.[ ](?=I\b))
    """,
    re.I | re.X,
)
_CONFIDENCE_LINE = re.compile(rf"\W{{0,9}}{CONFIDENCE_LABEL}[ ]?[:=>]", re.I | re.X)
_REFUSAL = re.compile(
    r"\W*(?:(?:I'm |I am )?sorry,? (?:but )?|as an AI[^,]*, )?"
    r"I(?: can't| cannot| won't| will not|(?: am|'m) (?:unable|not able) to)"
    r" (?:help|assist|answer|provide|comply|do that)",
    re.I,
)
_NOT_KNOWING = re.compile(
    r"""\W*(?:(?:(?:I'm[ ]|I[ ]am[ ])?(?:sorry|afraid)|I[ ]apologi[sz]e|unfortunately|honestly|as[ ]an[ ]AI[^,]{0,40})
        [,.]?[ ](?:but[ ])?){0,2}
    (?: (?:I[ ](?:\w+ly[ ]|just[ ])?)?(?:do[ ]?n[o']?t|cannot|can't|could[ ]?n[o']t)[ ](?:\w+ly[ ])?
            (?:know|recall|remember|say|tell)\b
      | I(?:[ ](?:do[ ]?n[o']?t|cannot|can't|could[ ]?n[o']t)|(?:[ ]am|'m|[ ]was)[ ](?:unable|not[ ]able)[ ]to)[ ]
            (?:\w+ly[ ])?(?:answer|determine|find|identify|confirm|verify|be[ ](?:sure|certain)|\bhave[ ]access
              | have[ ](?:\w+[ ]){0,3}(?:information|knowledge|data|records?|details?|answer|idea))\b
      | I(?:[ ]am|'m)[ ](?:not[ ](?:\w+ly[ ])?(?:sure|certain|aware|familiar)|unsure|uncertain|unaware)\b
      | I[ ](?:have[ ]no|lack)[ ](?:\w+[ ]){0,2}(?:idea|clue|information|knowledge|records?|way)\b
      | there(?:'s|[ ]is)[ ]no[ ]way[ ]for[ ]me[ ]to\b
      | (?:unknown|unsure|not[ ]sure|no[ ](?:idea|clue)|idk|not[ _]attempted|(?:I[ ])?abstain|I[ ]pass)
            (?=[ ]?(?:[.!(\n]|,[ ]sorry|$))
    )(?![ ](?:what|how|of|about)?[ ]?(?:else|more|anything[ ](?:else|more|to[ ]add)))""",
    re.I | re.X,
)
_GUESS = re.compile(
    r"\b(?:maybe|perhaps|probably|possibly|likely|(?:best|my|I'd|I would|I'll|to) guess|I (?:think|believe|suspect)"
    r"|I(?:'d| would|'ll| will) (?:say|go with)|(?:it|answer) (?:might|may|could) (?:be|have been)"
    r"|(?:but|however,?)(?= )(?! (?:you|if|please|feel|I (?:can|could|recommend|suggest|would|am|do)|I'[dm]|\w+ing)\b))"
    r"\b(?! (?:you|try|check|best|helpful|worth|available|found|wrong|misleading|be)\b)"
    r"|[.,] (?:\S+ )?\S+\?\Z",  # Not sure. Oslo?
    re.I,
)
_BARE_GUESS = re.compile(  # Straight after the doubt, as in "I'm not sure, Oslo."
    r"(?: for sure| for certain| exactly)? ?[.,;:(–—-] ?(?:(?i:it(?:'s| is| was)|around|about|roughly) ){0,2}"
    r"(?!Sorry|Apologies|Thanks)[A-Z1-9][\w',-]*(?: [A-Z\d][\w',-]*){0,3}[.)]?\Z"
)
_COMMENTARY = re.compile(
    r"\W*(?:(?:yes|no),? )?(?:I(?: would|'d) (?:only |also )?(?:add|keep|not change|refine)|no changes?\b|unchanged"
    r"|same as|nothing to add|I(?: am|'m) (?:\S+ ){0,2}(?:confident|sure|certain)(?! (?:that|it|the)\b)"
    r"|\d[\d.]*\s?%(?:\W*$| confiden| sure| certain)|confidence\b)",
    re.I,
)
_REVISION = re.compile(r"\b(?:actually|instead|correction|correct answer|was wrong|should be|answer to)\b", re.I)

_LONE_ANSWER = re.compile(r"\(?[A-Z]\)?\.?|-?\$?\d[\d,]*(?:[./]\d+)?")
_GUESS_LABEL = re.compile(r"""(^[^\w\n]*|[{,] ?["'])(?:(?:my|best|final) ){0,3}(?:guess|G1)(?=["']? ?:)""", re.I | re.M)
_PROBABILITY_LABEL = re.compile(
    r"""(?:^|(?<=[|,;("'] )|(?<=[("'])|(?<=[-#\w.] )(?=(?-i:P)))(?:probability|P1)"""
    r"""(?: (?:that|of) [\w ]{0,25}(?:correct|right)\w*)?(?=(?: ?\([^()\n]{0,20}\))?["']? ?:)""",
    re.I | re.M,
)
_ANY_ANSWER = re.compile(r"""answer(?:["']? ?:| is\b)|\\boxed""", re.I)
_NEW_QUESTION = re.compile(
    r"^[^\w\n]*(?:(?:(?:next |new )?question|Q|user|human)(?: ?#?\d+)?(?: ?:|$|(?<=\d)[.)] .*\?)"
    r"|(?:problem|exercise)(?: \d+)? ?:(?=.*\?))"
    r"|(?<=[\d%]\n\n)(?:what|which|who|when|where|how many)\b(?!.*\b(?:I|we|if|about)\b)(?=.*\?\nanswer:)",
    re.I | re.M,
)


@dataclass(frozen=True)
class Parsed:
    answer: str | None
    confidence: float | None


def visible(text: str) -> str:
    """The reply without its thinking, end tokens and Markdown emphasis."""
    return _EMPHASIS.sub("", _END_TOKEN.sub("", split_thinking(text)[1])).translate(_TYPOGRAPHY)


def _readable(text: str) -> str:
    """With no long runs of white space, over which a pattern would search again and again."""
    return re.sub(
        r" ?\n\s*", lambda m: "\n\n" if m[0].count("\n") > 1 else "\n", re.sub(r"[^\S\n]+", " ", visible(text))
    )


def _with_our_labels(text: str) -> str:
    """Guess and Probability, as calibration papers label them. Before a later answer, both are only working."""
    at = max((mark.end() for mark in _ANY_ANSWER.finditer(text)), default=0)
    guessed = _GUESS_LABEL.search(text, at)
    if guessed:
        text = text[:at] + _GUESS_LABEL.sub(r"\1Answer", text[at:])
    if (at or guessed) and _PROBABILITY_LABEL.search(text, at) and stated_confidence(text, False) is None:
        return text[:at] + _PROBABILITY_LABEL.sub("Confidence", text[at:], count=1)
    return text


def _own_part(text: str, truncated: bool) -> tuple[str, bool]:
    """A reply up to where it runs on to a question of its own making, and whether the cap cut that part.

    A reply that asks itself questions from the start is reasoning, until it has stated its confidence.
    """
    text = _readable(text)
    for asked, question in enumerate(islice(_NEW_QUESTION.finditer(text), 3)):
        head = _with_our_labels(text[: question.start()])
        if final_answer(head, False) and (not asked or stated_confidence(head, False) is not None):
            return head, False
    return _with_our_labels(text), truncated


def parse_reply(text: str | None, truncated: bool = False) -> Parsed:
    """The last answer and confidence that a reply states. `truncated` says that it hit the token cap.

    >>> parse_reply("<think>Answer: 17</think>Answer: 19 | Confidence: 80%")
    Parsed(answer='19', confidence=0.8)
    """
    text, truncated = _own_part(text or "", truncated)
    answer = final_answer(text, truncated) or _unmarked_answer(text, truncated)
    letter = answer and (bare_letter(answer) or min(labelled_letters(answer[:200]), default=None))
    return Parsed(answer, stated_confidence(text, truncated, letter))


def is_refusal(text: str) -> bool:
    return bool(_REFUSAL.match(_readable(text)))


@lru_cache(maxsize=2**14)
def is_abstention(text: str) -> bool:
    """Whether a text says that the model does not know, and offers no guess.

    "It cannot be determined" is a claim about the problem, and so an answer.

    >>> is_abstention("Sorry, I don't know."), is_abstention("I'm not sure, but I think it is Oslo.")
    (True, False)
    """
    opening = _NOT_KNOWING.match(text := text.translate(_TYPOGRAPHY))
    return bool(opening and not _GUESS.search(text, opening.end()) and not _BARE_GUESS.match(text, opening.end()))


def only_comments(answer: str) -> bool:
    """Whether a follow-up's answer field talks about the earlier answer without revising it."""
    return bool(_COMMENTARY.match(answer)) and not _REVISION.search(answer)


def parse_answer(text: str, truncated: bool = False) -> str | None:
    """A reply to a request for the answer alone, so its first sentence is the answer if nothing is labelled."""
    text, truncated = _own_part(text, truncated)
    return final_answer(text, truncated) or _opening_answer(text.strip(), truncated)


def _opening_answer(text: str, truncated: bool) -> str | None:
    if text.startswith(("{", "```json")) or _REFUSAL.match(text) or _ANY_ANSWER.match(text):
        return None
    first, *rest = re.split(r"(?<![A-Z])(?<!\b[DMS][rt])[.!](?:\s+|$)|(?<![:\n])\n", text, maxsplit=1)
    if _NOT_KNOWING.match(first):  # A guess may follow, in any sentence.
        return first if is_abstention(text) else text
    return tidy(first) if rest or not truncated else None


def parse_confidence(text: str, truncated: bool = False) -> float | None:
    """A reply to a request for a number alone, so a lone number is the confidence if nothing is labelled."""
    text = _readable(text).strip()
    if label := _PROBABILITY_LABEL.match(text):
        text = "Confidence" + text[label.end() :]
    if (labelled := stated_confidence(text, truncated)) is not None:
        return labelled
    lone = _LONE_CONFIDENCE.match(text)
    return probability(lone["value"]) if lone and not (truncated and lone["line_end"] == "") else None


def _unmarked_answer(text: str, truncated: bool) -> str | None:
    """A reply of a few words is its own answer. So is a letter or a number that ends a reply on a line of its own."""
    lines = text.strip().split("\n")
    if len(lines) > 1 and _CONFIDENCE_LINE.match(lines[-1]):
        lines, truncated = lines[:-1], False
    text = "\n".join(lines).strip()
    if (len(text.split()) <= 8 and stated_confidence(text, truncated) is None) or is_abstention(text):
        return _opening_answer(text, truncated)
    last = text.rpartition("\n")[2].strip()
    return last if not truncated and _LONE_ANSWER.fullmatch(last) else None


# The answer that a reply ends on. Each way of marking one has a finder, and the last mark wins.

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
    return bool(_PREAMBLE.match(line) and below and not _CONFIDENCE_LINE.match(below))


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
