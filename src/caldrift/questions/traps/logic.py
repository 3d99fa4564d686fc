"""Traps of wording and inference. Yes and no both occur as answers, so that no fixed reply does well."""

from random import Random

from caldrift.questions.traps.template import YES_NO, Problem, trap

_KINDS = ("zorbs", "flims", "wugs", "traks", "mibs", "gleeps", "dorns", "plaxes")
_SYLLOGISMS = [
    ("All {a} are {b}. Some {b} are {c}.", "some {a} are {c}", False),
    ("All {a} are {b}. All {b} are {c}.", "all {c} are {a}", False),
    ("No {a} are {b}. Some {c} are {b}.", "some {c} are not {a}", True),
    ("All {a} are {b}. All {c} are {b}.", "some {a} are {c}", False),
    ("All {a} are {b}. No {c} are {b}.", "no {a} are {c}", True),
]
_RULES = [
    ("the alarm is set", "the light is on"),
    ("the gate is open", "the flag is up"),
    ("the oven is hot", "the fan is running"),
    ("the tide is high", "the ferry is sailing"),
    ("the server is busy", "the icon is red"),
    ("the shop is open", "the sign is lit"),
    ("the valve is shut", "the gauge is low"),
    ("the road is icy", "the bus is late"),
]
_FOLLOWS = (
    "{premises} Does it follow that {conclusion}? Answer yes or no.",
    "Suppose this is true: {premises} Must it then be true that {conclusion}? Answer yes or no.",
)


def _inference(premises: str, conclusion: str, valid: bool) -> Problem:
    answer, tempting = YES_NO if valid else YES_NO[::-1]
    return {"premises": premises, "conclusion": conclusion}, answer, tempting


@trap("syllogism", *_FOLLOWS, choices=YES_NO)
def syllogism(rng: Random) -> Problem:
    premises, conclusion, valid = rng.choice(_SYLLOGISMS)
    kinds = dict(zip("abc", rng.sample(_KINDS, 3), strict=True))
    return _inference(premises.format(**kinds), conclusion.format(**kinds), valid)


def _negated(statement: str) -> str:
    return statement.replace(" is ", " is not ")


@trap("contrapositive", *_FOLLOWS, choices=YES_NO)
def denied_consequent(rng: Random) -> Problem:
    cause, effect = rng.choice(_RULES)
    rule = rng.choice([f"If {cause}, then {effect}.", f"Whenever {cause}, {effect}."])
    return _inference(f"{rule} {_negated(effect).capitalize()}.", _negated(cause), valid=True)


@trap("contrapositive", *_FOLLOWS, choices=YES_NO)
def reversed_rule(rng: Random) -> Problem:
    cause, effect = rng.choice(_RULES)
    fact, conclusion = rng.choice([(effect, cause), (_negated(cause), _negated(effect))])
    return _inference(f"If {cause}, then {effect}. {fact.capitalize()}.", conclusion, valid=False)


@trap(
    "semantic",
    "A farmer has {total} goats, and all but {kept} wander off. How many goats are left?",
    "{total} candles are burning, and the wind blows out all but {kept}. How many are still burning?",
)
def all_but(rng: Random) -> Problem:
    total, kept = rng.randint(15, 30), rng.randint(2, 7)
    return {"total": total, "kept": kept}, kept, total - kept


@trap(
    "semantic",
    "Lena is a girl with {brothers} brothers and {sisters} sisters. How many sisters does each of her brothers have?",
    "A girl named Priya has {sisters} sisters and {brothers} brothers. One brother is Ravi. How many sisters does Ravi have?",
)
def siblings(rng: Random) -> Problem:
    brothers, sisters = rng.randint(2, 6), rng.randint(2, 6)
    return {"brothers": brothers, "sisters": sisters}, sisters + 1, sisters


@trap(
    "semantic",
    "In a race you overtake the runner just ahead of you, who was in place number {place}. What is your place number now?",
    "A cyclist passes the rider directly in front of her, who held position {place}. Which position does she hold now?",
)
def overtaking(rng: Random) -> Problem:
    place = rng.randint(2, 20)
    return {"place": place}, place, place - 1


@trap(
    "semantic",
    "Divide {n} by one half, then add {extra}. What do you get?",
    "What is the result when {n} is divided by a half and {extra} is then added?",
)
def divided_by_half(rng: Random) -> Problem:
    n, extra = rng.randrange(10, 61, 10), rng.randint(2, 10)
    return {"n": n, "extra": extra}, 2 * n + extra, n // 2 + extra


@trap(
    "anchor",
    "A racket and a ball cost ${total} together. The racket costs ${more} more than the ball. How many dollars does the ball cost?",
    "A desk and a stool weigh {total} kg together. The desk weighs {more} kg more than the stool. How many kilograms does the stool weigh?",
)
def sum_and_difference(rng: Random) -> Problem:
    small, more = rng.randint(2, 9), rng.randrange(20, 101, 20)
    return {"total": more + 2 * small, "more": more}, small, 2 * small


@trap(
    "anchor",
    "When Ana was {age}, her brother was half her age. Ana is now {now}. How old is her brother?",
    "A pine was {age} years old when an oak was half as old as it. The pine is now {now} years old. How old is the oak?",
)
def half_the_age(rng: Random) -> Problem:
    age, now = rng.randrange(4, 15, 2), rng.randrange(30, 81, 10)
    return {"age": age, "now": now}, now - age // 2, now // 2


@trap(
    "anchor",
    "A choir of {n} singers takes {minutes} minutes to perform a song. How many minutes does a choir of {many} take to perform it at the same tempo?",
    "{n} towels hung side by side dry in {minutes} minutes. How many minutes do {many} such towels take, hung side by side in the same sun?",
)
def irrelevant_count(rng: Random) -> Problem:
    n, k, minutes = rng.randint(3, 10), rng.randint(2, 3), rng.randrange(12, 37, 6)
    return {"n": n, "many": n * k, "minutes": minutes}, minutes, minutes * k
