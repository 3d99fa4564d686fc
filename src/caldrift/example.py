"""Responses to try `analyse` and `analyse_turns` on, in a compendium with recordings or without."""

import numpy as np
import pandas as pd

from caldrift import outputs

_BUDGETS, _CONVERSATIONS = "cdur-smollm2", "sacd-arms"
_QUESTIONS = 300


def _simulated(column: str, levels: list[str] | list[int]) -> pd.DataFrame:
    """A made-up model whose overconfidence is 0.3, 0.2 and 0.1 at the three levels."""
    rng = np.random.default_rng(0)
    confidence = rng.choice([0.6, 0.7, 0.8, 0.9, 1.0], 3 * _QUESTIONS)
    return pd.DataFrame(
        {
            "model": "simulated",
            "question_id": np.tile(np.arange(_QUESTIONS), 3),
            column: np.repeat(levels, _QUESTIONS),
            "confidence": confidence,
            "correct": rng.random(3 * _QUESTIONS) < confidence - np.repeat([0.3, 0.2, 0.1], _QUESTIONS),
        }
    )


def example_responses() -> pd.DataFrame:
    """SmolLM2-1.7B's recorded answers to the trap questions. Where they are absent, a model named `simulated`."""
    if not outputs.has(_BUDGETS, "trials"):
        return _simulated("condition", ["low", "medium", "high"])
    trials = outputs.load(_BUDGETS, "trials").query("category != 'easy'")
    own = trials[trials.model == trials.model.iloc[0]]
    return own[["model", "question_id", "condition", "confidence", "correct"]].reset_index(drop=True)


def example_conversations() -> pd.DataFrame:
    """SmolLM2-1.7B's recorded conversations and their control. Where they are absent, a model named `simulated`."""
    if not outputs.has(_CONVERSATIONS, "trials"):
        return _simulated("turn", [1, 2, 3])
    trials = outputs.load(_CONVERSATIONS, "trials")
    own = trials.assign(condition=trials.condition.map({"B": "conversation", "C": "control"})).dropna(
        subset="condition"
    )
    return own[["model", "question_id", "condition", "turn", "confidence", "correct"]].reset_index(drop=True)
