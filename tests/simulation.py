"""Simulated studies with a known truth, for checking intervals and verdicts. No model is involved."""

import numpy as np
import pandas as pd
from support import frame

from caldrift.analysis import drift
from caldrift.analysis.decisions import thresholds
from caldrift.analysis.intervals import contrast, intervals_of
from caldrift.analysis.resampling import question_sums

LEVELS, SHARES = np.array([0.5, 0.6, 0.7, 0.8, 0.9]), np.array([0.1, 0.15, 0.2, 0.25, 0.3])


def study(rng, gaps, questions=47, seeds=3):
    """Each condition overstates its accuracy by its gap, so its true ECE is |gap|.

    Half of a question's draws share their confidence and their luck, so the answers to one question are correlated.
    """
    shape = (questions, len(gaps), seeds)

    def draws(draw):
        return np.where(rng.random(shape) < 0.5, draw((questions, 1, 1)), draw(shape))

    confidence = draws(lambda size: rng.choice(LEVELS, size, p=SHARES))
    correct = draws(rng.random) < confidence - np.array(gaps)[:, None]
    question, condition, seed = np.indices(shape).reshape(3, -1)
    return frame(confidence.ravel(), correct.ravel() * 1.0, question_id=question, condition=condition, seed=seed)


def sums_of(trials):
    return question_sums(trials, "condition", list(trials.condition.unique()))


def coverage(rng, gap, studies, questions=47, resamples=1000):
    """The share of studies whose 95% interval holds the truth."""
    mean = LEVELS @ SHARES
    truth = {
        "ece": abs(gap),
        "gap": gap,
        "accuracy": mean - gap,
        "brier": SHARES @ (gap**2 + (LEVELS - gap) * (1 - LEVELS + gap)),
    }
    hits = dict.fromkeys([*truth, "ece difference"], 0)
    for _ in range(studies):
        sums = sums_of(study(rng, [gap, gap + 0.1], questions))
        found = intervals_of(sums[:, 0], rng, resamples)
        for name, value in truth.items():
            hits[name] += found[name][1] <= value <= found[name][2]
        change = contrast(sums, (-1, 1), rng, resamples)["ece"]
        hits["ece difference"] += change["low"] <= 0.1 <= change["high"]
    return {name: count / studies for name, count in hits.items()}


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
