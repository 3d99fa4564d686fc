"""The samples that lm-evaluation-harness writes with --log_samples."""

from collections.abc import Iterable, Iterator
from typing import Any

from caldrift.answers.words import LETTERS
from caldrift.errors import CaldriftError
from caldrift.readers.logs.entry import Entry, first_of
from caldrift.readers.tables.records import Record, text_of
from caldrift.readers.tables.row import written_list

NAME = "lm-eval samples"


def recognises(record: dict[str, Any]) -> bool:
    return record.keys() >= {"doc_id", "doc", "resps"} or record.keys() >= {"results", "configs", "n-shot"}


def _key(sample: dict[str, Any], options: list[Any]) -> Any:
    """The harness writes every target as text: an option's index, and a list of aliases, too."""
    target = text_of(sample["target"])
    if target in map(str, range(min(len(options), len(LETTERS)))):
        return LETTERS[int(target)]
    return sample["target"] if (aliases := written_list(target)) is None else list(aliases)


def read(records: Iterable[Record]) -> Iterator[Entry]:
    first_filter = None
    for where, sample in records:
        if "resps" not in sample:
            raise CaldriftError(f"{where} holds lm-eval's totals; import a samples_*.jsonl, which --log_samples writes")
        first_filter = first_filter or sample.get("filter")
        if sample.get("filter") != first_filter:  # Each filter repeats the same replies.
            continue
        replies, document = sample["resps"][0], sample["doc"]
        if not all(isinstance(reply, str) for reply in replies):
            raise CaldriftError(
                f"{where}: this task scores text by its likelihood, so the log has no replies and states no "
                "confidence; use a generate_until task whose prompt asks for one"
            )
        options = first_of(document, "options", "choices.text", "choices")
        options = options if isinstance(options, list) else []
        fields = {
            "question_id": f"{sample['doc_id']}-{sample.get('doc_hash', '')[:8]}",  # Each task counts from 0.
            "question": first_of(document, "question", "problem", "Question", "Problem", "input"),
            "category": first_of(document, "category", "subject"),
            "options": options,
            "gold": _key(sample, options),
        }
        for repeat, reply in enumerate(replies, 1):
            yield Entry(where, fields | {"response": reply, "seed": repeat}, sample)
