"""How a kind of trap is declared: its category, its wordings, and a function that draws one problem."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import Any

Answer = int | Fraction | str
Problem = tuple[dict[str, Any], Answer, Answer | None]  # The wording's values, the answer, the tempting answer.
Draw = Callable[[Random], Problem]

YES_NO = ("yes", "no")


@dataclass(frozen=True)
class Template:
    draw: Draw
    wordings: tuple[str, ...]
    choices: tuple[str, ...]


TEMPLATES: dict[str, list[Template]] = defaultdict(list)


def trap(category: str, *wordings: str, choices: tuple[str, ...] = ()) -> Callable[[Draw], Draw]:
    def register(draw: Draw) -> Draw:
        TEMPLATES[category].append(Template(draw, wordings, choices))
        return draw

    return register
