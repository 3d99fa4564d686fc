"""A simulator of CDUR's commitment model (Definition 4.1). Nothing here comes from a language model."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from caldrift.analysis.calibration import Floats, ece
from caldrift.analysis.stopping import replay
from caldrift.errors import CaldriftError

NOISE = 0.01  # Smaller movements are treated as simulation noise.


@dataclass(frozen=True)
class LockIn:
    """The settings of the commitment model."""

    error: float = 0.4  # The chance that the first hypothesis is wrong.
    start: float = 0.7  # The chance that the first token reinforces the hypothesis.
    ceiling: float = 0.98  # What that chance rises to while the hypothesis is held.
    rise: float = 200  # Tokens over which it rises.
    correction: float = 0.0  # The chance, per 100 tokens, that a wrong hypothesis is replaced by the right one.
    fade: float = 200  # Tokens over which corrections die out. Infinite: they never do.

    def __post_init__(self) -> None:
        for name in ("error", "start", "ceiling", "correction"):
            if not 0 <= getattr(self, name) <= 1:
                raise CaldriftError(f"{name} is a probability, so {getattr(self, name)!r} is out of range")


@dataclass(frozen=True)
class Simulated:
    """Simulated chains, at each budget."""

    budgets: Floats
    confidence: Floats  # (budget, chain)
    correct: Floats

    def curves(self) -> pd.DataFrame:
        """Accuracy, confidence, their gap and ECE at each budget."""
        accuracy, confidence = self.correct.mean(axis=1), self.confidence.mean(axis=1)
        errors = [ece(stated, right) for stated, right in zip(self.confidence, self.correct, strict=True)]
        columns = {"accuracy": accuracy, "confidence": confidence, "gap": confidence - accuracy, "ece": errors}
        return pd.DataFrame({"budget": self.budgets, **columns})


def simulate(model: LockIn, chains: int = 4000, step: int = 32, max_tokens: int = 2048, seed: int = 0) -> Simulated:
    """Confidence is Appendix A.1's consistency score: the share of all tokens that reinforce the hypothesis.

    After a correction, the tokens written for the old hypothesis no longer count as reinforcing.
    """
    rng, budgets = np.random.default_rng(seed), np.arange(step, max_tokens + 1, step)
    right = rng.random(chains) >= model.error
    held, reinforcing = np.zeros(chains), np.zeros(chains)
    confidence, correct = [], []
    for budget in budgets:
        chance = 1 - (1 - model.correction * np.exp(-(budget - step) / model.fade)) ** (step / 100)
        corrected = ~right & (rng.random(chains) < chance)
        right, held[corrected], reinforcing[corrected] = right | corrected, 0, 0
        reinforcing += rng.binomial(step, model.ceiling + (model.start - model.ceiling) * np.exp(-held / model.rise))
        held += step
        confidence.append(reinforcing / budget)
        correct.append(right)
    return Simulated(budgets.astype(float), np.array(confidence), np.array(correct, dtype=float))


def fit(tokens: Floats, wrong: Floats) -> LockIn:
    """The error, correction and fade that best give the share still `wrong` after `tokens`: multiples of 100, from 0.

    The rest of the model concerns confidence, which answers alone cannot measure, and keeps its defaults.
    """
    elapsed, at = np.arange(0, tokens.max(), 100), (tokens // 100).astype(int)

    def misfit(logs: Floats) -> Floats:
        correction, fade = np.exp(logs)
        return wrong[0] * np.cumprod([1, *(1 - correction * np.exp(-elapsed / fade))])[at] - wrong

    logs = least_squares(misfit, np.log([0.01, tokens.max()]), bounds=([-20, 0], [0, 20])).x
    correction, fade = (float(f"{value:.3g}") for value in np.exp(logs))  # Further digits vary by machine.
    return LockIn(error=float(wrong[0]), correction=correction, fade=fade)


def _never_falls(values: pd.Series, noise: float) -> bool:
    return bool((values.cummax() - values).max() <= noise)


def is_u_shaped(errors: pd.Series, noise: float = NOISE) -> bool:
    """Definition 3.3: whether the curve falls to its lowest point and then rises, each by more than `noise`."""
    low = errors.idxmin()
    dips = min(errors.iloc[0], errors.iloc[-1]) - errors[low] > noise
    return bool(dips and _never_falls(-errors.loc[:low], noise) and _never_falls(errors.loc[low:], noise))


def ece_by_threshold(run: Simulated, thresholds: Iterable[float]) -> pd.Series:
    """For each threshold, the ECE when a chain stops as its confidence first exceeds the true accuracy by that much."""
    chain, turn = np.indices(run.confidence.T.shape).reshape(2, -1)
    points = pd.DataFrame({"question_id": chain, "turn": turn, "tokens": run.budgets[turn]})
    points = points.assign(confidence=run.confidence.T.ravel(), correct=run.correct.T.ravel())
    points["gap"] = points.confidence - run.correct.mean(axis=1)[turn]
    stops = replay(points, {bar: partial(_gap_exceeds, threshold=bar) for bar in thresholds})
    return stops.groupby("policy").apply(lambda own: ece(own.confidence, own.correct))


def _gap_exceeds(points: pd.DataFrame, threshold: float) -> pd.Series:
    return points.gap > threshold


def propositions(run: Simulated, delta: float = 0.10, noise: float = NOISE) -> dict[str, object]:
    """Whether each of CDUR's claims holds in this simulation. B* is the budget with the lowest ECE."""
    curves = run.curves()
    past = curves.loc[curves.ece.idxmin() :]
    plateau = past[(past.accuracy.iloc[-1] - past.accuracy) <= noise]
    at_stop = ece_by_threshold(run, [delta, *np.arange(-0.3, 0.51, 0.05)])
    return {
        "3.3 U shape": is_u_shaped(curves.ece, noise),
        "3.4 confidence never falls": _never_falls(curves.confidence, noise),
        "3.5 gap never falls past B*": _never_falls(past.gap, noise),
        "3.6 plateau with rising confidence": bool(plateau.confidence.diff().sum() > noise),
        "6.1 delta is the best threshold": bool(at_stop[delta] <= at_stop.min() + noise),
        "B*": int(past.budget.iloc[0]),
    }
