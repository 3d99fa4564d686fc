"""A request and a reply, the same for every provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Json = dict[str, Any]
Reasoning = int | str | None  # A thinking budget in tokens, the provider's name for an effort, or its default.
BETWEEN_TOOLS = "between_tools"  # The least thinking of some Claude models. Without tools, that is none.


def thinks(reasoning: Reasoning) -> bool:
    return reasoning not in (None, "none", 0, BETWEEN_TOOLS)


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str
    native: Any = None  # Signed thinking blocks and the like, which must be sent back unchanged.


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]  # A last message from the assistant is one that it should continue.
    max_tokens: int
    temperature: float | None = None
    seed: int | None = None
    schema: Json | None = None
    reasoning: Reasoning = None
    logprobs: bool = False
    stop: str | None = None
    service_tier: str | None = None

    @property
    def thinks(self) -> bool:
        return thinks(self.reasoning)


@dataclass(frozen=True)
class Reply:
    text: str
    stop: Literal["end", "length", "refusal"] = "end"
    thinking: str = ""
    prompt_tokens: int | None = None
    output_tokens: int | None = None  # Thinking included.
    thinking_tokens: int | None = None
    logprobs: Sequence[tuple[str, float]] = ()
    native: Any = None
    cost: float | None = None  # Where the provider reports it.
    cache_read_tokens: int = 0  # These two are among the prompt's tokens, and have prices of their own.
    cache_write_tokens: int = 0
    version: str | None = None  # What the model calls itself.
    service_tier: str | None = None

    @property
    def blank(self) -> bool:
        """Nothing came back, and neither a cap nor a refusal explains it."""
        return self.stop == "end" and not self.text and not self.thinking

    @property
    def truncated(self) -> bool:
        return self.stop == "length"

    def as_message(self) -> Message:
        if self.text.strip():
            return Message("assistant", self.text, self.native)
        return Message("assistant", self.thinking)  # The cap fell while it was still thinking.
