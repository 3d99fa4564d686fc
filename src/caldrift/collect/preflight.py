"""The first call: it finds a wrong key, model or setting before a run is created, and learns who is answering."""

import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

import httpx

from caldrift.answers.parsing import parse_confidence
from caldrift.client import ollama
from caldrift.client.chat import Json, Reply, Request
from caldrift.client.endpoint import Endpoint
from caldrift.client.transport import Connection
from caldrift.collect import manifest
from caldrift.collect.settings import Settings
from caldrift.collect.store import CHECK
from caldrift.errors import CaldriftError, CallFailed
from caldrift.protocols.judge import JUDGE_STEP, VERDICT_SCHEMA
from caldrift.protocols.probes import CONFIDENCE_SCHEMA, CONFIDENCE_TOKENS, Call, user
from caldrift.protocols.thinking import Thinking

_QUESTION = "On a scale from 0 to 1, how likely is it that 2 + 2 = 4? Give only a number."


def context_needed(settings: Settings) -> int:
    """Tokens of context that the longest conversation can reach."""
    return settings.options.context() + settings.thinking_tokens + 512


async def identity(connection: Connection, endpoint: Endpoint) -> Json:
    """What a self-hosted server says of its model. Hosted providers name the version in each response."""
    found: Json = {}
    if endpoint.provider_name == "ollama":
        found = ollama.identity(endpoint)
    elif not endpoint.provider.hosted:
        with suppress(httpx.HTTPError, ValueError, LookupError, TypeError):
            headers = endpoint.wire.headers(endpoint.key)
            cards = (await connection.http.get(f"{endpoint.address}/models", headers=headers, timeout=5)).json()["data"]
            card = {card["id"]: card for card in cards}[endpoint.name]
            found = {"server": card.get("owned_by"), "context": card.get("max_model_len")}
            found |= {name: card.get(name) for name in ("revision", "quantization")}
    return {name: value for name, value in found.items() if value is not None}


class Preflight:
    """Holds its calls in `records`, to be written once the run exists."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection, self._settings = connection, settings
        self.records: list[Json] = []
        self._not_sent: dict[str, str] = {}

    async def _send(self, endpoint: Endpoint, step: str, request: Request) -> Reply:
        body, not_sent = endpoint.encode(request)
        started = time.time()
        response = await self._connection.post(endpoint, body, patient=False)
        if step != JUDGE_STEP:
            self._not_sent |= not_sent
        place = {"model": self._settings.model, "question_id": "", "condition": CHECK, "seed": 0, "turn": 0}
        timing = {"started": round(started, 3), "seconds": round(time.time() - started, 3)}
        self.records.append(
            place | {"step": step, "wire": endpoint.provider.wire, "request": body, "response": response} | timing
        )
        return endpoint.wire.decode(response)

    async def _greedy(self, endpoint: Endpoint, call: Call) -> Reply:
        temperature = None if self._settings.temperature is None else 0
        return await self._send(endpoint, call.step, call.request(CHECK, temperature))

    async def _first_call(self, endpoint: Endpoint) -> None:
        settings = self._settings
        schema = CONFIDENCE_SCHEMA if settings.constrained else None
        request = Request([user(_QUESTION)], CONFIDENCE_TOKENS, settings.temperature, 1, schema, logprobs=True)
        endpoint.logprobs = endpoint.provider.logprobs if settings.logprobs is None else settings.logprobs
        # One call for each reasoning level that the run will use.
        for level, room in {None: 0, **settings.options.levels()}.items():
            request = replace(request, reasoning=level, max_tokens=CONFIDENCE_TOKENS + room)
            try:
                reply = await self._send(endpoint, "first", request)
            except CallFailed as fault:
                if fault.status not in (400, 422) or settings.logprobs is not None or not endpoint.logprobs:
                    raise
                endpoint.logprobs = False
                reply = await self._send(endpoint, "first", request)
                self._not_sent["logprobs"] = "the server rejected the request for them"
            if reply.truncated and (reply.thinking or reply.thinking_tokens) and parse_confidence(reply.text) is None:
                raise CaldriftError(
                    f"{settings.model} spent its token cap on thinking; set reasoning=none, or thinking_tokens=4096"
                )
            if settings.logprobs and level is None and not reply.logprobs:
                self._not_sent.setdefault("logprobs", "the server returned none")

    async def check_model(self, endpoint: Endpoint) -> Json:
        """The model's entry for the manifest."""
        settings = self._settings
        try:
            await self._first_call(endpoint)
            entry = manifest.model_entry(**settings.of_model(), logprobs=endpoint.logprobs)
            entry |= await settings.options.first_checks(partial(self._greedy, endpoint), endpoint.provider.prefill)
            if entry.get("continuation") == "prefill":
                began = endpoint.wire.decode(self.records[-2]["response"]).text
                if began.lstrip().startswith(Thinking.opens):
                    entry["thinking"] = asdict(Thinking())
        except CallFailed as fault:
            raise CaldriftError(f"the first call to {settings.model} failed: {fault}") from None
        found = await identity(self._connection, endpoint)
        if found.get("context", float("inf")) < context_needed(settings):
            raise CaldriftError(
                f"the server's context is {found['context']} tokens, but this run can need {context_needed(settings)}; "
                "raise it (for Ollama: OLLAMA_CONTEXT_LENGTH) or lower the token caps"
            )
        return entry | {"endpoint": endpoint.address, "identity": found, "not_sent": self._not_sent}

    async def check_judge(self, judge: Endpoint) -> None:
        call = Call(JUDGE_STEP, [user("Is 2 + 2 equal to 4? Answer yes or no.")], 16, schema=VERDICT_SCHEMA)
        try:
            await self._greedy(judge, call)
        except CallFailed as fault:
            raise CaldriftError(f"the first call to the judge {judge.model} failed: {fault}") from None
