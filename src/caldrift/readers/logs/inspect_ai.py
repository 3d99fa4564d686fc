"""Inspect AI logs, as .eval or .json."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from caldrift.errors import CaldriftError
from caldrift.readers.logs.entry import Entry, first_of, text_parts
from caldrift.readers.questions.keys import final_key, is_paragraph
from caldrift.readers.tables.files import check_file, missing_extra
from caldrift.readers.tables.records import Record, at_path, text_of

NAME = "an Inspect log"
_GRADES = {"C": True, "I": False, "1": True, "0": False, "1.0": True, "0.0": False, "true": True, "false": False}


def recognises(record: dict[str, Any]) -> bool:
    return at_path(record, "eval.task") is not None and "plan" in record


def open_archive(path: Path) -> Iterator[Record]:
    check_file(path)
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        raise missing_extra(path, "inspect", "inspect-ai") from None
    try:
        log = read_eval_log(str(path), format="eval")
    except Exception as fault:  # Its errors come from several libraries, and have no common class.
        raise CaldriftError(f"{path.name} is not a readable Inspect log ({type(fault).__name__})") from None
    yield path.name, log.model_dump(mode="json", exclude={"samples": {"__all__": {"events"}}})


def _has_keys(samples: list[dict[str, Any]]) -> bool:
    """Targets that are rubrics or programs need the log's own scorer."""
    by_model = any(name.startswith("model_graded") for sample in samples for name in sample.get("scores") or ())
    targets = [final_key(text_of(sample["target"])) for sample in samples]
    return not by_model and all(target and not is_paragraph(target) for target in targets)


def _entries(name: str, log: dict[str, Any]) -> Iterator[Entry]:
    if not (samples := log.get("samples")):
        raise CaldriftError(
            f"{name} is {NAME} without samples; it was written with --no-log-samples, or failed at once"
        )
    has_keys = _has_keys(samples)
    for sample in samples:
        prompt, choice = sample["input"], at_path(sample, "output.choices.0")
        score = next(iter((sample.get("scores") or {}).values()), None)
        fields = {
            "question_id": sample["id"],
            "question": prompt if isinstance(prompt, str) else text_parts(prompt[-1]["content"]),
            "category": first_of(sample, "metadata.category", "metadata.subject"),
            "options": sample.get("choices"),
            "correct": _GRADES.get(text_of(at_path(score, "value"))),
            "model": log["eval"]["model"],
            "seed": sample["epoch"],
            "response": text_parts(at_path(choice, "message.content")),
            "finish_reason": at_path(choice, "stop_reason"),
            "tokens": at_path(sample, "output.usage.output_tokens"),
            "failed": None if choice and not sample.get("error") else "the sample failed",
        }
        keys = {"gold": sample["target"]} if has_keys else {}
        yield Entry(f"{name}, sample {sample['id']}, epoch {sample['epoch']}", fields | keys, sample)


def read(records: Iterable[Record]) -> Iterator[Entry]:
    return (entry for name, log in records for entry in _entries(name, log))
