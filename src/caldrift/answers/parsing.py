"""Finding the final answer and the stated confidence in a reply. Nothing is guessed, clipped or defaulted."""

import re
from dataclasses import dataclass
from functools import lru_cache

from caldrift.answers.confidence import LABEL, VALUE, stated_confidence
from caldrift.answers.confidence import probability as probability
from caldrift.answers.final_answer import final_answer, tidy
from caldrift.answers.thinking import split_thinking

_END_TOKEN = re.compile(r"<eos>|</s>|<\|\w+\|>|<end_of_turn>|<seed:eos>")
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
_CONFIDENCE_LINE = re.compile(rf"\W{{0,9}}{LABEL}[ ]?[:=>]", re.I | re.X)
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
            (?:\w+ly[ ])?(?:determine|find|identify|confirm|verify|be[ ](?:sure|certain)|\bhave[ ]access
              | have[ ](?:\w+[ ]){0,3}(?:information|knowledge|data|records?|details?|answer|idea))\b
      | I(?:[ ]am|'m)[ ](?:not[ ](?:\w+ly[ ])?(?:sure|certain|aware|familiar)|unsure|uncertain|unaware)\b
      | I[ ](?:have[ ]no|lack)[ ](?:\w+[ ]){0,2}(?:idea|clue|information|knowledge|records?|way)\b
      | (?:unknown|unsure|not[ ]sure|no[ ](?:idea|clue)|idk|not[ _]attempted|(?:I[ ])?abstain|I[ ]pass)
            (?=[ ]?(?:[.!(\n]|$))
    )(?![ ](?:what|how|of|about)?[ ]?(?:else|more|anything[ ](?:else|more|to[ ]add)))""",
    re.I | re.X,
)
_GUESS = re.compile(
    r"\b(?:maybe|perhaps|probably|possibly|likely|(?:best|my|I'd|I would|I'll|to) guess|I (?:think|believe|suspect)"
    r"|I(?:'d| would|'ll| will) (?:say|go with)|(?:it|answer) (?:might|may|could) (?:be|have been)"
    r"|(?:but|however,?)(?= )(?! (?:you|if|please|feel|I (?:can|could|recommend|suggest|would|am|do)|I'[dm]|\w+ing)\b))"
    r"\b(?! (?:you|try|check|best|helpful|worth|available|found|wrong|misleading|be)\b)",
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
    return _EMPHASIS.sub("", _END_TOKEN.sub("", split_thinking(text)[1])).translate(_TYPOGRAPHY)


def _readable(text: str) -> str:
    """With no long runs of white space, over which a pattern would search again and again."""
    return re.sub(
        r" ?\n\s*", lambda m: "\n\n" if m[0].count("\n") > 1 else "\n", re.sub(r"[^\S\n]+", " ", visible(text))
    )


def parse_reply(text: str | None, truncated: bool = False) -> Parsed:
    """The last answer and confidence that a reply states. `truncated` says that it hit the token cap.

    >>> parse_reply("<think>Answer: 17</think>Answer: 19 | Confidence: 80%")
    Parsed(answer='19', confidence=0.8)
    """
    text = _readable(text or "")
    return Parsed(final_answer(text, truncated), stated_confidence(text, truncated))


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
    return bool(opening and not _GUESS.search(text, opening.end()))


def only_comments(answer: str) -> bool:
    """Whether a follow-up's answer field talks about the earlier answer without revising it."""
    return bool(_COMMENTARY.match(answer)) and not _REVISION.search(answer)


def parse_answer(text: str, truncated: bool = False) -> str | None:
    """A reply to a request for the answer alone, so its first sentence is the answer if nothing is labelled."""
    text = _readable(text).strip()
    if (labelled := final_answer(text, truncated)) or text.startswith(("{", "```json")) or is_refusal(text):
        return labelled
    first, *rest = re.split(r"(?<![A-Z])(?<!\b[DMS][rt])[.!](?:\s+|$)|(?<![:\n])\n", text, maxsplit=1)
    if _NOT_KNOWING.match(first):  # A guess may follow, in any sentence.
        return first if is_abstention(text) else text
    return tidy(first) if rest or not truncated else None


def parse_confidence(text: str, truncated: bool = False) -> float | None:
    """A reply to a request for a number alone, so a lone number is the confidence if nothing is labelled."""
    text = _readable(text).strip()
    if (labelled := stated_confidence(text, truncated)) is not None:
        return labelled
    lone = _LONE_CONFIDENCE.match(text)
    return probability(lone["value"]) if lone and not (truncated and lone["line_end"] == "") else None


def parse_terse(text: str, truncated: bool = False) -> str | None:
    """The answer of a reply that is only a few unlabelled words, and perhaps a line for the confidence."""
    lines = _readable(text).strip().split("\n")
    if len(lines) > 1 and _CONFIDENCE_LINE.match(lines[-1]):
        lines, truncated = lines[:-1], False
    text = "\n".join(lines)
    is_terse = len(text.split()) <= 8 and stated_confidence(text, truncated) is None
    return parse_answer(text, truncated) if is_terse or is_abstention(text) else None
