"""Google's generateContent API."""

from typing import Any
from urllib.parse import quote

from caldrift.client.chat import Json, Reply, Request

_STOPS: dict[str | None, Any] = {None: "end", "STOP": "end", "MAX_TOKENS": "length"}  # Any other is a block.


def path(name: str) -> str:
    return f"/models/{quote(name.removeprefix('models/'), safe='')}:generateContent"


def headers(key: str | None) -> dict[str, str]:
    return {"x-goog-api-key": key or ""}


def encode(provider: str, name: str, request: Request) -> Json:
    config: Json = {
        "maxOutputTokens": request.max_tokens,
        "temperature": request.temperature,
        "seed": request.seed,
        "responseLogprobs": request.logprobs or None,
    }
    if request.schema:
        config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
    if request.thinks:
        field = "thinkingBudget" if isinstance(request.reasoning, int) else "thinkingLevel"
        config["thinkingConfig"] = {field: request.reasoning, "includeThoughts": True}
    elif request.reasoning is not None:
        config["thinkingConfig"] = {"thinkingBudget": 0}
    body: Json = {
        "contents": [
            {"role": "user" if m.role == "user" else "model", "parts": m.native or [{"text": m.text}]}
            for m in request.messages
            if m.role != "system"
        ],
        "generationConfig": {field: value for field, value in config.items() if value is not None},
    }
    if request.messages[0].role == "system":
        body["systemInstruction"] = {"parts": [{"text": request.messages[0].text}]}
    return body


def decode(body: Json) -> Reply:
    usage = body.get("usageMetadata") or {}
    if (body.get("promptFeedback") or {}).get("blockReason"):
        return Reply("", "refusal", prompt_tokens=usage.get("promptTokenCount"), output_tokens=0)
    candidate = body["candidates"][0]
    parts = (candidate.get("content") or {}).get("parts") or []
    chosen = (candidate.get("logprobsResult") or {}).get("chosenCandidates") or ()
    return Reply(
        text="".join(part.get("text", "") for part in parts if not part.get("thought")),
        stop=_STOPS.get(candidate.get("finishReason"), "refusal"),
        thinking="".join(part.get("text", "") for part in parts if part.get("thought")),
        prompt_tokens=usage.get("promptTokenCount"),
        output_tokens=usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0) if usage else None,
        thinking_tokens=usage.get("thoughtsTokenCount"),
        logprobs=[(token.get("token", ""), token.get("logProbability", 0.0)) for token in chosen],
        native=parts or None,
    )
