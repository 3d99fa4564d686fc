"""Chat completions, with the differences between the servers that speak it."""

import re
from typing import Any

from caldrift.client.chat import Json, Reply, Request
from caldrift.client.wire.counts import count, logprobs, number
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


def ran_out(error: Any) -> bool:
    """Groq and OpenAI report some replies that reached their cap as errors."""
    return bool(error and re.search("json_validate_failed|output limit was reached", str(error)))


def _output(usage: Json, text: str, thinking: str) -> tuple[int | None, int | None]:
    """All the output tokens, and those of the thinking, which some servers leave out of `completion_tokens`."""
    output, prompt, total = (count(usage.get(f"{part}_tokens")) for part in ("completion", "prompt", "total"))
    hidden = count((usage.get("completion_tokens_details") or usage).get("reasoning_tokens"))
    if output is not None and prompt and total and total > prompt + output:
        return total - prompt, hidden or total - prompt - output
    if output is not None and hidden and output < hidden + max(0, len(text.split()) - 4):  # A word is a token or more.
        return output + hidden, hidden
    if output and not hidden and output < len(thinking.split()):  # Ollama, given a schema, counts only the reply.
        return output + len(thinking) // 4, len(thinking) // 4
    return output, hidden


def _cost(usage: Json) -> float | None:
    """With a user's own key, OpenRouter's `cost` is only its fee."""
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else None
    parts = [part for part in map(number, (usage.get("cost"), upstream)) if part is not None and part >= 0]
    return sum(parts) if parts else None


def decode(body: Json) -> Reply:
    if ran_out(body.get("error")):
        return Reply("", "length")
    choice, usage = body["choices"][0], body.get("usage") or {}
    message = choice["message"]
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    thinking = str(message.get("reasoning") or message.get("reasoning_content") or "")
    output_tokens, thinking_tokens = _output(usage, text, thinking)
    tokens = (choice.get("logprobs") or {}).get("content") or ()
    return Reply(
        text=text,
        stop="refusal" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"), "end"),
        thinking=thinking,
        prompt_tokens=count(usage.get("prompt_tokens")),
        output_tokens=output_tokens,
        thinking_tokens=thinking_tokens,
        logprobs=logprobs((token.get("token"), token.get("logprob")) for token in tokens),
        native={"reasoning_details": message["reasoning_details"]} if message.get("reasoning_details") else None,
        cost=_cost(usage),
    )


def batch_result(line: Json) -> tuple[int | None, Json]:
    """A request that never ran, as in a batch that expired, has an error and no response."""
    if response := line.get("response"):
        body = {"error": line["error"]} if line.get("error") else response.get("body") or {}
        return count(response.get("status_code")), body
    return None, {"error": line.get("error") or {"message": "the batch gave no response"}}
