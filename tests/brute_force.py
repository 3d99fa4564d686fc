"""A second route to every trap's answer: by simulation, enumeration or search, never by the generator's formula."""

import datetime
import re
from fractions import Fraction as F
from itertools import combinations, count, permutations, product


def _search(condition):
    (found,) = [x for x in range(-50, 2000) if condition(x)]
    return found


def _share(outcomes, event):
    outcomes = list(outcomes)
    return F(sum(map(event, outcomes)), len(outcomes))


def climb(height, up, down):
    level = 0
    for day in count(1):
        if level + up >= height:
            return day
        level += up - down
    return None


def interest(principal, rate, years):
    amount = F(principal)
    for _ in range(years):
        amount += amount * rate / 100
    return round(amount)


def neither(total, first, second, both):
    a, b = set(range(first)), set(range(first - both, first - both + second))
    return len(set(range(total)) - a - b)


def growing_gaps(terms):
    a, b, c = map(int, terms.split(", "))
    return _search(lambda d: (d - c) - (c - b) == (c - b) - (b - a))


def weekday(day, n):
    start = next(d for k in range(1, 8) if (d := datetime.date(2024, 1, k)).strftime("%A") == day)
    return (start + datetime.timedelta(days=n)).strftime("%A")


def doubling(start, steps):
    return start if steps == 0 else doubling(start + start, steps - 1)


def overtaking(place):
    order = [*range(1, place + 1), "you"]
    order[-2:] = order[:-3:-1]
    return order.index("you") + 1


def syllogism(premises, conclusion):
    """Valid if no choice of inhabited regions in the Venn diagram makes the premises true and the conclusion false."""
    pattern = r"(all|some|no) (\w+) are (not )?(\w+)"
    *given, claim = re.findall(pattern, f"{premises} {conclusion}".lower())
    kinds = sorted({word for statement in given for word in statement[1::2]})
    regions = [dict(zip(kinds, inside, strict=True)) for inside in product([True, False], repeat=3)]

    def true(statement, world):
        amount, subject, negated, predicate = statement
        members = [region[predicate] != bool(negated) for region in world if region[subject]]
        return {"all": all(members), "some": any(members), "no": not any(members)}[amount]

    worlds = (world for size in range(4) for world in combinations(regions, size))
    return "yes" if all(true(claim, world) for world in worlds if all(true(s, world) for s in given)) else "no"


def conditional(premises, conclusion):
    cause, effect, fact = re.fullmatch(r"(?:if|whenever) (.+?), (?:then )?(.+?)\. (.+)\.", premises.lower()).groups()

    def true(statement, world):
        return world[statement.replace(" not", "")] != (" not " in statement)

    worlds = [{cause: p, effect: q} for p, q in product([True, False], repeat=2) if q or not p]
    return "yes" if all(true(conclusion, world) for world in worlds if true(fact, world)) else "no"


SOLVERS = {
    **{
        solver.__name__: solver
        for solver in (climb, interest, neither, growing_gaps, weekday, doubling, overtaking, syllogism)
    },
    "denied_consequent": conditional,
    "reversed_rule": conditional,
    "posts": lambda length, gap: len(range(0, length + 1, gap)),
    "cuts": lambda minutes, pieces: sum(minutes for _ in range(1, pieces)),
    "inclusive_range": lambda first, last: len(range(first, last + 1)),
    "exactly_one": lambda limit, a, b: sum((n % a == 0) != (n % b == 0) for n in range(1, limit + 1)),
    "painted_cube": lambda n, faces: sum(
        sum(x in (0, n - 1) for x in cube) == faces for cube in product(range(n), repeat=3)
    ),
    "scaled_volume": lambda volume, k: sum(volume for _ in product(range(k), repeat=3)),
    "packed_cubes": lambda small, large: len(list(product(range(0, large, small), repeat=3))),
    "border": lambda n: sum(bool({0, n - 1} & set(tile)) for tile in product(range(n), repeat=2)),
    "prism_edges": lambda n: sum(
        (i == j) if s != t else (i - j) % n in (1, n - 1)
        for (s, i), (t, j) in combinations(product((0, 1), range(n)), 2)
    ),
    "pairs": lambda n: len(list(combinations(range(n), 2))),
    "arrangements": lambda red, blue: sum(row.count("r") == red for row in product("rb", repeat=red + blue)),
    "up_then_down": lambda price, rate: price * F(100 + rate, 100) * F(100 - rate, 100),
    "add_then_multiply": lambda a, b, c: eval(f"{a} + {b} * {c}"),
    "divide_then_multiply": lambda a, b, c: F(a) / b * c,
    "approach": lambda distance, fast, slow: _search(lambda t: fast * t == distance - slow * t),
    "pursuit": lambda distance, fast, slow: _search(lambda t: fast * t == distance + slow * t),
    "round_trip": lambda slow, fast: 2 / (F(1, slow) + F(1, fast)),
    "negative_substitution": lambda x, b: (-x) ** 2 - b * (-x),
    "bracket_sign": lambda a, b, c: _search(lambda x: a - (x - b) == c),
    "before_discount": lambda rate, paid: _search(lambda price: 100 * price - price * rate == 100 * paid),
    "weighted_mean": lambda a, b, low, high: _share([low] * a + [high] * b, int),
    "half_full": lambda day: _search(lambda d: 2 * F(2) ** d == 2**day),
    "same_time": lambda n, many: _search(lambda t: many * F(n, n * n) * t == many),
    "more_workers": lambda few, many, hours: _search(lambda t: many * t == few * hours),
    "addition": lambda a, b: len([0] * a + [0] * b),
    "subtraction": lambda a, b: len(range(b, a)),
    "multiplication": lambda a, b: len([0] * a * b),
    "two_draws": lambda red, blue: _share(permutations("r" * red + "b" * blue, 2), lambda pair: pair == ("r", "r")),
    "first_success": lambda attempt, sides: _share(
        product(range(sides), repeat=attempt), lambda t: t[-1] == 0 and all(t[:-1])
    ),
    "at_least_one": lambda sides, face: _share(
        (roll for roll in product(range(1, sides + 1), repeat=2) if face in roll), lambda roll: roll[0] == roll[1]
    ),
    "reversed_condition": lambda adults, a, children, c: _share("a" * a + "c" * c, lambda who: who == "c"),
    "positive_test": lambda n, false: _share(
        (person for person in range(n) for luck in range(100) if person == 0 or luck < false),
        lambda person: person == 0,
    ),
    "all_but": lambda total, kept: len(range(total)[:kept]),
    "siblings": lambda brothers, sisters: ("g" + "b" * brothers + "g" * sisters).count("g"),
    "divided_by_half": lambda n, extra: n / F(1, 2) + extra,
    "sum_and_difference": lambda total, more: _search(lambda ball: ball + (ball + more) == total),
    "half_the_age": lambda age, now: _search(lambda other: 2 * (other - (now - age)) == age),
    "irrelevant_count": lambda n, many, minutes: max([minutes] * many),
}
