"""How often the 95% intervals hold the truth, in simulated studies. Prints a line a row, and fails on a miss."""

import sys
from pathlib import Path

import numpy as np

from caldrift.analysis import resampling
from caldrift.analysis.drift import NO_DRIFT

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import simulation
from simulation import POPULATIONS

STUDIES = 2000
# A population, the number of questions, and how often each is asked.
ROWS = [
    ("overconfident by 0.30", 15, 3),
    *((name, n, 3) for n in (47, 500) for name in ("calibrated", "overconfident by 0.03", "overconfident by 0.30")),
    *((name, n, 1) for name in simulation.AT_THE_EDGE for n in (50, 200)),
]


def report(text: str, met: bool) -> bool:
    print(f"{'ok    ' if met else 'MISSED'} {text}", flush=True)
    return met


def covered(row: int, studies: int) -> bool:
    name, questions, seeds = ROWS[row]
    shares = simulation.coverage(np.random.default_rng([1, row]), POPULATIONS[name], studies, questions, seeds)
    text = ", ".join(f"{measure} {share:.1%}" for measure, share in shares.items())
    return report(f"coverage, {name}, {questions} questions: {text}", min(shares.values()) >= 0.93)


def false_verdicts(gaps: list[float], studies: int) -> bool:
    alarms = np.mean([found != NO_DRIFT for found in simulation.verdicts(np.random.default_rng(1), gaps, studies)])
    return report(f"false drift verdicts, gaps {gaps}: {alarms:.1%}", alarms <= 0.06)


def plain_bootstrap(studies: int) -> None:
    rng = np.random.default_rng(1)
    sums = (simulation.sums_of(simulation.study(rng, [0]))[:, 0] for _ in range(studies))
    lows = [np.quantile(resampling.measures(resampling.bootstrap(one, rng, 500))["ece"], 0.025) for one in sums]
    print(f"       a plain bootstrap covers a true ECE of 0 in {np.mean(np.array(lows) <= 0):.1%}")


def main(studies: int = STUDIES) -> bool:
    """Whether every row met its target."""
    met = [covered(row, studies) for row in range(len(ROWS))]
    plain_bootstrap(studies // 4)
    met += [false_verdicts(gaps, studies // 4) for gaps in ([0] * 4, [0.2] * 4, [0.05, -0.05, 0.05, -0.05])]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
