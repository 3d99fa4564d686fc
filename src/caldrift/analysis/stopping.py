"""Replays stopping rules over chains of reasoning that were recorded to their end.

A table of checkpoints has a row for each point at which a chain was asked for its answer. `turn` numbers a chain's
checkpoints, and `tokens` is its reasoning so far. Those of `model`, `question_id` and `seed` that the table has name
the chain. A rule is a function of that table which says, for every row, whether to stop there.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from caldrift.errors import CaldriftError

Rule = Callable[[pd.DataFrame], ArrayLike]
_CHAIN = ("model", "question_id", "seed")


def chain_of(checkpoints: pd.DataFrame) -> pd.Series:
    """A number for each row's chain, to group by."""
    keys = [key for key in _CHAIN if key in checkpoints]
    return checkpoints.groupby(keys, sort=False, dropna=False).ngroup()


def complete_chains(trials: pd.DataFrame) -> pd.DataFrame:
    """The checkpoints of a run, without the chains that were not recorded to their end."""
    broken = trials.status.isin(["missing", "call failed"]).groupby(chain_of(trials)).transform("any")
    return trials.fillna({"tokens": 0})[~broken]


def final_answers(trials: pd.DataFrame) -> pd.DataFrame:
    """Each chain's last checkpoint. The earlier ones are probes, and not answers that the model gave."""
    return trials[trials.turn == trials.turn.groupby(chain_of(trials)).transform("max")]


def streak(checkpoints: pd.DataFrame, column: str) -> pd.Series:
    """For how many checkpoints in a row `column` has had its present value; 0 where it has none.

    The rule `lambda at: streak(at, "answer") >= 3` stops a chain once it gives one answer three times running.
    """
    order, chain = _in_order(checkpoints)
    values, row = pd.factorize(checkpoints[column])[0][order], np.arange(len(order))
    changed = (np.diff(values, prepend=-1) != 0) | (np.diff(chain, prepend=-1) != 0)
    lengths = np.empty_like(row)
    lengths[order] = np.where(values < 0, 0, row + 1 - np.maximum.accumulate(row * changed))
    return pd.Series(lengths, checkpoints.index)


def replay(checkpoints: pd.DataFrame, rules: Mapping[Any, Rule], probes: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each rule and chain: the first checkpoint at which the rule fires, or else the chain's last.

    `policy` is the rule's key, and `budget` the reasoning tokens spent. `probes` names the columns of tokens that a
    rule spends at every checkpoint that it looks at, and `tokens` becomes the budget plus all of those.

    A rule that probes has seen the earlier answers. So where it ends on a checkpoint whose `status` is not "ok", it
    returns the last one that is, or else no answer, as it would have done live.
    """
    order, chain = _in_order(checkpoints)
    points, row = checkpoints.iloc[order], np.arange(len(order))
    first, is_last = np.flatnonzero(np.diff(chain, prepend=-1)), np.diff(chain, append=-1) != 0
    stops = np.empty((len(rules), len(first)), int)
    for stop, (name, rule) in zip(stops, rules.items(), strict=True):
        fired = np.flatnonzero(_fires(name, rule, points) | is_last)
        stop[:] = fired[np.searchsorted(fired, first)]
    at, start = stops.ravel(), np.tile(first, len(rules))

    if probes and "status" in points:
        latest = np.maximum.accumulate(np.where(points.status == "ok", row, -1))[at]
        outcomes = points.iloc[np.where(latest >= start, latest, at)].reset_index(drop=True)
        for column in outcomes.columns.intersection(["answer", "correct", "confidence", "agreement"]):
            outcomes[column] = outcomes[column].where(latest >= start)
    else:
        outcomes = points.iloc[at].reset_index(drop=True)
    paid = np.append(0, np.nansum(points[list(probes)].to_numpy(float), axis=1).cumsum())
    budget = points.tokens.to_numpy()[at]
    return outcomes.assign(
        policy=pd.Index(list(rules), tupleize_cols=False).repeat(len(first)),
        turn=points.turn.to_numpy()[at],
        budget=budget,
        tokens=budget + paid[at + 1] - paid[start],
    )


def _in_order(checkpoints: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions that put the rows chain by chain and turn by turn, and the chain of each row in that order."""
    chain, turn = chain_of(checkpoints).to_numpy(), checkpoints.turn.to_numpy()
    order = np.lexsort((turn, chain))
    if ((np.diff(chain[order]) == 0) & (np.diff(turn[order]) == 0)).any():
        raise CaldriftError(f"a chain has the same turn twice; {', '.join(_CHAIN)} must tell the chains apart")
    return order, chain[order]


def _fires(name: object, rule: Rule, points: pd.DataFrame) -> NDArray[np.bool_]:
    fires = rule(points)
    if isinstance(fires, pd.Series):
        fires = fires if fires.index.equals(points.index) else fires.reindex(points.index)
        fires = fires.fillna(False).astype(bool) if fires.dtype == "boolean" else fires
    flags = np.asarray(fires)
    if flags.dtype != bool or flags.shape not in ((), (len(points),)):
        raise CaldriftError(f"the rule {name!r} must give True or False for each of the {len(points):,} checkpoints")
    return flags
