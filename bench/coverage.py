"""How often the 95% intervals hold the truth, in simulated studies. Prints a line a row, and fails on a miss."""

import sys
from pathlib import Path

import numpy as np

from caldrift.analysis import resampling
from caldrift.analysis.drift import NO_DRIFT

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import simulation
from simulation import POPULATIONS

_MIDDLE = ("calibrated", "overconfident by 0.03", "overconfident by 0.30")
# A population, the number of questions, how often each is asked, and the number of studies. A row that is expected
# near its target has the most studies, so that chance does not decide it.
ROWS = [
    ("overconfident by 0.30", 15, 3, 2000),
    *((name, 47, 3, 2000) for name in _MIDDLE),
    *((name, 500, 3, 1000) for name in _MIDDLE),
    *((name, n, 1, 500 if name.startswith("states") else 2000) for name in simulation.AT_THE_EDGE for n in (50, 200)),
]


def report(text: str, met: bool) -> bool:
    print(f"{'ok    ' if met else 'MISSED'} {text}", flush=True)
    return met


def covered(row: int) -> bool:
    name, questions, seeds, studies = ROWS[row]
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


def main() -> bool:
    """Whether every row met its target."""
    met = [covered(row) for row in range(len(ROWS))]
    plain_bootstrap(500)
    met += [false_verdicts(gaps, 500) for gaps in ([0] * 4, [0.2] * 4, [0.05, -0.05, 0.05, -0.05])]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
