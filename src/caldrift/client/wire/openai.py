"""Chat completions, with the differences between the servers that speak it."""

from typing import Any

from caldrift.client.chat import Json, Reply, Request
from caldrift.errors import CaldriftError

_STOPS: dict[str | None, Any] = {"length": "length", "content_filter": "refusal"}
_BUDGET_FIELDS = {"vllm": "thinking_token_budget", "llamacpp": "reasoning_budget_tokens"}


def path(name: str) -> str:
    return "/chat/completions"


def headers(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def _reasoning(provider: str, level: int | str) -> Json:
    if provider == "openrouter":
        return {"reasoning": {"effort" if isinstance(level, str) else "max_tokens": level}}
    if isinstance(level, str):
        return {"reasoning_effort": level}
    if provider not in _BUDGET_FIELDS:
        raise CaldriftError(f"reasoning={level}: {provider} takes an effort such as 'low', not a number of tokens")
    return {_BUDGET_FIELDS[provider]: level}


def encode(provider: str, name: str, request: Request) -> Json:
    body: Json = {
        "model": name,
        "messages": [{"role": m.role, "content": m.text, **(m.native or {})} for m in request.messages],
        "max_completion_tokens" if provider in ("openai", "groq") else "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "seed": request.seed,
        "logprobs": request.logprobs or None,
        "stop": request.stop and [request.stop],
    }
    if request.schema:
        schema = {"name": "reply", "strict": True, "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.reasoning is not None:
        body |= _reasoning(provider, request.reasoning)
    if provider == "vllm" and request.messages[-1].role == "assistant":
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    if provider == "openrouter":  # Otherwise it drops, without a word, what the chosen host lacks.
        body["provider"] = {"require_parameters": True}
    return {field: value for field, value in body.items() if value is not None}


def decode(body: Json) -> Reply:
    choice, usage = body["choices"][0], body.get("usage") or {}
    message = choice["message"]
    content = message.get("content") or ""
    tokens = (choice.get("logprobs") or {}).get("content") or ()
    return Reply(
        text=content if isinstance(content, str) else "".join(part.get("text", "") for part in content),
        stop="refusal" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"), "end"),
        thinking=message.get("reasoning") or message.get("reasoning_content") or "",
        prompt_tokens=usage.get("prompt_tokens"),
        output_tokens=usage.get("completion_tokens"),
        thinking_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        logprobs=[(token["token"], token["logprob"]) for token in tokens],
        native={"reasoning_details": message["reasoning_details"]} if message.get("reasoning_details") else None,
        cost=usage.get("cost"),
    )
