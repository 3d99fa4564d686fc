"""A file of responses as rows, whether it is a table, a chat log or the log of another tool."""

from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from caldrift.errors import CaldriftError
from caldrift.readers.grids import grid_rows
from caldrift.readers.logs import inspect_archive, log_rows, reader_of, text_parts
from caldrift.readers.records import Record, read_records, record_rows, unwrapped
from caldrift.readers.rows import Columns, Row, at_path, plain_name, text_of
from caldrift.readers.tables import MAX_BYTES

FIELDS = (
    "question_id", "question", "category", "gold", "correct", "response", "answer", "confidence",
    "model", "condition", "seed", "turn", "tokens", "logprob", "options", "finish_reason", "follow_up",
)  # fmt: skip
CHAT_LOG = "a chat log"
_USER, _ASSISTANT = ("user", "human"), ("assistant", "ai", "model", "gpt")
_OTHER_ROLES = ("system", "developer", "tool", "function")
_OF_ONE_REPLY = ("correct", "answer", "confidence", "tokens", "logprob", "finish_reason")


class Source(NamedTuple):
    rows: Iterator[Row]
    log: str | None = None  # What kind of log it is. A table has none.
    has_turns: bool = False  # It is a chat log with follow-ups.


def _role(message: Any) -> str:
    return plain_name(text_of(at_path(message, "role")))


def _replies(messages: Any) -> list[tuple[str, dict[str, Any]]]:
    """What the user said, and the assistant's last message to it. Earlier ones lead up to tool calls."""
    replies: list[tuple[str, dict[str, Any]]] = []
    said: list[str] = []
    for message in messages if isinstance(messages, list) else ():
        is_from_a_tool = at_path(message, "content.0.type") == "tool_result"  # Anthropic gives it the user's role.
        if (role := _role(message)) in _USER and not is_from_a_tool:
            said.append(text_parts(message.get("content")))
        elif role in _ASSISTANT and (said or replies):
            replies.append(("\n".join(said) if said else replies.pop()[0], message))
            said = []
    return replies


def _turns(conversations: Iterable[Record], columns: Columns) -> Iterator[Record]:
    """A record for each reply. A grade or a confidence beside a whole conversation is of no one turn."""
    of_one_reply = {plain_name(columns[name][0]) for name in _OF_ONE_REPLY if name in columns}
    for where, conversation in conversations:
        if not (replies := _replies(conversation.get("messages"))):
            raise CaldriftError(f"{where}: its messages hold no assistant's reply to a user")
        if unknown := set(map(_role, conversation["messages"])) - {*_USER, *_ASSISTANT, *_OTHER_ROLES}:
            raise CaldriftError(f"{where}: the role {min(unknown)!r:.40} is not user, assistant, system or tool")
        for turn, (said, message) in enumerate(replies, 1):
            record: dict[str, Any] = {} if "question" in map(plain_name, conversation) else {"question": replies[0][0]}
            for name, value in conversation.items():
                if plain_name(name) not in of_one_reply or (len(replies) == 1 and not isinstance(value, list)):
                    record[name] = value
                elif isinstance(value, list) and len(value) == len(replies):
                    record[name] = value[turn - 1]
                else:
                    record[f"{name} (of a whole conversation)"] = value
            del record["messages"]
            record |= {name: value for name, value in message.items() if plain_name(name) in of_one_reply}
            record |= {"finish_reason": "refusal"} if message.get("refusal") else {}
            record |= {"turn": turn, "follow_up": said if turn > 1 else None}
            yield f"{where}, turn {turn}", record | {"response": text_parts(message.get("content"))}


def open_source(path: Path, named: Mapping[str, str], given: Set[str] = frozenset()) -> Source:
    """A log's or a table's rows. `named` maps our columns to the file's. `given` are set by the user instead."""
    taken = {header.casefold() for header in named.values()}
    columns = {name: (name,) for name in FIELDS if name not in taken} | {k: (v,) for k, v in named.items()}
    records = inspect_archive(path) if path.suffix.lower() == ".eval" else read_records(path, MAX_BYTES)
    if records is None:
        return Source(grid_rows(path, columns, list(named), MAX_BYTES))
    if (first := next(records, None)) is None:
        return Source(iter(()))
    if reader := reader_of(first[1]):
        kind, read = reader
        return Source(log_rows(read(chain([first], records)), kind, path.name, named, given), kind)
    records = unwrapped(chain([first], records), columns)
    first = next(records)
    records = chain([first], records)
    names = {*named, *map(plain_name, first[1])}  # Beside a reply or a confidence, messages may be only the prompt.
    messages = first[1].get("messages")
    if messages and "response" not in names and (_replies(messages) or "confidence" not in names):
        try:
            turns = list(_turns(records, columns))
        except (LookupError, TypeError) as fault:
            raise CaldriftError(f"{path.name} looks like {CHAT_LOG}, but is not laid out so ({fault!r})") from None
        has_turns = any(record["turn"] > 1 for _, record in turns)
        return Source(record_rows(turns, columns, list(named)), CHAT_LOG, has_turns)
    return Source(record_rows(records, columns, list(named)))
