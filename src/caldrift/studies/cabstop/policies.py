"""Replays stopping rules over recorded chains. A rule picks one checkpoint per chain and pays for its probes."""

import zlib

import numpy as np
import pandas as pd

from caldrift.studies.cabstop.protocol import should_stop

PUBLISHED_DELTA = 0.10
DELTAS = (0.0, 0.05, 0.10, 0.20, 0.30, 0.50)
PUBLISHED, OURS, FULL = "CABStop", "ours", "full chain"
CHAIN = ["question_id", "seed"]
_RANDOM_DRAWS = 11


def complete_chains(trials: pd.DataFrame) -> pd.DataFrame:
    """One model's checkpoints, without the chains that were not recorded to their end."""
    broken = trials.status.isin(["missing", "call failed"]).groupby([trials[key] for key in CHAIN]).transform("any")
    return trials.fillna({"tokens": 0})[~broken]


def final_answers(trials: pd.DataFrame) -> pd.DataFrame:
    """Each chain's last checkpoint. The earlier ones are probes, and not answers that the model gave."""
    return trials[trials.turn == trials.groupby(["model", *CHAIN]).turn.transform("max")]


def held_out(trials: pd.DataFrame) -> pd.Series:
    """Every second question of each category. A question keeps its half when the run grows."""
    questions = trials.drop_duplicates("question_id")
    start = questions.category.map(lambda category: zlib.crc32(category.encode()))
    return trials.question_id.isin(questions.question_id[(questions.groupby("category").cumcount() + start) % 2 == 1])


def stop_at(chains: pd.DataFrame, stop: pd.Series, probes_each: bool, samples_last: bool = False) -> pd.DataFrame:
    """The first checkpoint where `stop` holds, else the last. `tokens` becomes all that was generated to get there.

    As in the live function, an unreadable last checkpoint falls back on the last readable one.
    """
    points = chains[chains.turn > 0]
    chain, stop = [points[key] for key in CHAIN], stop[points.index]
    reached = points[stop.groupby(chain).cumsum() - stop == 0]
    groups = reached.groupby(CHAIN, sort=False)
    last = groups.tail(1).set_index(CHAIN)
    if probes_each:
        probes = groups.probe_tokens.sum() + groups.sample_tokens.sum()
        readable = reached[reached.status == "ok"].groupby(CHAIN, sort=False).tail(1).set_index(CHAIN)
        returned = readable.reindex(last.index).fillna({"status": "no answer"})
    else:
        probes, returned = last.probe_tokens + last.sample_tokens * samples_last, last
    return returned.assign(turn=last.turn, budget=last.tokens, tokens=last.tokens + probes).reset_index()


def gap_exceeds(chains: pd.DataFrame, delta: float) -> pd.Series:
    pairs = zip(chains.confidence, chains.agreement, strict=True)
    return pd.Series([should_stop(p, a, delta) for p, a in pairs], chains.index, dtype=bool)


def replay(chains: pd.DataFrame, delta: float = PUBLISHED_DELTA) -> pd.DataFrame:
    """Algorithm 1."""
    return stop_at(chains, gap_exceeds(chains, delta), probes_each=True)


def random_stop(chains: pd.DataFrame, cost: float, seed: int = 0) -> pd.DataFrame:
    """Pays for the same probes as CABStop, but stops by a coin whose bias is set to match its mean cost."""
    coin = pd.Series(np.random.default_rng(seed).random(len(chains)), chains.index)
    low, high, tried = 0.0, 1.0, []
    for _ in range(8):
        bias = (low + high) / 2
        tried.append(stop_at(chains, coin < bias, probes_each=True))
        low, high = (bias, high) if tried[-1].tokens.mean() > cost else (low, bias)
    return min(tried, key=lambda outcome: abs(outcome.tokens.mean() - cost))


def typical_random_stop(chains: pd.DataFrame, cost: float) -> pd.DataFrame:
    """The draw of median accuracy. On a few dozen chains, one draw's luck can be as large as CABStop's effect."""
    draws = (random_stop(chains, cost, seed) for seed in range(_RANDOM_DRAWS))
    return sorted(draws, key=lambda outcome: outcome.correct.sum())[_RANDOM_DRAWS // 2]


def stopping_rules(chains: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rules that end with samples in hand, so that their confidence can be replaced."""
    rules = {PUBLISHED if d == PUBLISHED_DELTA else f"CABStop delta={d:.2f}": replay(chains, d) for d in DELTAS}
    rules["stop on agreement"] = stop_at(chains, chains.agreement == 1, probes_each=True)
    rules["full chain, sampled"] = stop_at(chains, chains.turn < 0, probes_each=False, samples_last=True)
    return rules


def baselines(chains: pd.DataFrame, interval: int) -> dict[str, pd.DataFrame]:
    direct = chains[chains.turn == 0]
    outcomes = {"no reasoning": direct.assign(budget=0, tokens=direct.probe_tokens)}
    for turn in range(1, chains.turn.max()):
        outcomes[f"fixed {turn * interval}"] = stop_at(chains, chains.turn == turn, probes_each=False)
    return outcomes | {FULL: stop_at(chains, chains.turn < 0, probes_each=False)}


def failure_cases(chains: pd.DataFrame, delta: float = PUBLISHED_DELTA) -> pd.DataFrame:
    """The two cases of CDUR 7.5, as counts of chains."""
    points = chains[(chains.turn > 0) & (chains.status == "ok")]
    chain, fires = [points[key] for key in CHAIN], gap_exceeds(points, delta)
    returned = replay(chains, delta)
    wrong = returned[returned.correct == 0]
    cases = {
        "1: all samples agree on a wrong answer at some checkpoint": ((points.agreement == 1) & (points.correct == 0)),
        "2: confidence falls at some checkpoint": points.confidence.groupby(chain).diff() < 0,
        "2: the rule fires, and would have released later": fires.groupby(chain).cummax() & ~fires,
    }
    rows = [(case, flags.groupby(chain).any().sum(), len(returned)) for case, flags in cases.items()]
    rows.insert(
        1, ("1: CABStop returns a wrong answer that all samples back", (wrong.agreement == 1).sum(), len(wrong))
    )
    return pd.DataFrame(rows, columns=["case", "chains", "of"])
