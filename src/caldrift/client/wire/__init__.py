"""The three wire formats. Each owns what is particular to it: its address, its bodies, its cap and its errors."""

from types import ModuleType
from typing import NamedTuple

from caldrift.client.chat import Json
from caldrift.client.wire import anthropic, gemini, openai

WIRES: dict[str, ModuleType] = {"openai": openai, "anthropic": anthropic, "gemini": gemini}


class BatchResult(NamedTuple):
    """One line of a batch's results, as the response that a direct call would have got."""

    id: str
    wire: str
    status: int | None  # None if the request never ran.
    body: Json

    @property
    def succeeded(self) -> bool:
        return self.status == 200 and not self.body.get("error")


def batch_result(line: Json) -> BatchResult:
    """Reads a line of OpenAI's output or error file, or of Anthropic's results."""
    wire = "anthropic" if "result" in line else "openai"
    return BatchResult(line["custom_id"], wire, *WIRES[wire].batch_result(line))
