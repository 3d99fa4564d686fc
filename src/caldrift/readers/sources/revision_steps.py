"""Qwen2.5-7B and Mistral-7B on GSM8K, over ten steps that each build on the model's own earlier ones."""

import re

import pandas as pd

from caldrift.answers.grading import grade
from caldrift.readers.sources.download import Files, Pinned

_REPOSITORY = "bhattadiCS/research-thesis-overthinking-boundary"
PINNED = {  # Each model's file is pinned at a commit of its own.
    "Qwen2.5-7B": Pinned(_REPOSITORY, "e6f7116d287b4b924f5e3e5e02708709b3d271f6", "revision_steps_qwen.sha256"),
    "Mistral-7B": Pinned(_REPOSITORY, "6d64dc61ae2682100b1f852187850daad2046deb", "revision_steps_mistral.sha256"),
}
# A field is written as JSON, as `name: value` on a line of its own, or as `name=value` between bars.
_ANSWER = re.compile(r'\banswer"?[ ]*[:=][ ]*"?([^"|\n]*)', re.I)
_CONFIDENCE = re.compile(r'\bconfidence"?[ ]*[:=][ ]*"?(\d+(?:\.\d+)?)', re.I)


def _fields(text: str) -> tuple[str | None, float | None]:
    """The first confidence, and the last answer before it: a few replies run on into further steps."""
    stated = _CONFIDENCE.search(text)
    answer = ["", *_ANSWER.findall(text[: stated.start()] if stated else text)][-1]
    result = answer.rpartition("=")[2].strip(" ,")  # Of "7 + 5 = 12".
    confidence = float(stated[1]) / 100 if stated and float(stated[1]) <= 100 else None
    return result if re.search(r"\d", result) else None, confidence


def read(files: Files, temperature: float = 0.1) -> pd.DataFrame:
    """One model's steps as turns, parsed and graded again.

    The file's own columns are kept as `confidence_in_file` and `correct_in_file`. `defaulted` marks the steps whose
    confidence its authors could not read, and set to 50.
    """
    (file,) = files.values()
    rows = pd.read_csv(file, dtype={"expected_answer": str})
    rows = rows[rows.temperature == temperature].reset_index(drop=True)
    fields = [_fields(text) for text in rows.raw_text.fillna("")]
    graded = zip((answer for answer, _ in fields), rows.expected_answer, strict=True)
    return pd.DataFrame(fields, columns=["answer", "confidence"]).assign(
        question_id=rows.task_id,
        turn=rows.step,
        correct=[None if answer is None else float(grade(answer, key)) for answer, key in graded],
        confidence_in_file=rows.confidence / 100,
        correct_in_file=rows.correct,
        defaulted=rows.confidence_extraction_source == "default",
        benchmark="GSM8K",
    )
