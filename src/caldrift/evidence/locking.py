"""Do wrong answers lock in? What becomes of an answer as its chain goes on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from caldrift.analysis.intervals import ESTIMATE
from caldrift.analysis.resampling import ratio_interval
from caldrift.readers.sources.autotts import NONE, RIGHT, STEP, Chains
from caldrift.studies.cdur import lockin

TOKENS = (500, 1000, 2000, 4000, 8000, 12000, 16000, 24000)
END, NEXT = "the end", "the next checkpoint"
MEASURED, NO_CORRECTION = "measured correction", "no correction"


def _fates(chains: Chains, tokens: int, until: str) -> list[tuple[object, ...]]:
    at = tokens // STEP
    now, later = chains.answers[..., at - 1], chains.answers[..., -1 if until == END else at]
    going = chains.lengths > at
    followed = going & (later != NONE)
    wrong, right = followed & (now > RIGHT), followed & (now == RIGHT)
    # A tempting answer would recur with no commitment at all. So: how often do the question's other chains give it?
    others = followed[:, None, :] & ~np.eye(now.shape[1], dtype=bool)
    elsewhere = ((now[..., None] == later[:, None, :]) & others).sum(axis=2) / np.maximum(others.sum(axis=2), 1)
    shares = {
        "kept": (later == now, wrong),
        "changed": ((later != now) & (later != RIGHT), wrong),
        "corrected": (later == RIGHT, wrong),
        "lost": (later != RIGHT, right),
        "kept beyond other chains": ((later == now) - elsewhere, wrong & others.any(axis=2)),
    }
    left_out = (going & ~wrong & ~right).sum()
    rows: list[tuple[object, ...]] = []
    for fate, (happened, among) in shares.items():
        share = ratio_interval((happened * among).sum(axis=1), among.sum(axis=1), np.random.default_rng(0))
        rows.append((tokens, until, fate, among.sum(), left_out, among.any(axis=1).sum(), *share))
    return rows


def fates(by_model: dict[str, Chains]) -> pd.DataFrame:
    """Of chains that go on: the share of wrong answers kept, changed or corrected, and of right ones lost."""
    rows = [
        (model, *row)
        for model, chains in by_model.items()
        for until in (END, NEXT)
        for tokens in TOKENS
        if tokens // STEP < chains.answers.shape[2]
        for row in _fates(chains, tokens, until)
    ]
    return pd.DataFrame(
        rows, columns=["model", "tokens", "until", "fate", "chains", "left_out", "questions", *ESTIMATE]
    )


def settled(chains: Chains) -> pd.Series:
    """By tokens, the share of chains that are right and stay right: a correction in the simulator is for good."""
    stays = np.logical_and.accumulate(chains.latest()[..., ::-1] == RIGHT, axis=2)[..., ::-1]
    return pd.Series(stays.mean(axis=(0, 1)), STEP * np.arange(1, stays.shape[2] + 1))


def simulations(by_model: dict[str, Chains]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The simulator with each model's measured chance of correction, and with none: its curves, and what holds.

    Its first hypothesis is the answer at the first checkpoint, so its tokens count from there.
    """
    curves, held = [], []
    for model, chains in by_model.items():
        right = settled(chains)
        right.index -= STEP
        fitted = lockin.fit(right.index.to_numpy(float), 1 - right.to_numpy())
        for scenario, assumed in {MEASURED: fitted, NO_CORRECTION: replace(fitted, correction=0.0)}.items():
            run = lockin.simulate(assumed, step=100, max_tokens=right.index[-1])
            curve = run.curves().astype({"budget": int}).join(right.rename("measured_accuracy"), "budget", "inner")
            label = {"model": model, "simulated": scenario}
            curves.append(pd.DataFrame(label | curve.to_dict("series")))
            parameters = {"error": assumed.error, "correction": assumed.correction, "fade": assumed.fade}
            misfit = (curve.accuracy - curve.measured_accuracy).abs().max()
            ends = {"misfit": misfit, "ece_first": curve.ece.iloc[0], "ece_last": curve.ece.iloc[-1]}
            held.append(label | parameters | ends | lockin.propositions(run))
    return pd.concat(curves, ignore_index=True), pd.DataFrame(held)
