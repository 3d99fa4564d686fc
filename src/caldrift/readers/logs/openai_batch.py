"""The output of OpenAI's Batch API, for chat completions or responses. It holds no questions, only their ids."""

from collections.abc import Iterable, Iterator
from typing import Any

from caldrift.errors import CaldriftError
from caldrift.readers.logs.entry import Entry, first_of, text_parts
from caldrift.readers.tables.records import Record, at_path, text_of

NAME = "OpenAI batch output"


def recognises(record: dict[str, Any]) -> bool:
    return (
        "custom_id" in record
        and not isinstance(record.get("response"), str)
        and bool(record.keys() & {"response", "body"})
    )


def read(records: Iterable[Record]) -> Iterator[Entry]:
    lines = list(records)
    # A failed request names no model, but a batch has only one.
    model = next(filter(None, (at_path(line, "response.body.model") for _, line in lines)), None)
    for where, line in lines:
        if "response" not in line:
            raise CaldriftError(f"{where} is a batch's input; import the output file that the batch gave")
        body, status = at_path(line, "response.body"), text_of(at_path(line, "response.status_code"))
        messages = (item["content"] for item in at_path(body, "output") or () if item["type"] == "message")
        fields = {
            "question_id": line["custom_id"],
            "response": text_parts(at_path(body, "choices.0.message.content")) or "\n".join(map(text_parts, messages)),
            "finish_reason": first_of(body, "choices.0.finish_reason", "incomplete_details.reason"),
            "tokens": first_of(body, "usage.completion_tokens", "usage.output_tokens"),
            # Not the error's message, which may quote a key.
            "failed": None if status == "200" and not line.get("error") else f"the request failed {status}".strip(),
        }
        yield Entry(where, fields | ({"model": model} if model else {}), line)
