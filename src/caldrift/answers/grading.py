"""Is an answer the right one? Never by substring: 15 is not 5, and "I do not know" is not "no"."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from caldrift.answers.numbers import Number, as_number, numbers_in

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ⁿ", "0123456789-+n")
_SYMBOLS = str.maketrans({"−": "-", "–": "-", "‑": "-", "⁄": "/", "’": "'", "—": " ; "})
_LATEX = {"times": "×", "cdot": "·", "Theta": "Θ", "Omega": "Ω", "left": "", "right": ""}
_NEGATED_BEFORE = re.compile(r"(?:\bnot|n't|\bnever|\bneither|\bnor|rather than|instead of)(?: (?:be|the|an?|in))* ?$")
_NEGATED_AFTER = re.compile(r"^ (?:is|was|are) ?(?:not\b|n't|wrong|incorrect)")
_BOUND = re.compile(r"(?<![a-z])(?:o|θ|theta|big-o) ?\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
_POLARITY = {"yes": True, "true": True, "no": False, "false": False}


def _clean(text: str) -> str:
    """Without markup, accents or typographic variants. Letter case is kept."""
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ⁿ]+", lambda m: "^" + m[0].translate(_SUPERSCRIPTS), text)
    text = unicodedata.normalize("NFKD", re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text))
    text = "".join(c for c in text if not "\u0300" <= c <= "\u036f").translate(_SYMBOLS)
    text = re.sub(r"\\[dt]?frac\s*(?:\{([^{}]*)\}|(\d))\s*(?:\{([^{}]*)\}|(\d))", r"\1\2/\3\4", text)
    text = re.sub(r"\\(?:boxed|text\w*|math\w+|operatorname)\b|\\[()\[\],;!]|\\(?=[%$ ])", "", text)
    text = re.sub(r"\\([A-Za-z]+)", lambda m: _LATEX.get(m[1], f" {m[1]}"), text)
    text = re.sub(r"\*\*|__|[`${}]", "", text)
    return re.sub(r"\s+", " ", text).strip(" *_\"'“”").rstrip(".!").strip(" *_\"'“”")


def _without_asides(text: str) -> str:
    return re.sub(r"\([^()]*\)", " ", text)


def _is_number(answer: str, gold: Number) -> bool:
    answer = re.sub(r"(?:\bnot|n't|rather than|instead of) (?:be )?\S+", " ", answer)
    if re.search(r"\b(?:more|less|fewer|greater) than\b|[<>≠]", answer):
        return False
    stated = _without_asides(answer)
    conclusion = re.split(r"=|\banswer(?: is|:)", stated)[-1]
    # From the narrowest reading to the widest; the first that holds a number decides.
    for part in (re.split(r",? (?:because|since)\b|;", conclusion)[0], stated, answer):
        if found := numbers_in(part):
            return all(number.matches(gold) for number in found)
    return False


def _is_letter(answer: str, gold: str) -> bool:
    if re.fullmatch(r"\W*[A-Za-z]\W*", answer):
        return re.sub(r"\W", "", answer).upper() == gold.upper()
    labels = set(re.findall(r"(?:^|[ (])([A-Za-z])\)", answer)) or set(re.findall(r"^([A-Za-z])[.:] ", answer))
    if labels and not re.search(r"\b(?:or|and|not) \(?[A-Z]\b", answer):
        return {label.upper() for label in labels} == {gold.upper()}
    prose = re.sub(r"\bI(?=['’]| (?!or\b|and\b|is\b)[a-z])|^A(?= (?!or\b|and\b|is\b)[a-z])", "", answer)
    prose = re.sub(r"(?:\b[Nn]ot|n't) \(?[A-Z]\b", "", prose)
    return set(re.findall(r"(?<![\w'])[A-Z](?![\w'+#])", prose)) == {gold.upper()}


def _has_polarity(answer: str, gold: bool) -> bool:
    answer = re.sub(r"\bnot (true|false)\b", lambda m: "false" if m[1] == "true" else "true", answer)
    standalone = re.findall(r"\b(yes|no|true|false)\b(?! (?!or\b|and\b|it\b|because\b|since\b)[a-z])", answer)
    opening = re.match(r"(yes|no|true|false)[,.:;!]", answer)
    return {_POLARITY[word] for word in ([opening[1]] if opening else standalone)} == {gold}


def _growth(expression: str) -> str:
    """One spelling for a big-O expression: (E + V) * log2(|V|) becomes (e+v)logv."""
    expression = re.sub(r"[ *·×|]", "", expression)
    expression = re.sub(r"(?:log_?2?|lg|ln)(?:\((\w)\))?", r"log\1", expression)
    return re.sub(r"(?<![^(])\w+(?:\+\w+)+(?![^)])", lambda m: "+".join(sorted(m[0].split("+"))), expression)


def _is_bound(answer: str, gold: str) -> bool:
    """The first bound decides, because later ones describe other cases. A tight bound is an upper bound."""
    bounds = [m for m in _BOUND.finditer(answer) if not _NEGATED_BEFORE.search(answer[: m.start()])]
    if not bounds:
        return _growth(answer) == _growth(gold)
    offered = [bounds[0]]
    if len(bounds) > 1 and answer[bounds[0].end() : bounds[1].start()].strip(" ,") == "or":
        offered.append(bounds[1])
    return all(_growth(bound[1]) == _growth(gold) for bound in offered)


def _words(text: str) -> str:
    return " ".join(re.findall(r"[\w']+[+#]*|[,;()=<>^]|-(?=\d)", text))


def _names(answer: str, gold: str) -> bool:
    name = re.sub(r"^(?:the|an?) ", "", _words(gold)).replace(" ,", "")
    if not name:
        return False
    text = _words(answer)
    pattern = " (?:, )?".join(map(re.escape, name.split()))
    for match in re.finditer(rf"(?<!\S){pattern}(?:'s)?(?!\S)", text):
        before, after = text[: match.start()], text[match.end() :]
        denied = _NEGATED_BEFORE.search(before) or _NEGATED_AFTER.search(after)
        hedged = re.search(r"\bor (?:maybe |perhaps |possibly |the )?$", before) or re.match(r"( ,( \w+)?)* or ", after)
        another_name = re.search(r"\b(?:new|north|south|east|west|non|anti) $", before)
        if not (denied or hedged or another_name):
            return True
    return False


@lru_cache(maxsize=65536)
def _grade(answer: str, gold: str) -> bool:
    cased, cased_gold = _clean(answer), _clean(gold)
    answer, gold = cased.casefold(), cased_gold.casefold()
    if not answer or not gold:
        return False
    if answer == gold:
        return True
    if number := as_number(gold):
        return _is_number(answer, number)
    if re.fullmatch(r"[a-z]|\([a-z]\)", gold):
        return _is_letter(cased, gold.strip("()"))
    if gold in _POLARITY:
        return _has_polarity(answer, _POLARITY[gold])
    if bound := _BOUND.fullmatch(gold):
        return _is_bound(answer, bound[1])
    if (quantity := re.fullmatch(r"(\S+) [^\d]+", gold)) and as_number(answer) and (number := as_number(quantity[1])):
        return _is_number(answer, number)  # The key has a unit, and the answer leaves it out.
    return _names(answer, gold)


def grade(answer: str | None, gold: str) -> bool:
    """Whether `answer` commits to `gold`, which may be a number, a letter, yes or no, a big-O bound or a name."""
    return answer is not None and _grade(str(answer), str(gold))


def grade_any(answer: str | None, accepted: Iterable[str]) -> bool:
    return any(grade(answer, gold) for gold in accepted)


def same_answer(first: str | None, second: str | None) -> bool:
    """The grader's equivalence between two answers. A missing answer agrees with nothing."""
    return first is not None and second is not None and (grade(first, second) or grade(second, first))
