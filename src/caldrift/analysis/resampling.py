"""Resampling questions. Every measure is a function of per-question sums, so a resample is a matrix product."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special
from threadpoolctl import ThreadpoolController

from caldrift.analysis.calibration import Floats, bin_of, checked_bins
from caldrift.analysis.measures import MEANS, Scored
from caldrift.errors import CaldriftError

RESAMPLES = 4000
MIN_QUESTIONS = 3
BINS = 10
SURE = 2.5  # Standard errors from zero at which a sign counts as known.
FEW = 10  # With fewer questions of a kind than this, resamples understate how many more there could be.
_BLOCK = 200  # Questions at a time, so that the weights stay in the processor's cache.
# How often a resample of many questions draws one of them is Poisson with mean 1. A random byte picks from these.
_POISSON = np.repeat(np.arange(6, dtype=np.uint8), [95, 93, 47, 16, 4, 1]).tobytes()


class _WithFixedBins(ModuleType):
    """Setting BINS would change nothing, and would look as if it had."""

    def __setattr__(self, name: str, value: object) -> None:
        if name == "BINS":
            raise CaldriftError(f"BINS only names the default. Pass bins={value!r} to analyse, or set it in a notebook")
        super().__setattr__(name, value)


sys.modules[__name__].__class__ = _WithFixedBins


def _cells(valid: pd.DataFrame, by: str, levels: Sequence[object]) -> tuple[NDArray[np.intp], NDArray[np.intp], int]:
    """Each row's question and level, and the number of questions. Sorted, so that the order of rows has no effect."""
    question, ids = pd.factorize(valid.question_id, sort=True)
    return question, pd.Index(levels).get_indexer(valid[by]), len(ids)


def question_sums(valid: pd.DataFrame, by: str, levels: Sequence[object], bins: int = 10) -> Floats:
    """Scored trials as an array of (question, level of `by`, sum).

    The sums are the count, each of MEANS, then each bin's confidence minus accuracy. So whatever reads them needs no
    `bins` of its own.
    """
    valid, bins = valid[valid[by].isin(levels)], checked_bins(bins)
    question, level, questions = _cells(valid, by, levels)
    cell, cells, responses = question * len(levels) + level, questions * len(levels), Scored.of(valid)
    usual = pd.Series(responses.tokens).groupby(level).transform("mean").to_numpy()
    responses = responses._replace(tokens=np.where(np.isnan(responses.tokens), usual, responses.tokens))
    columns = (None, *(per_response(responses) for per_response in MEANS.values()))
    means = np.stack([np.bincount(cell, column, cells) for column in columns], axis=-1)
    by_bin = np.bincount(cell * bins + bin_of(responses.confidence, bins), MEANS["gap"](responses), cells * bins)
    sums = np.hstack([means, by_bin.reshape(cells, bins)])
    return sums.reshape(questions, len(levels), sums.shape[1]).astype(float)


def placement_sums(valid: pd.DataFrame, by: str, levels: Sequence[object], score: str = "confidence") -> Floats:
    """DeLong's placements, as an array of (question, level, wrong or right, count or sum).

    A right answer's placement is the share of wrong answers below it, and a wrong one's the share of right answers
    above it. The mean of either kind is AUROC, which makes AUROC a function of sums too.
    """
    question, level, questions = _cells(valid, by, levels)
    scores, correct = valid[score].to_numpy(float), valid.correct.to_numpy(int)
    placement = np.zeros(len(valid))
    for rows in (np.flatnonzero(level == at) for at in range(len(levels))):
        score_at, right = np.unique(scores[rows], return_inverse=True)[1], correct[rows] == 1
        if right.any() and not right.all():
            rights, wrongs = (np.bincount(score_at, kind) for kind in (right, ~right))
            below = (wrongs.cumsum() - wrongs / 2) / wrongs.sum()
            above = 1 - (rights.cumsum() - rights / 2) / rights.sum()
            placement[rows] = np.where(right, below[score_at], above[score_at])
    cell, cells = (question * len(levels) + level) * 2 + correct, questions * len(levels) * 2
    sums = np.stack([np.bincount(cell, column, cells) for column in (None, placement)], axis=-1)
    return sums.reshape(questions, len(levels), 2, 2).astype(float)


def auroc_of(placements: Floats, total: Floats) -> Floats:
    """AUROC in each resample of `placement_sums`, to first order around its exact value in their `total`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return (placements[..., 1] / placements[..., 0]).sum(axis=-1) - total[..., 1, 1] / total[..., 1, 0]


def rarer_outcome(placements: Floats) -> int:
    """The fewest questions with a right answer, or with a wrong one, in any level of `placement_sums`."""
    return int((placements[..., 0] > 0).sum(axis=0).min())


def is_rare(departures: Floats, share: float = 0.2) -> bool:
    """Whether few questions depart from the usual result. Each has a value from 0, as usual, to 1, the opposite."""
    return bool((departures > 0.25).sum() < FEW and departures.mean() < share - 1e-9)


def near_an_end(shares: Floats) -> bool:
    return is_rare(shares) or is_rare(1 - shares)


def allow_for_unseen(
    estimate: float, low: float, high: float, questions: int, least: float, most: float
) -> tuple[float, float]:
    """Widens an interval for a kind of question that the sample missed, which may score as `least` or as `most`.

    No resample holds an error that the sample lacks. Yet n questions miss a kind whose share is about 1/n, and one
    time in 40 a kind whose share is 3.7/n. With no error at all, this gives the exact binomial bound:

    >>> [round(bound, 3) for bound in allow_for_unseen(1.0, 1.0, 1.0, questions=50, least=0, most=1)]
    [0.929, 1.0]
    """
    usual, largest = 1 / (questions + 1), 1 - 0.025 ** (1 / questions)
    margins = np.array([estimate - low, high - estimate]).clip(0)
    room = np.array([estimate - least, most - estimate]).clip(0)
    wider = usual * room + np.hypot(margins, (largest - usual) * room)
    down, up = np.maximum(margins, np.minimum(wider, room))
    return float(estimate - down), float(estimate + up)


def thin_ranking(placements: Floats) -> bool:
    """Whether the rarer outcome's answers nearly all rank alike, in one level of `placement_sums`."""
    kind = placements[:, (placements[..., 0] > 0).sum(axis=0).argmin()]
    count, total = kind[kind[:, 0] > 0].T
    return is_rare(2 * np.abs(total / count - np.median(total / count)))


def t_test(estimate: float, se: float, questions: int) -> tuple[float, float, float]:
    """A 95% interval and a two-sided p against zero, from a bootstrap's standard error, widened for few questions."""
    scale = se * np.sqrt(questions / (questions - 1))
    margin = special.stdtrit(questions - 1, 0.975) * scale
    with np.errstate(invalid="ignore", divide="ignore"):
        return estimate - margin, estimate + margin, 2 * special.stdtr(questions - 1, -abs(estimate) / scale)


def auroc_test(estimate: float, se: float, rarer: int, thin: bool, least: float) -> tuple[float, float, float]:
    """`t_test` for an AUROC, whose `least` is 0, or for a change in it, whose `least` is -1."""
    low, high, p = t_test(estimate, se, rarer)
    if thin:  # The t distribution allows for few questions too, so the two allowances are not added.
        wide_low, wide_high = allow_for_unseen(estimate, estimate - 1.96 * se, estimate + 1.96 * se, rarer, least, 1)
        low, high = min(low, wide_low), max(high, wide_high)
    return float(max(low, least)), float(min(high, 1)), p


def auroc_bounds(placements: Floats, resampled: Floats) -> tuple[float, float, float]:
    """One level's AUROC and its t interval. One wrong answer among many right ones is a sample of one."""
    total, rarer = placements.sum(axis=0), rarer_outcome(placements)
    estimate = float(auroc_of(total, total))
    if rarer < MIN_QUESTIONS:
        return estimate, np.nan, np.nan
    return estimate, *auroc_test(estimate, float(np.nanstd(resampled)), rarer, thin_ranking(placements), 0)[:2]


def residuals(totals: Floats) -> Floats:
    """Each bin's confidence minus its accuracy, weighted by its share of the responses."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return totals[..., 1 + len(MEANS) :] / totals[..., :1]


def measures(totals: Floats) -> dict[str, Floats]:
    """Each of MEANS, and ECE, from sums along the last axis."""
    with np.errstate(invalid="ignore", divide="ignore"):
        means = {name: totals[..., at] / totals[..., 0] for at, name in enumerate(MEANS, 1)}
    return means | {"ece": np.abs(residuals(totals)).sum(axis=-1)}


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()


def _weighted(sums: Floats, weights: Callable[[int, int], Floats], resamples: int) -> Floats:
    """Totals of `sums` along its first axis, under random weights that are drawn a block of questions at a time."""
    flat = sums.reshape(len(sums), -1)
    varies = np.isfinite(flat).all(axis=0) & flat.any(axis=0)
    totals, dense = np.tile(flat.sum(axis=0), (resamples, 1)), np.ascontiguousarray(flat[:, varies])
    drawn = np.zeros((resamples, dense.shape[1]))
    # The products are small, and beside any other busy process BLAS threads spend their time waiting for each other.
    with _threads().limit(limits=1):
        for block in np.split(dense, range(_BLOCK, len(dense), _BLOCK)):
            for some in np.split(drawn, range(400, resamples, 400)):
                some += weights(len(some), len(block)) @ block
    totals[:, varies] = drawn
    return totals.reshape(resamples, *sums.shape[1:])


def _random_bytes(rng: np.random.Generator, rows: int, columns: int) -> NDArray[np.uint8]:
    words = rng.bit_generator.random_raw(-(-rows * columns // 8))
    return words.view(np.uint8)[: rows * columns].reshape(rows, columns)


def bootstrap(sums: Floats, rng: np.random.Generator, resamples: int = RESAMPLES) -> Floats:
    """The totals of `sums` over resampled questions, which lie along its first axis."""

    def draws(size: int, n: int) -> Floats:
        if len(sums) > _BLOCK:
            counts = _random_bytes(rng, size, n).tobytes().translate(_POISSON)  # Faster than indexing an array.
            return np.frombuffer(counts, np.uint8).reshape(size, n).astype(float)
        picks = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
        return np.bincount(picks.ravel(), minlength=size * n).reshape(size, n).astype(float)

    return _weighted(sums, draws, resamples)


def swapped(sums: Floats, other: Floats, rng: np.random.Generator, resamples: int = RESAMPLES) -> Floats:
    """The totals when each question, by a coin toss, gives its `other` sums instead."""

    def tosses(size: int, n: int) -> Floats:
        return np.unpackbits(_random_bytes(rng, size, -(-n // 8)), axis=1, count=n).astype(float)

    return sums.sum(axis=0) + _weighted(other - sums, tosses, resamples)


def p_value(observed: float, permuted: Floats) -> float:
    """The two-sided p of a permutation test."""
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


def share_interval(hits: ArrayLike, cases: ArrayLike, rng: np.random.Generator) -> tuple[float, float, float]:
    """`ratio_interval` for a share of each question's cases, which stays honest near 0% and 100%."""
    top, bottom = np.asarray(hits, dtype=float), np.asarray(cases, dtype=float)
    share, low, high = ratio_interval(top, bottom, rng)
    if np.isfinite(low) and near_an_end(shares := top[bottom > 0] / bottom[bottom > 0]):
        low, high = allow_for_unseen(share, low, high, len(shares), 0, 1)
    return share, low, high


def auroc_intervals(rankings: Sequence[tuple[pd.DataFrame, str]], rng: np.random.Generator) -> list[tuple[float, ...]]:
    """`auroc_interval` for each table and column. Those with as many questions share their resamples, to save time."""
    found: list[tuple[float, ...]] = [(np.nan, np.nan, np.nan)] * len(rankings)
    by_size: dict[int, dict[int, Floats]] = defaultdict(dict)
    for at, (trials, score) in enumerate(rankings):
        valid = trials[["question_id", "correct", score]].dropna(subset=score)
        if valid.correct.nunique() > 1:
            sums = placement_sums(valid.assign(level=0), "level", [0], score)[:, 0]
            by_size[len(sums)][at] = sums
    start = rng.bit_generator.state
    for alike in by_size.values():
        rng.bit_generator.state = start  # So that no interval depends on which others were asked for.
        totals = bootstrap(np.stack(list(alike.values()), axis=1), rng).swapaxes(0, 1)
        for (at, sums), resampled in zip(alike.items(), totals, strict=True):
            found[at] = auroc_bounds(sums, np.clip(auroc_of(resampled, sums.sum(axis=0)), 0, 1))
    return found


def auroc_interval(valid: pd.DataFrame, score: str, rng: np.random.Generator) -> tuple[float, float, float]:
    """The AUROC of the column `score` in scored trials, with its 95% interval."""
    ((estimate, low, high),) = auroc_intervals([(valid, score)], rng)
    return estimate, low, high
