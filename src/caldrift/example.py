"""Responses to try `analyse` on, in a compendium with recordings or without."""

import numpy as np
import pandas as pd

from caldrift import outputs

_RECORDED = "cdur-smollm2"


def example_responses() -> pd.DataFrame:
    """SmolLM2-1.7B's recorded answers to the trap questions. Where they are absent, a model named `simulated`."""
    if outputs.has(_RECORDED, "trials"):
        trials = outputs.load(_RECORDED, "trials").query("category != 'easy'")
        own = trials[trials.model == trials.model.iloc[0]]
        return own[["model", "question_id", "condition", "confidence", "correct"]].reset_index(drop=True)
    rng, questions = np.random.default_rng(0), 300
    confidence = rng.choice([0.6, 0.7, 0.8, 0.9, 1.0], 3 * questions)
    return pd.DataFrame(
        {
            "model": "simulated",
            "question_id": np.tile(np.arange(questions), 3),
            "condition": np.repeat(["low", "medium", "high"], questions),
            "confidence": confidence,
            "correct": rng.random(3 * questions) < confidence - np.repeat([0.3, 0.2, 0.1], questions),
        }
    )
