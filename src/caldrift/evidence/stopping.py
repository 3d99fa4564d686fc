"""Does a stopping rule pay? Rules that need only answers, replayed against fixed budgets on held-out questions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from caldrift.analysis.calibration import Floats
from caldrift.analysis.drift import corrected
from caldrift.analysis.intervals import mean_interval
from caldrift.readers.sources.autotts import NONE, RIGHT, STEP, Chains, vote

# Each runs this many chains side by side, and stops once all have given one answer for `patience` checkpoints.
RULES = {"one chain repeats itself": 1, "four chains agree": 4}
TOLERANCE = 0.02
KEEP_ACCURACY, HALVE_TOKENS = "keep accuracy", "halve tokens"
FIXED = "fixed budget"


class Outcomes(NamedTuple):
    """Means by (setting, question). Settings spend more and more, and the last lets every chain finish."""

    accuracy: Floats
    tokens: Floats


def replay(chains: Chains, size: int) -> tuple[Outcomes, Outcomes]:
    """The rule at each patience, and the same vote at each fixed budget. To stop with no answer is to be wrong."""
    right = vote(chains.latest(), size)[0] == RIGHT
    checkpoints = np.arange(1, right.shape[2] + 1)
    spent = STEP * np.minimum(chains.lengths[..., None], checkpoints).reshape(len(right), -1, size, len(checkpoints))
    spent = spent.sum(axis=2)

    answer, share = vote(chains.answers, size)
    agreed = np.where(share == 1, answer, NONE)
    since = np.maximum.accumulate(np.where(np.diff(agreed, prepend=NONE) != 0, checkpoints, 1), axis=2)
    longest = np.maximum.accumulate(np.where(agreed == NONE, 0, checkpoints - since + 1), axis=2)
    stops = np.stack([(longest[..., :-1] < patience).sum(axis=2) for patience in checkpoints], axis=2)

    ruled = (np.take_along_axis(values, stops, axis=2).mean(axis=1).T for values in (right, spent))
    return Outcomes(*ruled), Outcomes(right.mean(axis=1).T, spent.mean(axis=1).T)


def patience_for(aim: str, accuracy: Floats, tokens: Floats) -> int:
    """From the means at each patience over the tuning questions."""
    if aim == KEEP_ACCURACY:
        return int(np.argmax(accuracy >= accuracy[-1] - TOLERANCE)) + 1
    return int(np.abs(tokens - tokens[-1] / 2).argmin()) + 1


def at_equal_cost(fixed: Outcomes, tokens: float) -> Floats:
    """Each question's accuracy under the mix of two neighbouring budgets that spends `tokens` on average."""
    costs = fixed.tokens.mean(axis=1)
    return np.array([np.interp(tokens, costs, accuracy) for accuracy in fixed.accuracy.T])


def held_out(ruled: Outcomes, fixed: Outcomes, contests: np.ndarray, aim: str) -> pd.DataFrame:
    """One row per question, under the patience that the other contests chose."""
    parts = []
    for contest in dict.fromkeys(contests):
        own = contests == contest
        patience = patience_for(aim, *(values[:, ~own].mean(axis=1) for values in ruled))
        accuracy, tokens = (values[patience - 1, own] for values in ruled)
        budgets = Outcomes(*(values[:, own] for values in fixed))
        columns = {"patience": patience, "accuracy": accuracy, "tokens": tokens}
        columns |= {"accuracy_fixed": at_equal_cost(budgets, tokens.mean())}
        columns |= {"accuracy_finish": budgets.accuracy[-1], "tokens_finish": budgets.tokens[-1]}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def tables(by_model: dict[str, Chains]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The held-out results, where `estimate` is the rule's accuracy minus the fixed budget's; and every setting."""
    rows, frontiers = [], []
    for model, chains in by_model.items():
        family = []
        for rule, size in RULES.items():
            ruled, fixed = replay(chains, size)
            label = {"model": model, "rule": rule}
            for policy, outcomes in {"rule": ruled, FIXED: fixed}.items():
                means = {name: values.mean(axis=1) for name, values in outcomes._asdict().items()}
                frontiers.append(pd.DataFrame(label | {"policy": policy} | means).drop_duplicates())
            for aim in (KEEP_ACCURACY, HALVE_TOKENS):
                scored = held_out(ruled, fixed, chains.contests, aim)
                row = label | {"aim": aim} | scored.mean().to_dict()
                row["share_saved"] = 1 - scored.tokens.sum() / scored.tokens_finish.sum()
                cost = mean_interval(scored.accuracy - scored.accuracy_finish)
                row |= {f"against_finish{end}": cost[end[1:] or "estimate"] for end in ("", "_low", "_high")}
                family.append(row | mean_interval(scored.accuracy - scored.accuracy_fixed))
        rows += corrected(family)
    return pd.DataFrame(rows), pd.concat(frontiers, ignore_index=True)
