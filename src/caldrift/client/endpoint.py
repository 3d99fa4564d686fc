"""One model at one address: turns a request into the body that its provider expects."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from urllib.parse import urlsplit

from dotenv import dotenv_values

from caldrift import paths
from caldrift.client.chat import Json, Message, Reasoning, Request
from caldrift.client.providers import PROVIDERS, Provider, cannot_honour, split_model
from caldrift.client.wire import WIRES
from caldrift.client.wire.counts import count
from caldrift.errors import CaldriftError

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def check_base_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not {*url} & {*" \n\t"}
    except ValueError:
        valid = False
    if "@" in url or "?" in url:  # Not echoed: it may hold a secret.
        raise CaldriftError("base_url must hold no password or query; put the key in the provider's variable")
    if not valid:
        raise CaldriftError(f"base_url {url!r} must look like http://host:port/v1")
    return url.rstrip("/").removesuffix("/chat/completions")


def _merged(body: Json, extra: Json) -> Json:
    return body | {k: _merged(body[k], v) if isinstance(body.get(k), dict) and v else v for k, v in extra.items()}


def cap_of(body: Json) -> int:
    """The most output tokens that a request's body allows."""
    config = body.get("generationConfig", body)
    return max(count(config.get(name)) or 0 for name in ("max_tokens", "max_completion_tokens", "maxOutputTokens"))


def answers_as(response: Json) -> str | None:
    """The name, often with a version, that a response gives its model."""
    return response.get("model") or response.get("modelVersion")


def _without(request: Request, settings: Iterable[str]) -> Request:
    for name in settings:
        if name == "system":
            system, first, *rest = request.messages
            request = replace(request, messages=[Message("user", f"{system.text}\n\n{first.text}"), *rest])
        else:
            request = replace(request, **{name: None})  # type: ignore[arg-type]
    return request


def _uses(request: Request, setting: str) -> bool:
    if setting == "system":
        return request.messages[0].role == "system"
    return (value := getattr(request, setting)) is not None and value is not False


@dataclass
class Endpoint:
    model: str
    base_url: str | None = None
    reasoning: Reasoning = None  # For calls that set no level of their own.
    thinking_tokens: int = 0  # Added to every cap: for a judge, and for runs that were begun that way.
    logprobs: bool = False
    extra_body: Json = field(default_factory=dict)
    rejected: dict[str, str] = field(default_factory=dict)  # Settings that the server refused, with the reason.

    def __post_init__(self) -> None:
        self.provider_name, self.name = split_model(self.model)
        self.provider: Provider = PROVIDERS[self.provider_name]
        self.wire: ModuleType = WIRES[self.provider.wire]

    @cached_property
    def address(self) -> str:
        url = self.base_url or self.provider.base_url
        if self.provider_name == "ollama" and not self.base_url and (host := os.environ.get("OLLAMA_HOST")):
            url = host if "://" in host else f"http://{host}" + ("" if ":" in host else ":11434")
        if url is None:
            raise CaldriftError(f"model {self.model!r} needs a base_url, such as http://127.0.0.1:8000/v1")
        url = check_base_url(url)
        default_path = urlsplit(self.provider.base_url or "/v1").path
        return url if urlsplit(url).path else url + default_path

    @cached_property
    def url(self) -> str:
        return self.address + self.wire.path(self.name)

    @cached_property
    def key(self) -> str | None:
        variables = self.provider.key_variables
        saved = dotenv_values(paths.root() / ".env", encoding="utf-8-sig", interpolate=False)
        key = next((k.strip() for source in (os.environ, saved) for v in variables if (k := source.get(v))), None)
        if key and not (key.isascii() and key.isprintable()):
            raise CaldriftError(f"{variables[0]} holds a character that no key has; copy it again")
        if self.provider.hosted:
            if not key:
                raise CaldriftError(f"no key for {self.provider_name}: set {' or '.join(variables)}, or put it in .env")
            if self.address.startswith("http:") and urlsplit(self.address).hostname not in LOOPBACK:
                raise CaldriftError(f"base_url must be https, or {variables[0]} would travel unencrypted")
        return key

    def encode(self, request: Request) -> tuple[Json, dict[str, str]]:
        """The body to send, and the settings that had to be left out of it, with the reason."""
        request = replace(
            request,
            max_tokens=request.max_tokens + self.thinking_tokens,
            reasoning=self.reasoning if request.reasoning is None else request.reasoning,
            logprobs=request.logprobs and self.logprobs,
        )
        not_sent = cannot_honour(self.provider_name, self.name, request)
        not_sent |= {name: reason for name, reason in self.rejected.items() if _uses(request, name)}
        body = self.wire.encode(self.provider_name, self.name, _without(request, not_sent))
        return _merged(body, self.extra_body), not_sent
