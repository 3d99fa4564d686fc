"""Does CABStop help? Rules are tuned on half of the questions and compared on the other half."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from caldrift.analysis.intervals import ESTIMATE, contrast, intervals
from caldrift.analysis.resampling import question_sums
from caldrift.analysis.summary import scored
from caldrift.studies.cabstop import policies
from caldrift.studies.cabstop.policies import OURS, PUBLISHED

RANDOM = "random stop"
CONSTANT = "CABStop, constant confidence"
_SIGNALS = ["confidence", "agreement"]


@dataclass(frozen=True)
class Replayed:
    outcomes: pd.DataFrame  # One row per model, policy and held-out chain.
    choices: pd.DataFrame  # What was tuned for each model.


def recalibration(tuning: pd.DataFrame) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """Replaces the confidence by a logistic fit of being right on stated confidence and agreement."""
    valid = scored(tuning)
    fit = LogisticRegression(tol=1e-10).fit(valid[_SIGNALS], valid.correct) if valid.correct.nunique() == 2 else None

    def apply(outcome: pd.DataFrame) -> pd.DataFrame:
        if fit is None:
            return outcome.assign(confidence=(valid.correct.sum() + 1) / (len(valid) + 2))
        return outcome.assign(confidence=fit.predict_proba(outcome[_SIGNALS].fillna(0))[:, 1].round(3))

    return apply


def _policies(tuning: pd.DataFrame, test: pd.DataFrame, interval: int) -> tuple[dict[str, pd.DataFrame], str]:
    tuned, rules = policies.stopping_rules(tuning), policies.stopping_rules(test)
    # Our rule: the most accurate stop on the tuning half, the cheaper one on a tie, with a recalibrated confidence.
    best = max(tuned, key=lambda name: (tuned[name].correct.sum(), -tuned[name].tokens.mean()))
    published = rules[PUBLISHED]
    random = policies.typical_random_stop(test, published.tokens.mean())
    outcomes = policies.baselines(test, interval) | {RANDOM: random} | rules
    outcomes |= {
        "CABStop, agreement as confidence": published.assign(confidence=published.agreement),
        "CABStop, recalibrated": recalibration(tuned[PUBLISHED])(published),
        CONSTANT: published.assign(confidence=np.nan_to_num(round(tuned[PUBLISHED].correct.astype(float).mean(), 3))),
        OURS: recalibration(tuned[best])(rules[best]),
    }
    del outcomes["full chain, sampled"]  # Only its cost differs from the full chain's.
    return outcomes, best


def replay_all(trials: pd.DataFrame, interval: int) -> Replayed:
    frames, choices = [], []
    for model, group in trials.assign(held_out=policies.held_out(trials)).groupby("model", sort=False):
        chains = policies.complete_chains(group)
        tuning, test = chains[~chains.held_out], chains[chains.held_out]
        best = "not testable: one half has no complete chain"
        if len(tuning) and len(test):
            outcomes, best = _policies(tuning, test, interval)
            frames += [outcome.assign(model=model, policy=name) for name, outcome in outcomes.items()]
        choices.append((model, tuning.question_id.nunique(), test.question_id.nunique(), best))
    outcomes_table = pd.concat(frames, ignore_index=True) if frames else trials[:0].assign(policy="", budget=0)
    return Replayed(outcomes_table, pd.DataFrame(choices, columns=["model", "tuning", "held_out", "our_stop"]))


def policy_table(outcomes: pd.DataFrame) -> pd.DataFrame:
    table = intervals(outcomes, ["model", "policy"])
    budgets = outcomes.groupby(["model", "policy"], sort=False).budget.mean().rename("reasoning_tokens")
    measures = ["accuracy", "ece", "gap", "brier", "tokens", "auroc"]
    bounds = [f"{name}_{end}" for name in measures for end in ("low", "high")]
    table = table[["model", "policy", "n", "left_out", *measures, *bounds, "floor"]]
    return table.join(budgets, on=["model", "policy"]) if len(table) else table


def against_published(outcomes: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Each policy minus CABStop as published, paired by question. p values are uncorrected."""
    rows = []
    for model, group in scored(outcomes).groupby("model", sort=False):
        for policy in group.policy[group.policy != PUBLISHED].unique():
            found = contrast(question_sums(group, "policy", [PUBLISHED, policy]), (-1, 1), np.random.default_rng(seed))
            rows += [
                {"model": model, "policy": policy, "measure": m} | found[m]
                for m in ("ece", "accuracy", "brier", "tokens")
            ]
    return pd.DataFrame(rows, columns=["model", "policy", "measure", "questions", *ESTIMATE, "p"])
