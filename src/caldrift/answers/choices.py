"""Which option an answer picks, and whether it says yes or no."""

import re
from string import ascii_uppercase

from caldrift.answers.text import DENIAL, before

LETTERS = ascii_uppercase
_BARE = re.compile(r"(?:[-•] )?(?:option |choice )?[(\[<]? ?([a-z]) ?[)\]>]?[.:,]?", re.I)
_LABEL = re.compile(
    r"""
      ^\(?([A-Za-z])(?:\)|[.:][ ]|[ ]-[ ](?=\w\w))       # B) Oslo, b. Oslo or B - Oslo
    | ^([A-Z])[ ](?=\((?!or\b))                          # B (Oslo)
    | (?<=[ ])\(?([A-Z])\)                               # I pick (B) Oslo
    | \b(?i:option|choice|is:?)[ ]([A-Z])[.:][ ]         # Option B: Oslo
    """,
    re.X,
)
_ANOTHER_AT_ONCE = re.compile(r"[ ,]*(?:or|and|/) \(?([A-Z])\b")  # (A) or B
_ANOTHER_LABEL = re.compile(r"(?:\bor|\band|[,;]) (?:maybe |perhaps )?\(?([A-Z])\)")  # A) Oslo or B) Bergen
_ABOUT_OTHER_OPTIONS = re.compile(r"[ (]*(?:(?i:both|either|neither|all|none|only|options|statements)\b|\(?[A-Z]\))")
_ORDINARY_WORD = re.compile(r"\bI(?='| (?!or\b|and\b|is\b)[a-z])|^A(?= (?!or\b|and\b|is\b|because\b)[a-z])")
_LONE_CAPITAL = re.compile(r"(?<![\w'^+-])(?<!\d/)[A-Z](?![\w'+#^-]|/\d)")
_POLARITY = {"yes": True, "true": True, "no": False, "false": False}


def bare_letter(answer: str) -> str | None:
    match = _BARE.fullmatch(answer)
    return match[1].upper() if match else None


def labelled_letters(answer: str) -> set[str]:
    """The letter that labels an answer. What follows is the option's text, unless it offers another option."""
    for label in _LABEL.finditer(answer):
        if not DENIAL.search(before(answer, label.start())):
            rest = answer[label.end() :]
            others = _ANOTHER_AT_ONCE.match(rest) or (
                not _ABOUT_OTHER_OPTIONS.match(rest) and _ANOTHER_LABEL.search(rest)
            )
            return {label[label.lastindex or 0].upper(), *(others.groups() if others else ())}
    return set()


def letters_in_prose(answer: str) -> set[str]:
    prose = re.sub(r"(?:\b[Nn]ot|n't) \(?[A-Z]\b", "", _ORDINARY_WORD.sub("", answer))
    claim = re.split(r"\b(?:because|since)\b", prose)[0]
    return set(_LONE_CAPITAL.findall(claim) or _LONE_CAPITAL.findall(prose))


def polarity_of(word: str) -> bool | None:
    return _POLARITY.get(word)


def polarities_in(answer: str) -> set[bool]:
    """An opening yes or no decides. Otherwise each one counts that stands alone, unlike the no of "no idea"."""
    answer = re.sub(r"\bnot (true|false)\b", lambda m: "false" if m[1] == "true" else "true", answer)
    standalone = re.findall(r"\b(yes|no|true|false)\b(?! (?!or\b|and\b|it\b|because\b|since\b)[a-z])", answer)
    opening = re.match(r"(yes|no|true|false)[,.:;!]", answer)
    return {_POLARITY[word] for word in ([opening[1]] if opening else standalone)}
