"""GPT-4.1 at five prompted budgets, on MATH, GSM8K and MMLU-Pro."""

import json
from collections.abc import Collection

import pandas as pd

from caldrift.answers.grading import grade
from caldrift.answers.parsing import parse_reply
from caldrift.readers.sources.download import Files, Pinned

PINNED = Pinned(
    "Hypogenic-AI/reasoning-trace-robustnes-6b65-claude",
    "06adb7b3892f2d23b6e86bf9e9848789b8217b02",
    "gpt_budgets.sha256",
)
ORDER = ("no_cot", "short", "medium", "long", "unconstrained")


def read(files: Files, without: Collection[str] = ("MuSR",)) -> pd.DataFrame:
    """Parsed and graded again: the file gives 0.5 to a reply that states no confidence, and misgrades MATH.

    `without` names the benchmarks to leave out. MuSR's options were split into single characters.
    """
    rows = []
    for row in json.loads(files["results/raw_results.json"].read_bytes()):
        if row["dataset"] in without:
            continue
        reply = parse_reply(row["full_response"], truncated=row["finish_reason"] == "length")
        correct = None if reply.answer is None else float(grade(reply.answer, row["gold_answer"]))
        place = (row["question_id"], row["budget"], row["dataset"])
        rows.append((*place, reply.confidence, correct, row["completion_tokens"]))
    responses = pd.DataFrame(rows, columns=["question_id", "condition", "benchmark", "confidence", "correct", "tokens"])
    return responses.assign(model="GPT-4.1", condition=pd.Categorical(responses.condition, ORDER, ordered=True))
