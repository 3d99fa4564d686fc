"""Names and other short texts, matched as whole words. One that is only found in a longer answer is doubtful."""

import re

from caldrift.answers.text import DENIAL, NEARBY, before
from caldrift.answers.verdict import WRONG, Verdict

_WORD = re.compile(
    r"""
      \d+(?:[.:/]\d+)+                                   # 1:00 is no part of 11:00, nor 3.1 of 3.1.4
    | [^\s!-&(-/:-@\[-^`{-~“”«»…。、]+[+\#]*             # Letters of any script, with the signs of C++ and C#
    | [,;()=<>^+*] | (?<!\w)-(?=\d)
    """,
    re.X,
)
_OPERATOR = r"[<>^+*-]"
_NOT_OFFERED_AFTER = re.compile(  # What comes before a name that is mentioned, but not given as the answer.
    rf"""(?:
      \bor[ ](?:maybe[ ]|perhaps[ ]|possibly[ ]|the[ ])?                                  # Bergen or Oslo
    | \b(?:although|though|whereas|despite|unlike)[ ](?:[^,;() ]+[ ])*                    # although some say Oslo
    | \b(?:many|some|people|often)[ ](?:say|think|believe|assume|guess)[ ](?:\w+[ ]){{0,3}}
    | \b(?:new|old|(?:north|south|east|west)(?:ern)?|equatorial|central|upper|lower|non|anti)[ ]  # South Sudan
    | {_OPERATOR}[ ]
    )$""",
    re.X,
)
_NOT_OFFERED_BEFORE = re.compile(
    rf"""
      [ ](?:is|was|are)[ ]?(?:not\b|n't|wrong|incorrect)     # Oslo is not the answer
    | (?:[ ],(?:[ ]\w+)?)*[ ]or[ ]                           # Oslo, Bergen or Bodø
    | [ ]{_OPERATOR}
    """,
    re.X,
)
_SECOND_NAME = re.compile(r" , or (?!maybe|perhaps|possibly)((?:\S+ ){1,4}), (?=(?:is|was|are|were|has|which)\b)")


def words(text: str) -> str:
    text = re.sub(r"(?<=\d) ?: ?(?=\d)", ":", re.sub(r"(?<=\d)(?: to | - )(?=\d)", "-", text.replace("&", " and ")))
    return " ".join(word for found in _WORD.findall(text) if (word := found.strip("'")))


def bare(text: str) -> str:
    """A name's words, without its article and punctuation."""
    return re.sub(r"^(?:the|an?) ", "", " ".join(re.sub("[,;()]", " ", words(text)).split()))


def is_name(answer: str, gold: str) -> Verdict:
    name = bare(gold)
    if not name:
        return WRONG
    if (whole := bare(answer)) in (name, f"not {name}"):
        return Verdict(whole == name)
    text = _SECOND_NAME.sub(r" ( \1) ", words(answer))  # "Iron, or Fe, is ..." offers one thing.
    if not set(name.split()) <= {*text.split(), *text.replace("'s ", " ").removesuffix("'s").split()}:
        return WRONG
    mentions = list(re.finditer(rf"(?<!\S){' (?:[,;()] )?'.join(map(re.escape, name.split()))}(?:'s)?(?!\S)", text))
    for mention in mentions:
        lead, tail = before(text, mention.start()), text[mention.end() : mention.end() + NEARBY]
        if not (DENIAL.search(lead) or _NOT_OFFERED_AFTER.search(lead) or _NOT_OFFERED_BEFORE.match(tail)):
            return Verdict(True, doubtful=True)
    return Verdict(False, doubtful=bool(mentions))
