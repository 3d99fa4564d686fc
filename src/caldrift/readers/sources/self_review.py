"""Four hosted models that answer a short question, and are then asked to review their answer."""

import pandas as pd

from caldrift.readers.sources.download import Files, Pinned

PINNED = Pinned("seanmichaelmcgee/metajudge", "6584d207349be3dece6731407f65b56925336f78", "self_review.sha256", "MIT")
MODELS = {
    "anthropic/claude-sonnet-4.6": "Claude Sonnet 4.6",
    "openai/gpt-5.2": "GPT-5.2",
    "openai/gpt-5-mini": "GPT-5-mini",
    "google/gemini-2.5-flash": "Gemini 2.5 Flash",
}
REVIEW, REPEAT = "review", "repeat"


def read(files: Files) -> pd.DataFrame:
    """Two arms that share turn 1. Turn 2 is the review, or for some questions the same prompt sent afresh.

    `correct` is left empty: the file's grades are unreliable, and it lacks the aliases that its keys need.
    """
    rows = pd.concat([pd.read_json(file, lines=True, precise_float=True) for file in files.values()], ignore_index=True)
    rows = rows.sort_values("model", key=lambda model: model.map(list(MODELS).index), kind="stable")
    repeated = rows[rows.b0_response.notna()]
    arms = [(REVIEW, rows, ("t1", "t2")), (REPEAT, repeated, ("t1", "b0"))]
    turns = pd.concat(
        own.assign(condition=arm, turn=turn, confidence=own[f"{reply}_confidence"])
        for arm, own, replies in arms
        for turn, reply in enumerate(replies, 1)
    )
    turns = turns.assign(model=turns.model.map(MODELS), question_id=turns.item_id, correct=float("nan"))
    columns = ["model", "question_id", "subfamily", "condition", "turn", "confidence", "correct"]
    return turns[columns].reset_index(drop=True).assign(benchmark="the authors' own")
