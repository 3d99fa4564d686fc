"""Where each provider lives, which key it takes, and which settings it cannot honour."""

import re
from dataclasses import dataclass

from caldrift.client.chat import Request
from caldrift.errors import CaldriftError


@dataclass(frozen=True)
class Provider:
    wire: str
    base_url: str | None
    key_variables: tuple[str, ...] = ()
    hosted: bool = False  # Needs a key.
    logprobs: bool = True  # Whether to ask for them when the user has not said.
    prefill: bool = True  # Whether it may continue a reply. Each model is still checked.


PROVIDERS = {
    "openai": Provider("openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",), hosted=True, prefill=False),
    "openrouter": Provider("openai", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), True, logprobs=False),
    "groq": Provider("openai", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), True, logprobs=False),
    "anthropic": Provider(
        "anthropic", "https://api.anthropic.com/v1", ("ANTHROPIC_API_KEY",), True, logprobs=False, prefill=False
    ),
    "google": Provider(
        "gemini", "https://generativelanguage.googleapis.com/v1beta", ("GOOGLE_API_KEY", "GEMINI_API_KEY"), hosted=True
    ),
    "ollama": Provider("openai", "http://127.0.0.1:11434/v1"),
    "vllm": Provider("openai", "http://127.0.0.1:8000/v1", ("VLLM_API_KEY",)),
    "llamacpp": Provider("openai", "http://127.0.0.1:8080/v1", ("LLAMA_API_KEY",)),
    "compatible": Provider("openai", None, ("COMPATIBLE_API_KEY",)),
}


def split_model(model: str) -> tuple[str, str]:
    provider, _, name = model.partition("/")
    if provider not in PROVIDERS or not name.strip():
        raise CaldriftError(f"model {model!r} must be provider/name, with a provider among {', '.join(PROVIDERS)}")
    return provider, name


def cannot_honour(provider: str, name: str, request: Request) -> dict[str, str]:
    """The request's settings that this model is known to reject, with the reason. They are left out and recorded."""
    reasons: dict[str, str] = {}
    maker, name = name.split("/", 1) if provider == "openrouter" and "/" in name else (provider, name)
    if maker == "anthropic":
        reasons |= {"seed": "Anthropic takes no seed", "logprobs": "Anthropic gives no log-probabilities"}
        if request.thinks:
            reasons["temperature"] = "Anthropic fixes the temperature while thinking is on"
    if provider == "groq":
        reasons["logprobs"] = "Groq gives no log-probabilities"
    if maker == "openai" and "gpt-oss" not in name:
        always_reasons = re.match(r"o\d|gpt-5(?![.\d])(?!-chat)", name)
        if request.thinks or always_reasons:
            reasons |= dict.fromkeys(("temperature", "logprobs"), "OpenAI does not take it while the model reasons")
    asked = {"seed": request.seed, "temperature": request.temperature, "logprobs": request.logprobs or None}
    return {setting: reason for setting, reason in reasons.items() if asked[setting] is not None}
