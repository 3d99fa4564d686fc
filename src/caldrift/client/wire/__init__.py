"""The three wire formats. Each has `path`, `headers`, `encode` and `decode`."""

from types import ModuleType

from caldrift.client.wire import anthropic, gemini, openai

WIRES: dict[str, ModuleType] = {"openai": openai, "anthropic": anthropic, "gemini": gemini}
