"""Big-O bounds. A tight bound is also an upper bound, so Θ counts as O."""

import re

from caldrift.answers.text import DENIAL, before

BOUND = re.compile(r"(?<![a-z])(?:o|θ|theta|big-o) ?\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")


def _spelling(expression: str) -> str:
    """(e + v) * log2(|v|) becomes (e+v)logv."""
    expression = re.sub(r"[ *·×|]", "", expression)
    expression = re.sub(r"(?:log_?2?|lg|ln)(?:\((\w)\))?", r"log\1", expression)
    return re.sub(r"(?<![^(])\w+(?:\+\w+)+(?![^)])", lambda m: "+".join(sorted(m[0].split("+"))), expression)


def is_bound(answer: str, gold: str) -> bool:
    """The first bound decides, because later ones describe other cases."""
    bounds = [m for m in BOUND.finditer(answer) if not DENIAL.search(before(answer, m.start()))]
    if not bounds:
        return _spelling(answer) == _spelling(gold)
    offered = [bounds[0]]
    if len(bounds) > 1 and answer[bounds[0].end() : bounds[1].start()].strip(" ,") == "or":
        offered.append(bounds[1])
    return all(_spelling(bound[1]) == _spelling(gold) for bound in offered)
