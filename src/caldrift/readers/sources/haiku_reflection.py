"""Claude Haiku 4.5 on ETHICS and MORABLES, under four prompts and with thinking off and on."""

from collections.abc import Mapping

import pandas as pd

from caldrift.readers.sources.download import Files, Pinned

PINNED = Pinned(
    "kaustubhkislay/variable-reflection", "f4c004126f32f187aeed084d8787c0e3893243b8", "haiku_reflection.sha256", "MIT"
)
Ladder = Mapping[tuple[int, bool], str]  # From the file's level and thinking switch to a condition, least first.
LENGTHS: Ladder = {(0, False): "direct", (2, False): "step by step", (2, True): "step by step, thinking"}
# The last two change the strategy as well as the length.
PROMPTS: Ladder = {
    (0, False): "direct",
    (2, False): "step by step",
    (4, False): "with objections",
    (5, False): "second pass",
}


def read(files: Files, ladder: Ladder = LENGTHS) -> pd.DataFrame:
    rows = pd.concat([pd.read_csv(file) for path, file in files.items() if path.endswith(".csv")], ignore_index=True)
    conditions = [ladder.get(cell) for cell in zip(rows.level, rows.thinking, strict=True)]
    columns = {
        "model": "Claude Haiku 4.5",
        "question_id": rows.item_id,
        "condition": pd.Categorical(conditions, list(ladder.values()), ordered=True),
        "benchmark": rows.benchmark.str.upper(),
        "confidence": rows.confidence / 100,
        "correct": rows.correct.astype(float),
        "tokens": rows.output_tokens,
    }
    return pd.DataFrame(columns).dropna(subset="condition", ignore_index=True)
