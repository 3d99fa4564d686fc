"""What the reader of a tool's log gives for each reply."""

from typing import Any, NamedTuple

from caldrift.readers.tables.records import at_path


class Entry(NamedTuple):
    where: str
    fields: dict[str, Any]  # Under our names. `failed` gives the reason why a call has no reply.
    original: dict[str, Any]  # Where the paths in `columns` lead.


def first_of(record: Any, *paths: str) -> Any:
    return next((value for path in paths if (value := at_path(record, path)) is not None), None)


def text_parts(content: Any) -> str:
    """A message's text, without its reasoning, images or tool calls."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if at_path(part, "type") in ("text", "output_text"))
    return content or ""
