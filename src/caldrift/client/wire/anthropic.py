"""Anthropic's Messages API."""

from typing import Any, Literal

from caldrift.client.chat import BETWEEN_TOOLS, Json, Reply, Request
from caldrift.client.encoding import count
from caldrift.errors import CallFailed

BAD_KEY = "authentication_error"
EXHAUSTED = {400: "credit balance|usage limits", 429: "enforced_spend_limit_reached"}
_STOPS: dict[str | None, Any] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


def path(name: str) -> str:
    return "/messages"


def headers(key: str | None) -> dict[str, str]:
    return {"x-api-key": key or "", "anthropic-version": "2023-06-01"}


def encode(provider: str, name: str, request: Request) -> Json:
    body: Json = {
        "model": name,
        "max_tokens": request.max_tokens,
        "messages": [{"role": m.role, "content": m.native or m.text} for m in request.messages if m.role != "system"],
    }
    if request.messages[0].role == "system":
        body["system"] = request.messages[0].text
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.service_tier:
        body["service_tier"] = request.service_tier
    if request.schema:
        body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
    if request.thinks and isinstance(request.reasoning, int):
        if request.reasoning < 1024:
            raise CallFailed(f"reasoning={request.reasoning}: Anthropic takes 1024 thinking tokens or more", 400)
        body["thinking"] = {"type": "enabled", "budget_tokens": request.reasoning}
        if request.max_tokens <= request.reasoning:  # The cap must exceed the thinking, which spends it.
            body["max_tokens"] += request.reasoning
    elif request.thinks:
        body["thinking"] = {"type": "adaptive"}
        body.setdefault("output_config", {})["effort"] = request.reasoning
    elif request.reasoning is not None:
        body["thinking"] = {"type": BETWEEN_TOOLS if request.reasoning == BETWEEN_TOOLS else "disabled"}
    return body


def cap(body: Json) -> int:
    return count(body.get("max_tokens")) or 0


def messages(body: Json) -> list[Json]:
    return body.get("messages", [])


def error_in(body: Any) -> Any:
    return body.get("error") if isinstance(body, dict) else None


def stop_in(error: Any) -> Literal["refusal"] | None:
    """The filter on what a model writes answers with a 400."""
    return "refusal" if "blocked by content filtering policy" in str(error) else None


def decode(body: Json) -> Reply:
    if stop := stop_in(body.get("error")):
        return Reply("", stop, output_tokens=0)
    blocks, usage = body["content"], body.get("usage") or {}
    if body.get("stop_reason") == "schema_enforcement_failed":  # What was written must be discarded.
        blocks = []
    fresh, read, written = (count(usage.get(f"{p}input_tokens")) or 0 for p in ("", "cache_read_", "cache_creation_"))
    return Reply(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        stop=_STOPS.get(body.get("stop_reason"), "end"),
        thinking="".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        prompt_tokens=fresh + read + written if usage else None,
        output_tokens=count(usage.get("output_tokens")),
        thinking_tokens=count((usage.get("output_tokens_details") or {}).get("thinking_tokens")),
        native=blocks if any(block["type"] != "text" for block in blocks) else None,
        cache_read_tokens=read,
        cache_write_tokens=written,
        version=body.get("model"),
    )


def batch_result(line: Json) -> tuple[int | None, Json]:
    """A batch gives an error's type without the status that goes with it."""
    result = line["result"]
    if result["type"] == "succeeded":
        return 200, result["message"]
    if result["type"] != "errored":
        return None, {"error": {"type": result["type"], "message": f"the request was not run ({result['type']})"}}
    error = result["error"].get("error", result["error"])
    return _STATUSES.get(error.get("type"), 500), {"error": error}
