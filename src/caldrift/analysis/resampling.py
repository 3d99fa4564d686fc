"""Resampling questions. Every measure is a function of per-question sums, so a resample is a matrix product."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from caldrift.analysis.calibration import CONFIDENT, Floats, auroc, auroc_of_counts, bin_of

RESAMPLES = 4000
MIN_QUESTIONS = 3
BINS = 10
# The last axis of an array of sums: the count, what is averaged over it, then each bin's confidence minus accuracy.
MEANS = ("confidence", "accuracy", "gap", "brier", "wrong_confident_rate", "tokens")
_RESIDUALS = slice(1 + len(MEANS), None)
SURE = 2.5  # Standard errors from zero at which a sign counts as known.


def question_sums(valid: pd.DataFrame, by: str, levels: Sequence[object]) -> Floats:
    """Scored trials as an array of (question, level of `by`, sum)."""
    valid = valid[valid[by].isin(levels)]
    question, ids = pd.factorize(valid.question_id)
    cell, cells = question * len(levels) + pd.Index(levels).get_indexer(valid[by]), len(ids) * len(levels)
    stated, right = valid.confidence.to_numpy(float), valid.correct.to_numpy(float)
    tokens = valid.tokens.astype(float).groupby(valid[by]).transform(lambda spent: spent.fillna(spent.mean()))
    columns = (None, stated, right, stated - right, (stated - right) ** 2, (1 - right) * (stated >= CONFIDENT), tokens)
    means = np.stack([np.bincount(cell, column, cells) for column in columns], axis=-1)
    residuals = np.bincount(cell * BINS + bin_of(stated, BINS), stated - right, cells * BINS).reshape(cells, BINS)
    return np.hstack([means, residuals]).reshape(len(ids), len(levels), 1 + len(MEANS) + BINS).astype(float)


def residuals(totals: Floats) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return totals[..., _RESIDUALS] / totals[..., :1]


def measures(totals: Floats) -> dict[str, Floats]:
    with np.errstate(invalid="ignore", divide="ignore"):
        means = {name: totals[..., at] / totals[..., 0] for at, name in enumerate(MEANS, 1)}
    return means | {"ece": np.abs(residuals(totals)).sum(axis=-1)}


def _batches(resamples: int, questions: int) -> Iterator[int]:
    size = max(8, 2**17 // questions)  # Small enough to stay in the processor's cache.
    return (min(size, resamples - start) for start in range(0, resamples, size))


def bootstrap(sums: Floats, rng: np.random.Generator, resamples: int = RESAMPLES) -> Floats:
    """The totals of `sums` over resampled questions, which lie along its first axis."""
    n, flat, totals = len(sums), sums.reshape(len(sums), -1), []
    kinds, copies = np.unique(flat, axis=0, return_counts=True)
    if len(kinds) * 10 < n:  # Stated confidences take few values, so many questions have the very same sums.
        totals = [rng.multinomial(n, copies / n, size) @ kinds for size in _batches(resamples, len(kinds))]
    else:
        for size in _batches(resamples, n):
            picks = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
            totals.append(np.bincount(picks.ravel(), minlength=size * n).reshape(size, n).astype(float) @ flat)
    return np.concatenate(totals).reshape(resamples, *sums.shape[1:])


def swapped(sums: Floats, other: Floats, rng: np.random.Generator, resamples: int = RESAMPLES) -> Floats:
    """The totals when each question, by a coin toss, gives its `other` sums instead."""
    change = (other - sums).reshape(len(sums), -1)
    tosses = (rng.integers(2, size=(size, len(sums)), dtype=bool) for size in _batches(resamples, len(sums)))
    moved = np.concatenate([toss.astype(float) @ change for toss in tosses])
    return sums.sum(axis=0) + moved.reshape(resamples, *sums.shape[1:])


def p_value(observed: float, permuted: Floats) -> float:
    if not np.isfinite(observed):
        return np.nan
    return float((1 + (np.abs(permuted) >= abs(observed) - 1e-9).sum()) / (1 + len(permuted)))


def percentiles(values: Floats, questions: int) -> tuple[float, float]:
    """A 95% percentile interval, widened for few questions as a t interval is (the expanded percentile interval)."""
    values = values[np.isfinite(values)]
    if questions < MIN_QUESTIONS or not values.size:
        return np.nan, np.nan
    tail = special.ndtr(np.sqrt(questions / (questions - 1)) * special.stdtrit(questions - 1, 0.025))
    low, high = np.quantile(values, [tail, 1 - tail])
    return float(low), float(high)


def ece_errors(total: Floats, resampled: Floats) -> tuple[Floats, Floats]:
    """For each resample, the least and the most by which noise of its size overstates ECE.

    ECE adds absolute values, so noise in a bin that is really calibrated can only raise it, and a plain bootstrap
    interval then lies wholly above the truth. Here a bin whose sign is in doubt counts its noise in full.
    """
    residual = residuals(total).round(12)
    noise = residuals(resampled) - residual
    signed = noise * np.sign(residual)
    sure = np.abs(residual) > SURE * np.nanstd(noise, axis=0)
    return signed.sum(axis=-1), np.where(sure, signed, np.abs(noise)).sum(axis=-1)


def ece_interval(estimate: float, least: Floats, most: Floats, questions: int) -> tuple[float, float]:
    return estimate - percentiles(most, questions)[1], estimate - percentiles(least, questions)[0]


def ratio_interval(top: ArrayLike, bottom: ArrayLike, rng: np.random.Generator) -> tuple[float, float, float]:
    """sum(top) / sum(bottom) and its interval, from one value of each per question."""
    sums = np.column_stack([np.asarray(top, dtype=float), np.asarray(bottom, dtype=float)])
    sums = sums[sums[:, 1] > 0]
    if not len(sums):
        return np.nan, np.nan, np.nan
    totals = bootstrap(sums, rng)
    return sums[:, 0].sum() / sums[:, 1].sum(), *percentiles(totals[:, 0] / totals[:, 1], len(sums))


def auroc_interval(valid: pd.DataFrame, score: str, rng: np.random.Generator) -> tuple[float, float, float]:
    """The spread comes from scores grouped into at most 40 ranks, which keeps the sums small."""
    valid = valid[valid[score].notna()]
    if valid.correct.nunique() < 2:
        return np.nan, np.nan, np.nan
    rank = valid[score].rank(method="dense" if valid[score].nunique() <= 40 else "min")
    level = pd.factorize(np.ceil(rank / rank.max() * 40), sort=True)[0]
    question, ids = pd.factorize(valid.question_id)
    shape = (len(ids), 2, level.max() + 1)
    cell = np.ravel_multi_index((question, valid.correct.to_numpy(int), level), shape)
    counts = np.bincount(cell, minlength=np.prod(shape)).reshape(shape).astype(float)
    totals, total, exact = (
        bootstrap(counts, rng, RESAMPLES // 4),
        counts.sum(axis=0),
        auroc(valid[score], valid.correct),
    )
    spread = auroc_of_counts(totals[:, 1], totals[:, 0]) - auroc_of_counts(total[1], total[0])
    return exact, *percentiles(np.clip(exact + spread, 0, 1), len(ids))
