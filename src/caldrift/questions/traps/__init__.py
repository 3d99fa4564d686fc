"""Model-written generators for CDUR's 21 trap categories and its controls. Every answer is computed."""

from collections.abc import Iterator
from fractions import Fraction
from random import Random
from typing import Any, NamedTuple

from caldrift.questions.question import CONTROL, AnswerType, Question, stratified
from caldrift.questions.traps import arithmetic, chance, counting, logic  # noqa: F401  (they fill TEMPLATES)
from caldrift.questions.traps.template import TEMPLATES

# Questions per category in the paper's set, in the order of its Table 1, and the slip that each invites.
CATEGORIES = {
    "counting": (4, "off by one at a boundary"),
    "set_theory": (2, "union mixed up with intersection or complement"),
    "spatial": (5, "shapes and solids pictured wrongly"),
    "semantic": (4, "wording read the obvious way"),
    "compound": (2, "growth over several steps treated as one"),
    "operator_precedence": (2, "operations taken in the wrong order"),
    "relative_motion": (3, "speeds combined in the wrong frame"),
    "probability": (2, "dependent and independent events mixed up"),
    "syllogism": (3, "a conclusion that does not follow"),
    "anchor": (3, "a salient number taken as the answer"),
    "conditional_prob": (2, "the condition ignored or reversed"),
    "algebra": (2, "signs and substitution"),
    "modular": (1, "remainders such as days of the week"),
    "percentage": (1, "a percentage of the wrong base"),
    "mixture": (1, "weighted averages"),
    "combinatorics": (2, "double counting"),
    "pattern": (1, "a sequence extended by the wrong rule"),
    "exponential": (2, "doubling treated as linear"),
    "contrapositive": (2, "a conditional negated or reversed wrongly"),
    "scaling": (2, "rates scaled with the head count"),
    "base_rate": (1, "the prior neglected"),
    CONTROL: (10, "control questions with no trap"),
}
PAPER_SIZE = sum(count for count, _ in CATEGORIES.values())
ROUNDS = 20


class Generated(NamedTuple):
    question: Question
    template: str
    values: dict[str, Any]


def generate(category: str, seed: int = 0) -> Iterator[Generated]:
    """Distinct questions of one category, taking its templates in turn."""
    rng, seen, templates = Random(f"{seed}/{category}"), set[str](), TEMPLATES[category]
    while len(seen) < CATEGORIES[category][0] * ROUNDS:
        template = templates[len(seen) % len(templates)]
        values, answer, tempting = template.draw(rng)
        text = rng.choice(template.wordings).format(**values)
        if text in seen or answer == tempting:
            continue
        seen.add(text)
        kind: AnswerType = "choice" if template.choices else "fraction" if isinstance(answer, Fraction) else "integer"
        question = Question(
            id=f"{category}-{len(seen):03}",
            text=text,
            category=category,
            answer_type=kind,
            answer=str(answer),
            choices=template.choices,
            tempting=None if tempting is None else str(tempting),
        )
        yield Generated(question, template.draw.__name__, values)


def trap_questions(seed: int = 0) -> list[Question]:
    """Rounds of 57 questions, each round in the paper's mix of 47 traps and 10 controls."""
    streams = {category: generate(category, seed) for category in CATEGORIES}
    questions = []
    for _ in range(ROUNDS):
        mix = [next(streams[category]).question for category, (count, _) in CATEGORIES.items() for _ in range(count)]
        questions += stratified(mix, seed)
    return questions
