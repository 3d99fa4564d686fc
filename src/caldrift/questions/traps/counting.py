"""Traps about counting things, sets, solids and sequences."""

from math import comb, factorial, lcm
from random import Random

from caldrift.questions.traps.template import Problem, trap

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def days_to_climb(height: int, up: int, down: int) -> int:
    return -(-(height - up) // (up - down)) + 1


def in_neither(total: int, first: int, second: int, both: int) -> int:
    return total - (first + second - both)


def divisible_by_exactly_one(limit: int, a: int, b: int) -> int:
    return limit // a + limit // b - 2 * (limit // lcm(a, b))


@trap(
    "counting",
    "A snail climbs {up} m up a {height} m pole each day and slips back {down} m each night. On which day does it first reach the top?",
    "A beetle is at the bottom of a well {height} m deep. It crawls up {up} m by day and slides down {down} m by night. On which day does it first reach the rim?",
)
def climb(rng: Random) -> Problem:
    gain, down = rng.randint(1, 2), rng.randint(2, 4)
    height, up = gain * rng.randint(8, 16), down + gain
    return {"height": height, "up": up, "down": down}, days_to_climb(height, up, down), height // gain


@trap(
    "counting",
    "A straight fence is {length} m long, with a post every {gap} m and a post at each end. How many posts are there?",
    "Lamps stand {gap} m apart along one side of a {length} m path, including one at each end. How many lamps are there?",
)
def posts(rng: Random) -> Problem:
    gap, spans = rng.randint(2, 6), rng.randint(4, 15)
    return {"length": gap * spans, "gap": gap}, spans + 1, spans


@trap(
    "counting",
    "Each cut through a log takes {minutes} minutes. How many minutes does it take to saw one log into {pieces} pieces, one cut at a time?",
    "A plumber needs {minutes} minutes per cut and cuts one piece at a time. How many minutes does she need to divide a straight pipe into {pieces} pieces?",
)
def cuts(rng: Random) -> Problem:
    minutes, pieces = rng.randint(2, 9), rng.randint(3, 12)
    return {"minutes": minutes, "pieces": pieces}, minutes * (pieces - 1), minutes * pieces


@trap(
    "counting",
    "Mina reads from the top of page {first} to the bottom of page {last}. How many pages does she read?",
    "Raffle tickets numbered {first} to {last} were all sold. How many tickets is that?",
)
def inclusive_range(rng: Random) -> Problem:
    first, span = rng.randint(5, 40), rng.randint(6, 30)
    return {"first": first, "last": first + span}, span + 1, span


@trap(
    "set_theory",
    "Of {total} campers, {first} swim, {second} row, and {both} do both. How many do neither?",
    "In an office of {total} people, {first} drink tea, {second} drink coffee, and {both} drink both. How many drink neither?",
)
def neither(rng: Random) -> Problem:
    both, first, second = rng.randint(2, 7), rng.randint(10, 20), rng.randint(8, 18)
    total = first + second + rng.randint(1, 9)
    values = {"total": total, "first": first, "second": second, "both": both}
    return values, in_neither(**values), total - first - second


@trap(
    "set_theory",
    "How many whole numbers from 1 to {limit} are divisible by {a} or by {b}, but not by both?",
    "Lockers are numbered 1 to {limit}. How many locker numbers are a multiple of exactly one of {a} and {b}?",
)
def exactly_one(rng: Random) -> Problem:
    (a, b), limit = rng.choice([(2, 3), (2, 5), (3, 4), (2, 7), (4, 5)]), rng.randrange(20, 91, 10)
    answer = divisible_by_exactly_one(limit, a, b)
    return {"limit": limit, "a": a, "b": b}, answer, answer + limit // (a * b)


@trap(
    "spatial",
    "A cube is painted on the outside and cut into {n} x {n} x {n} equal small cubes. How many small cubes have exactly {faces} of their faces painted?",
    "A {n} x {n} x {n} block of sugar cubes is dipped in chocolate, which coats only its outside. How many sugar cubes have chocolate on exactly {faces} of their faces?",
)
def painted_cube(rng: Random) -> Problem:
    n, faces = rng.randint(3, 9), rng.randint(0, 2)
    answer, tempting = [((n - 2) ** 3, (n - 1) ** 3), (6 * (n - 2) ** 2, 6 * n**2), (12 * (n - 2), 12 * n)][faces]
    return {"n": n, "faces": faces}, answer, tempting


@trap(
    "spatial",
    "A box holds {volume} litres. A second box is {k} times as long, {k} times as wide and {k} times as tall. How many litres does it hold?",
    "A model tank holds {volume} litres. The real tank has the same shape, with every length {k} times as great. How many litres does the real tank hold?",
)
def scaled_volume(rng: Random) -> Problem:
    volume, k = rng.randint(2, 12), rng.randint(2, 4)
    return {"volume": volume, "k": k}, volume * k**3, volume * k


@trap(
    "spatial",
    "How many cubes with {small} cm edges fill a cubic box with {large} cm edges?",
    "A cube of cheese with {large} cm sides is cut, with no waste, into cubes with {small} cm sides. How many cubes result?",
)
def packed_cubes(rng: Random) -> Problem:
    small, k = rng.randint(2, 7), rng.randint(2, 6)
    return {"small": small, "large": small * k}, k**3, k


@trap(
    "spatial",
    "A square floor is covered by {n} rows of {n} tiles. How many tiles touch at least one wall?",
    "Soldiers stand in a solid square of {n} rows and {n} columns. How many stand on its outer edge?",
)
def border(rng: Random) -> Problem:
    n = rng.randint(5, 24)
    return {"n": n}, 4 * n - 4, 4 * n


@trap(
    "spatial",
    "How many edges does a prism have if its base is a polygon with {n} sides?",
    "A wire frame of a prism has two ends, each a polygon with {n} sides. It has one wire per edge. How many wires does it have?",
)
def prism_edges(rng: Random) -> Problem:
    n = rng.randint(3, 20)
    return {"n": n}, 3 * n, 2 * n


@trap(
    "combinatorics",
    "Each of {n} guests shakes hands once with every other guest. How many handshakes take place?",
    "In a league of {n} teams, every two teams meet exactly once. How many matches are played?",
)
def pairs(rng: Random) -> Problem:
    n = rng.randint(4, 20)
    return {"n": n}, comb(n, 2), n * (n - 1)


@trap(
    "combinatorics",
    "In how many different orders can {red} identical red flags and {blue} identical blue flags be hung in a row?",
    "How many different strings consist of exactly {red} letters A and {blue} letters B?",
)
def arrangements(rng: Random) -> Problem:
    red, blue = rng.randint(2, 5), rng.randint(2, 5)
    return {"red": red, "blue": blue}, comb(red + blue, red), factorial(red + blue)


@trap(
    "pattern",
    "A sequence starts {terms}. The gap between terms grows by the same amount each time. What comes next?",
    "The differences between the numbers {terms} rise in equal steps. What is the next number?",
)
def growing_gaps(rng: Random) -> Problem:
    start, step = rng.randint(1, 20), rng.randint(1, 4)
    terms = [start + step * comb(i + 1, 2) for i in range(5)]
    return {"terms": ", ".join(map(str, terms[:3]))}, terms[3], 2 * terms[2] - terms[1]


@trap(
    "modular",
    "Today is {day}. What day of the week will it be {n} days from now?",
    "A ship leaves on a {day} and arrives {n} days later. On what day of the week does it arrive?",
    choices=DAYS,
)
def weekday(rng: Random) -> Problem:
    day, n = rng.randrange(7), rng.randint(9, 120)
    return {"day": DAYS[day], "n": n}, DAYS[(day + n) % 7], DAYS[(day + n - 1) % 7]
