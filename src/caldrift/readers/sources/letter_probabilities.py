"""Six models on MMLU, answering directly and after thinking, with the probability of each answer letter."""

import re

import numpy as np
import pandas as pd

from caldrift.readers.sources.download import Files, Pinned

PINNED = Pinned("aMa2210/LLM_MCQ_LogProbs", "60ba8dbe96fbb3e7ef82c24bd47fbbc983c31cff", "letter_probabilities.sha256")
MODELS = {
    "llama3.1-8B": "Llama-3.1-8B",
    "Mistral-7B-instruct-v0.3": "Mistral-7B",
    "Yi-1.5-9B-Chat": "Yi-1.5-9B",
    "gemma2-9b-it": "Gemma-2-9B",
    "gpt4o-mini": "GPT-4o-mini",
    "gpt4o": "GPT-4o",
}
CONDITIONS = {"Direct": "direct", "afterThinking": "after thinking"}
_NAME = re.compile(r"Results/([^/]+)/(\w+)_LogProbs_(\w+)\.csv")
LETTERS = list("abcd")


def read(files: Files) -> pd.DataFrame:
    """The answer is the likeliest letter, and `confidence` is its probability as recorded. `a` to `d` hold all four."""
    tables = {
        name.groups(): pd.read_csv(file, usecols=["answer", *LETTERS])
        for path, file in files.items()
        if (name := _NAME.fullmatch(path))
    }
    rows = pd.concat(tables, names=["folder", "subject", "prompt", "position"]).reset_index()
    rows = rows.sort_values("folder", key=lambda folder: folder.map(list(MODELS).index), kind="stable")
    chosen = rows[LETTERS].fillna(-np.inf).to_numpy().argmax(axis=1)
    confidence = rows[LETTERS].max(axis=1)
    columns = {
        "model": rows.folder.map(MODELS),
        "question_id": rows.subject + "/" + rows.position.astype(str),
        "condition": pd.Categorical(rows.prompt.map(CONDITIONS), list(CONDITIONS.values()), ordered=True),
        "category": rows.subject,
        "answer": pd.Series(np.take(LETTERS, chosen), rows.index).mask(confidence.isna()),
        "confidence": confidence,
        "correct": (rows.answer == chosen).astype(float).mask(confidence.isna()),
        "benchmark": "MMLU",
    }
    return pd.DataFrame(columns).join(rows[LETTERS]).reset_index(drop=True)
