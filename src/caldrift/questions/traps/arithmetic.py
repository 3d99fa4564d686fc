"""Traps about growth, rates, averages and the order of operations, and the controls with no trap."""

from fractions import Fraction
from random import Random

from caldrift.questions.question import CONTROL
from caldrift.questions.traps.template import Problem, trap


def compounded(principal: int, rate: int, years: int) -> int:
    return int(principal * Fraction(100 + rate, 100) ** years + Fraction(1, 2))


@trap(
    "compound",
    "${principal} earns {rate}% interest a year, compounded yearly. To the nearest dollar, how much is there after {years} years?",
    "A town of {principal} people grows by {rate}% each year. To the nearest person, how many live there after {years} years?",
)
def interest(rng: Random) -> Problem:
    principal, rate, years = rng.randrange(1000, 9001, 1000), rng.choice([10, 20, 30]), rng.randint(2, 3)
    values = {"principal": principal, "rate": rate, "years": years}
    return values, compounded(**values), principal + principal * rate * years // 100


@trap(
    "compound",
    "A ${price} coat goes up in price by {rate}%, and then the new price is cut by {rate}%. What is the final price in dollars?",
    "A share worth ${price} gains {rate}% on Monday and loses {rate}% on Tuesday. How many dollars is it worth then?",
)
def up_then_down(rng: Random) -> Problem:
    price, rate = rng.randrange(100, 901, 100), rng.randrange(10, 51, 10)
    return {"price": price, "rate": rate}, price - price * rate**2 // 10_000, price


@trap("operator_precedence", "What is {a} + {b} * {c}?", "Evaluate the expression {a} + {b} * {c}.")
def add_then_multiply(rng: Random) -> Problem:
    a, b, c = (rng.randint(2, 9) for _ in range(3))
    return {"a": a, "b": b, "c": c}, a + b * c, (a + b) * c


@trap("operator_precedence", "What is {a} / {b} * {c}?", "Evaluate the expression {a} / {b} * {c}.")
def divide_then_multiply(rng: Random) -> Problem:
    k, b, c = (rng.randint(2, 5) for _ in range(3))
    return {"a": k * b * c, "b": b, "c": c}, k * c * c, k


@trap(
    "relative_motion",
    "Two trains {distance} km apart head towards each other at {fast} km/h and {slow} km/h. After how many hours do they meet?",
    "Two boats start {distance} km apart and sail straight at each other, one at {fast} km/h and one at {slow} km/h. In how many hours do they meet?",
)
def approach(rng: Random) -> Problem:
    slow, ratio, hours = rng.randrange(10, 41, 5), rng.randint(2, 3), rng.randint(2, 6)
    values = {"distance": slow * (ratio + 1) * hours, "fast": slow * ratio, "slow": slow}
    return values, hours, (ratio + 1) * hours


@trap(
    "relative_motion",
    "A van doing {slow} km/h is {distance} km ahead of a car doing {fast} km/h in the same direction. In how many hours does the car catch up?",
    "A ferry moving at {slow} km/h has a lead of {distance} km over a launch that follows at {fast} km/h. How many hours does the launch need to reach it?",
)
def pursuit(rng: Random) -> Problem:
    slow, k = rng.randrange(10, 51, 5), rng.randint(1, 4)
    return {"distance": 3 * slow * k, "fast": 2 * slow, "slow": slow}, 3 * k, k


@trap(
    "relative_motion",
    "A driver goes to a town at {slow} km/h and returns by the same road at {fast} km/h. What is the average speed for the whole trip, in km/h?",
    "A drone flies out at {slow} km/h and back along the same line at {fast} km/h. What is its average speed over the round trip, in km/h?",
)
def round_trip(rng: Random) -> Problem:
    (a, b), k = rng.choice([(6, 12), (4, 12), (20, 30)]), rng.randint(1, 6)
    return {"slow": a * k, "fast": b * k}, 2 * a * b * k // (a + b), (a + b) * k // 2


@trap("algebra", "If x = -{x}, what is x^2 - {b}x?", "Find the value of t^2 - {b}t when t = -{x}.")
def negative_substitution(rng: Random) -> Problem:
    x, b = rng.randint(2, 9), rng.randint(2, 7)
    return {"x": x, "b": b}, x * x + b * x, x * x - b * x


@trap("algebra", "Solve for x: {a} - (x - {b}) = {c}.", "Which number y makes {a} - (y - {b}) equal to {c}?")
def bracket_sign(rng: Random) -> Problem:
    a, b, c = rng.randint(15, 30), rng.randint(2, 7), rng.randint(1, 7)
    return {"a": a, "b": b, "c": c}, a + b - c, a - b - c


@trap(
    "percentage",
    "After a {rate}% discount a lamp costs ${paid}. What was its price in dollars before the discount?",
    "A tank lost {rate}% of its water and now holds {paid} litres. How many litres did it hold before?",
)
def before_discount(rng: Random) -> Problem:
    price, rate = rng.randrange(100, 901, 100), rng.randrange(10, 51, 10)
    paid = price * (100 - rate) // 100
    return {"rate": rate, "paid": paid}, price, paid * (100 + rate) // 100


@trap(
    "mixture",
    "{a} litres of a {low}% salt solution are mixed with {b} litres of a {high}% solution. What percentage of the mixture is salt?",
    "{a} pupils average {low} points and {b} other pupils average {high} points. What is the average of all of them?",
)
def weighted_mean(rng: Random) -> Problem:
    (a, b), low, k = rng.sample(range(2, 7), 2), rng.randrange(10, 31, 5), rng.randint(1, 2)
    values = {"a": a, "b": b, "low": low, "high": low + 2 * k * (a + b)}
    return values, low + 2 * k * b, low + k * (a + b)


@trap(
    "exponential",
    "Algae double the area they cover every day, and cover a whole pond on day {day}. On which day did they cover half of it?",
    "The yeast in a jar doubles every hour, and fills the jar at hour {day}. At which hour was the jar half full?",
)
def half_full(rng: Random) -> Problem:
    day = rng.randrange(10, 61, 2)
    return {"day": day}, day - 1, day // 2


@trap(
    "exponential",
    "A dish holds {start} bacteria, and their number doubles every hour. How many are there after {steps} hours?",
    "A rumour is known to {start} people, and that number doubles every day. How many know it after {steps} days?",
)
def doubling(rng: Random) -> Problem:
    start, steps = rng.randint(2, 10), rng.randint(3, 6)
    return {"start": start, "steps": steps}, start * 2**steps, start * 2 * steps


@trap(
    "scaling",
    "{n} printers print {n} posters in {n} minutes. How many minutes do {many} printers take to print {many} posters?",
    "{n} bakers ice {n} cakes in {n} minutes. How many minutes do {many} bakers need for {many} cakes?",
)
def same_time(rng: Random) -> Problem:
    n, many = rng.randint(3, 9), rng.randrange(20, 101, 10)
    return {"n": n, "many": many}, n, many


@trap(
    "scaling",
    "{few} painters finish a wall in {hours} hours. How many hours would {many} equally fast painters take?",
    "{few} pumps drain a pool in {hours} hours. How many hours would {many} such pumps take?",
)
def more_workers(rng: Random) -> Problem:
    few, k, hours = rng.randint(2, 5), rng.randint(2, 3), rng.randint(2, 6)
    return {"few": few, "many": few * k, "hours": hours * k}, hours, hours * k * k


@trap(CONTROL, "What is {a} + {b}?", "Omar has {a} stamps and buys {b} more. How many does he have now?")
def addition(rng: Random) -> Problem:
    a, b = rng.randint(2, 30), rng.randint(2, 12)
    return {"a": a, "b": b}, a + b, None


@trap(CONTROL, "What is {a} - {b}?", "A shelf holds {a} books, and {b} are taken away. How many remain?")
def subtraction(rng: Random) -> Problem:
    a, b = rng.randint(12, 30), rng.randint(2, 10)
    return {"a": a, "b": b}, a - b, None


@trap(CONTROL, "What is {a} times {b}?", "There are {a} bags with {b} plums in each. How many plums are there?")
def multiplication(rng: Random) -> Problem:
    a, b = rng.randint(2, 10), rng.randint(2, 10)
    return {"a": a, "b": b}, a * b, None
