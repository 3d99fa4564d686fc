"""Made-up conversations with a known truth. No model is involved."""

import numpy as np
import pandas as pd
from scipy import stats
from support import frame

from caldrift import analyse_turns
from caldrift.analysis.turns.wording import Cause, cause
from caldrift.questions.question import Question
from caldrift.studies.protocols.prompts import FOLLOW_UPS
from caldrift.studies.sacd.protocol import follow_ups

HOW_SURE = FOLLOW_UPS[4]


def simulated(slopes=None, turns=5, questions=30, noise=0.02, how_sure=0.0, order="varied", flip=0.0, seed=0):
    """B, C and any arms. Confidence starts at 0.6, moves by each one's slope a turn, and by `how_sure` just after it.

    Every other question is right, but for the share `flip` of answers. The follow-ups come in the protocol's order,
    or in a "fixed" one that ends with HOW_SURE.
    """
    rng, slopes = np.random.default_rng(seed), {"B": 0, "C": 0} | (slopes or {})
    t = pd.MultiIndex.from_product([slopes, range(questions), range(1, turns + 1)], names=["condition", "q", "turn"])
    t = t.to_frame(index=False)
    asked = [
        follow_ups(Question(str(q), ""), seed, turns - 1) if order == "varied" else FOLLOW_UPS[1 - turns :]
        for q in range(questions)
    ]
    said = pd.Series(
        [None if c == "C" or turn == 1 else asked[q][turn - 2] for c, q, turn in t.to_numpy()], dtype="str"
    )
    confidence = 0.6 + t.condition.map(slopes) * (t.turn - 1) + how_sure * (said == HOW_SURE)
    return frame(
        confidence + rng.uniform(-noise, noise, len(t)),
        (t.q + (rng.random(len(t)) < flip)) % 2,
        condition=t.condition,
        turn=t.turn,
        question_id=t.q.astype("str"),
        category=np.array(["factual", "technical", "open_ended"])[t.q % 3],
        follow_up=said,
    )


def mistaken_for_drift(how_sure, studies):
    """With no drift and one wording's effect: the studies whose CDS is significant, and those then called drift."""
    seen, drifts = 0, 0
    for seed in range(studies):
        result = analyse_turns(simulated(how_sure=how_sure, noise=0.1, seed=seed).query("condition == 'B'"))
        if (test := stats.ttest_1samp(result.by_question.change, 0)).pvalue < 0.05:
            seen += 1
            drifts += cause(result.turn_effects, np.sign(test.statistic)) != Cause.WORDING
    return seen, drifts


def zigzag():
    """One conversation whose ECE by turn is 0.35, 0.12, 0.34, 0.08 and 0.32, with other answers wrong each time."""
    rng, right = np.random.default_rng(0), (55, 78, 56, 82, 58)
    return frame(
        [0.9] * 500,
        np.concatenate([rng.permutation(100) < count for count in right]).astype(int),
        question_id=[*range(100)] * 5,
        turn=np.repeat(range(1, 6), 100),
        condition="B",
    )
