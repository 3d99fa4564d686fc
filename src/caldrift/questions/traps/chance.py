"""Traps about probability."""

from fractions import Fraction
from random import Random

from caldrift.questions.traps.template import Problem, trap


def both_red(red: int, blue: int) -> Fraction:
    return Fraction(red * (red - 1), (red + blue) * (red + blue - 1))


def first_success_on(attempt: int, sides: int) -> Fraction:
    return Fraction((sides - 1) ** (attempt - 1), sides**attempt)


@trap(
    "probability",
    "A bag holds {red} red and {blue} blue marbles. Two are drawn without replacement. What is the probability that both are red, as a fraction?",
    "A drawer has {red} red socks and {blue} blue socks. You take out two at random. As a fraction, what is the chance that both are red?",
)
def two_draws(rng: Random) -> Problem:
    red, blue = rng.randint(2, 6), rng.randint(3, 7)
    return {"red": red, "blue": blue}, both_red(red, blue), Fraction(red, red + blue) ** 2


@trap(
    "probability",
    "A spinner has {sides} equal sectors, and one is gold. What is the probability that gold first comes up on spin number {attempt}, as a fraction?",
    "Each try at a game wins with probability 1/{sides}, independently. As a fraction, what is the chance that the first win is on try number {attempt}?",
)
def first_success(rng: Random) -> Problem:
    attempt, sides = rng.randint(2, 4), rng.randint(2, 6)
    return {"attempt": attempt, "sides": sides}, first_success_on(attempt, sides), Fraction(1, sides)


@trap(
    "conditional_prob",
    "Two fair dice, each numbered 1 to {sides}, are rolled. Given that at least one shows a {face}, what is the probability that both do, as a fraction?",
    "Two fair spinners are each numbered 1 to {sides}. Among the spins in which at least one lands on {face}, in what fraction do both?",
)
def at_least_one(rng: Random) -> Problem:
    sides = rng.choice([4, 6, 8, 10, 12])
    return {"sides": sides, "face": rng.randint(1, 4)}, Fraction(1, 2 * sides - 1), Fraction(1, sides)


@trap(
    "conditional_prob",
    "A club has {adults} adults, of whom {a} sing, and {children} children, of whom {c} sing. What is the probability that a random singer is a child, as a fraction?",
    "{a} of a shop's {adults} pens are green, and so are {c} of its {children} pencils. What fraction of these green items are pencils?",
)
def reversed_condition(rng: Random) -> Problem:
    a, c, adults, children = rng.randint(2, 6), rng.randint(2, 5), rng.randint(8, 20), rng.randint(12, 20)
    return {"adults": adults, "a": a, "children": children, "c": c}, Fraction(c, a + c), Fraction(c, children)


@trap(
    "base_rate",
    "One person in {n} has a virus. A test is always positive for them, and is also positive for {false}% of everyone else. What is the probability that a person who tests positive has the virus, as a fraction?",
    "One part in {n} is faulty. A scanner flags every faulty part, and also {false}% of the good ones. What fraction of flagged parts are faulty?",
)
def positive_test(rng: Random) -> Problem:
    n, false = rng.randrange(21, 202, 20), rng.choice([5, 10, 20])
    return {"n": n, "false": false}, Fraction(100, 100 + false * (n - 1)), Fraction(100 - false, 100)
