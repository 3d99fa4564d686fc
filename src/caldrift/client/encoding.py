"""JSON for requests and raw lines. The standard library's encoder took a tenth of a collection's CPU time."""

import json

from pydantic_core import PydanticSerializationError, to_json

from caldrift.client.chat import Json


def compact(value: Json) -> bytes:
    try:
        return to_json(value, ensure_ascii=True)
    except PydanticSerializationError:  # Half a surrogate pair, as in a reply that was cut within an emoji.
        return json.dumps(value, separators=(",", ":")).encode()
