"""Simulated studies with a known truth, for checking intervals and verdicts. No model is involved."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from support import frame

from caldrift.analysis import drift
from caldrift.analysis.decisions import thresholds
from caldrift.analysis.decisions.recalibration import HeldOut, Recalibrator
from caldrift.analysis.intervals import Sample
from caldrift.analysis.resampling import question_sums

LEVELS, SHARES = np.array([0.5, 0.6, 0.7, 0.8, 0.9]), np.array([0.1, 0.15, 0.2, 0.25, 0.3])


class Population(NamedTuple):
    """The confidences that a model states, how often it states each, and how often it is then right."""

    stated: np.ndarray
    shares: np.ndarray
    right: np.ndarray

    def brier(self, confidence):
        return self.shares @ (self.right * (1 - confidence) ** 2 + (1 - self.right) * confidence**2)

    def truth(self):
        residuals = self.shares * (self.stated - self.right)
        rights, wrongs = self.shares * self.right, self.shares * (1 - self.right)
        wins = (np.sign(self.stated[:, None] - self.stated) + 1) / 2
        return {
            "ece": np.abs(np.bincount(np.minimum(self.stated * 10 + 1e-6, 9).astype(int), residuals)).sum(),
            "gap": residuals.sum(),
            "accuracy": rights.sum(),
            "brier": self.brier(self.stated),
            "auroc": rights @ wins @ wrongs / pairs if (pairs := rights.sum() * wrongs.sum()) else np.nan,
        }

    def weaker(self):
        """A second condition, less often right by 0.1, or by as little as 0.01 where errors are rare."""
        return self._replace(right=(self.right - np.clip(2 * (1 - self.right), 0.01, 0.1)).clip(0))


def population(*levels):
    return Population(*np.array(levels, dtype=float).T)


def overconfident(gap):
    return Population(LEVELS, SHARES, LEVELS - gap)


# Each level is (stated, share, right).
AT_THE_EDGE = {
    "states 0.99, 99% right": population((0.99, 1, 0.99)),
    "states 1.0, all right": population((1.0, 1, 1.0)),
    "states 1.0, 97% right": population((1.0, 1, 0.97)),
    "states 0.9, 2% right": population((0.9, 1, 0.02)),
    "heaped on 0.8 to 1.0": population((0.8, 0.1, 0.6), (0.9, 0.2, 0.85), (0.95, 0.4, 0.93), (1.0, 0.3, 0.98)),
    "heaped on 0.95": population((0.7, 0.08, 0.6), (0.95, 0.92, 0.93)),
    "heaped on 0.05 and 0.95": population((0.05, 0.4, 0.05), (0.95, 0.6, 0.95)),
    "AUROC 0.9, 11% wrong": population((0.5, 0.1, 0.35), (0.7, 0.1, 0.75), (0.9, 0.2, 0.94), (0.99, 0.6, 0.988)),
}
POPULATIONS = {"calibrated": overconfident(0), **AT_THE_EDGE}
POPULATIONS |= {f"overconfident by {gap:.2f}": overconfident(gap) for gap in (0.03, 0.3)}


def sampled(rng, conditions, questions, seeds):
    """Populations that differ only in how often they are right, on the same questions.

    Half of a question's draws share their confidence and their luck, so the answers to one question are correlated.
    """
    shape, (stated, shares, _) = (questions, len(conditions), seeds), conditions[0]

    def draws(draw):
        return np.where(rng.random(shape) < 0.5, draw((questions, 1, 1)), draw(shape)).ravel()

    level = draws(lambda size: rng.choice(len(stated), size, p=shares))
    question, condition, seed = np.indices(shape).reshape(3, -1)
    correct = draws(rng.random) < np.array([each.right for each in conditions])[condition, level]
    return {
        "confidence": stated[level],
        "correct": correct * 1.0,
        "question_id": question,
        "condition": condition,
        "seed": seed,
    }


def study(rng, gaps, questions=47, seeds=3):
    """Each condition overstates its accuracy by its gap, so its true ECE is |gap|."""
    return frame(**sampled(rng, [overconfident(gap) for gap in gaps], questions, seeds))


def sums_of(trials):
    return question_sums(trials, "condition", list(trials.condition.unique()))


def _gains(columns, truth):
    """The intervals of a map that is fitted on half of the questions, beside that map's true gains."""
    own, fits = columns["condition"] == 0, columns["question_id"] % 2 == 0
    train = pd.DataFrame({name: columns[name][own & fits] for name in ("confidence", "correct")})
    question, confidence, correct = (columns[name][own & ~fits] for name in ("question_id", "confidence", "correct"))
    held, fitted, base = HeldOut(question // 2, confidence, correct), Recalibrator.fit(train), train.correct.mean()
    for name, rival in {"stated": lambda stated: stated, "constant": lambda stated: 0 * stated + base}.items():
        _, low, high = held.gain(fitted(confidence), rival(confidence))
        yield f"gain over {name}", low, high, truth.brier(rival(truth.stated)) - truth.brier(fitted(truth.stated))


def coverage(rng, first, studies, questions, seeds, resamples=1000):
    """The share of intervals that hold the truth, for each kind that a tenth of the studies or more can give."""
    before, after = first.truth(), first.weaker().truth()
    hits = defaultdict(list)
    for _ in range(studies):
        columns = sampled(rng, [first, first.weaker()], questions, seeds)
        sample = Sample.draw(
            pd.DataFrame(columns | {"tokens": 1.0}), "condition", [0, 1], rng.integers(2**32), resamples
        )
        level, change = sample.level(), sample.change(0, permutations=1)
        found = [(name, level[f"{name}_low"], level[f"{name}_high"], before[name]) for name in before]
        found += [(f"change in {m}", change[m]["low"], change[m]["high"], after[m] - before[m]) for m in before]
        for name, low, high, truth in [*found, *_gains(columns, first)]:
            hits[name] += [] if np.isnan(low) else [low - 1e-9 <= truth <= high + 1e-9]
    return {name: np.mean(held) for name, held in hits.items() if len(held) >= studies / 10}


def verdicts(rng, gaps, studies, questions=47, resamples=1000):
    return [drift.verdict(drift.pairwise(sums_of(study(rng, gaps, questions)), rng, resamples)) for _ in range(studies)]


def promises(rng, studies, questions, copies=1, accuracy=0.9):
    """The share of studies whose threshold misses its promise on new questions, and the share that find one.

    Confidence is uniform from 0.5 to 1 and calibrated, so the answers from t upwards are right (t + 1) / 2 of the time.
    """
    found = []
    for _ in range(studies):
        confidence = rng.uniform(0.5, 1, questions)
        trials = pd.concat([frame(confidence, (rng.random(questions) < confidence) * 1.0)] * copies)
        found.append(thresholds.choose(thresholds.risk_coverage(trials), trials, accuracy).threshold[0])
    return np.mean((np.array(found) + 1) / 2 < accuracy), np.isfinite(found).mean()
