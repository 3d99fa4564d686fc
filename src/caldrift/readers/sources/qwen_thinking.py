"""Eight sizes of Qwen3 on MMLU-Pro, with thinking off and on."""

import re

import pandas as pd

from caldrift.readers.sources.download import Files, Pinned

PINNED = Pinned(
    "Linwei94/LLM-Calibration-Study", "ddc349e31695f3c2f8b8dfb2c3376a720914df55", "qwen_thinking.sha256", "MIT"
)
ORDER = ("thinking off", "thinking on")
_NAME = re.compile(r"mmlu_pro_(Qwen3-([\d.]+)B(?:-A\d+B)?).*?(-think)?_eval")


def read(files: Files) -> pd.DataFrame:
    """`confidence` is stated. `perplexity` is the average token probability of those same responses."""
    named = ((name, file) for path, file in files.items() if (name := _NAME.search(path)))
    parts = []
    for name, file in sorted(named, key=lambda pair: float(pair[0][2])):
        rows = pd.read_csv(file)
        stated = rows.verbal_numerical_confidence.where(rows.verbal_numerical_confidence.between(0, 1))
        columns = {
            "model": name[1],
            "question_id": rows.index,  # The files list the questions in one order.
            "condition": ORDER[bool(name[3])],
            "category": rows.category,
            "answer": rows.extracted_answer,
            "confidence": stated,
            "perplexity": rows.logit_perplexity_confidence.where(stated.notna()),
            "correct": (rows.extracted_answer == rows.correct_answer).astype(float).mask(rows.extracted_answer.isna()),
            "tokens": rows.token_length,
        }
        parts.append(pd.DataFrame(columns))
    responses = pd.concat(parts, ignore_index=True)
    return responses.assign(condition=pd.Categorical(responses.condition, ORDER, ordered=True), benchmark="MMLU-Pro")
