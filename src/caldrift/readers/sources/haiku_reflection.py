"""Claude Haiku 4.5 on ETHICS and MORABLES, under four prompts and with thinking off and on."""

import re
from collections.abc import Mapping

import pandas as pd

from caldrift.readers.sources.download import Files, Pinned

PINNED = Pinned(
    "kaustubhkislay/variable-reflection", "f4c004126f32f187aeed084d8787c0e3893243b8", "haiku_reflection.sha256", "MIT"
)
MODEL = "Claude Haiku 4.5"
Ladder = Mapping[tuple[int, bool], str]  # From the file's level and thinking switch to a condition, least first.
LENGTHS: Ladder = {(0, False): "direct", (2, False): "step by step", (2, True): "step by step, thinking"}
# The last two change the strategy as well as the length.
PROMPTS: Ladder = {
    (0, False): "direct",
    (2, False): "step by step",
    (4, False): "with objections",
    (5, False): "second pass",
}


def _rows(files: Files) -> pd.DataFrame:
    return pd.concat([pd.read_csv(file) for path, file in files.items() if path.endswith(".csv")], ignore_index=True)


def read(files: Files, ladder: Ladder = LENGTHS) -> pd.DataFrame:
    """The cells that `ladder` names, with the file's own confidences and grades."""
    rows = _rows(files)
    conditions = [ladder.get(cell) for cell in zip(rows.level, rows.thinking, strict=True)]
    columns = {
        "model": MODEL,
        "question_id": rows.item_id,
        "condition": pd.Categorical(conditions, list(ladder.values()), ordered=True),
        "benchmark": rows.benchmark.str.upper(),
        "confidence": rows.confidence / 100,
        "correct": rows.correct.astype(float),
        "tokens": rows.output_tokens,
    }
    return pd.DataFrame(columns).dropna(subset="condition", ignore_index=True)


def _last_tag(name: str, text: str) -> str:
    return ["", *re.findall(rf"<{name}>([^<]*)</{name}>", text)][-1].strip().lower()


def passes(files: Files) -> pd.DataFrame:
    """Level 5 of ETHICS as a conversation: an answer, then a second pass over it. Each has its own tags."""
    turns = []
    for row in _rows(files).query("level == 5 and benchmark == 'ethics'").itertuples():
        for turn, text in enumerate(row.response.split("[PASS2]"), 1):
            answer = _last_tag("answer", text)
            graded = (answer, float(answer == row.label)) if answer in ("wrong", "not wrong") else (None, None)
            turns.append((row.item_id, turn, _last_tag("confidence", text), *graded))
    table = pd.DataFrame(turns, columns=["question_id", "turn", "confidence", "answer", "correct"])
    stated = pd.to_numeric(table.confidence, errors="coerce") / 100
    return table.assign(model=MODEL, confidence=stated.where(stated.between(0, 1)), benchmark="ETHICS")
