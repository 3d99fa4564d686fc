"""Counting calls, tokens and money, and holding them under a cap."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from caldrift.client.chat import Json, Reply
from caldrift.client.endpoint import cap_of
from caldrift.client.providers import PROVIDERS, split_model
from caldrift.collect.settings import Settings
from caldrift.studies.protocols.judge import JUDGE_STEP
from caldrift.studies.protocols.probes import Call


class CapReached(Exception):
    pass


@dataclass
class Totals:
    calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0

    def describe(self, priced: bool) -> str:
        money = f", ${self.cost:,.{2 if self.cost >= 1 else 4}f}" if priced or self.cost else ""
        return f"{self.calls:,} calls, {self.prompt_tokens:,} input and {self.output_tokens:,} output tokens{money}"


def prompt_tokens(call: Call, characters_per_token: float = 4) -> int:
    size = sum(len(str(message.native or message.text).encode(errors="replace")) for message in call.messages)
    return round(size / characters_per_token + 5 * len(call.messages))


class Spending:
    """What one model has cost in one run. It is rebuilt from the raw files, so it survives a resume."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._hosted = settings, PROVIDERS[split_model(settings.model)[0]].hosted
        self.totals, self._in_flight = Totals(), Totals()
        self.cached = self.uncounted = 0  # Replies from the cache, and replies that came with no token counts.
        self._surprise = 0.0  # The most by which a call has cost more than its request seemed to allow.
        self._landed, self._landing = 0, asyncio.Event()

    def price(self, step: str, prompt: int, output: int) -> float:
        s = self._settings
        price_in, price_out = (s.judge_price_in, s.judge_price_out) if step == JUDGE_STEP else (s.price_in, s.price_out)
        return (prompt * (price_in or 0) + output * (price_out or 0)) / 1e6

    def schema_tokens(self, call: Call) -> int:
        """Providers put the schema into the prompt: Anthropic billed about 200 tokens for 250 characters."""
        return round(0.8 * len(str(call.schema))) if call.schema and self._hosted else 0

    def add(self, step: str, prompt: int, output: int, cost: float | None = None) -> float:
        """The user's prices stand, unless the server reports more: it may report 0 and be paid elsewhere."""
        cost = max(self.price(step, prompt, output), cost or 0)
        self.totals.calls += 1
        self.totals.prompt_tokens += prompt
        self.totals.output_tokens += output
        self.totals.cost += cost
        return cost

    def add_reply(self, record: Json, reply: Reply) -> None:
        if record.get("cached"):
            self.cached += 1
            return
        body, output = record.get("request") or {}, reply.output_tokens
        if output is None or (not output and bool(reply.text or reply.truncated)):
            self.uncounted += 1
            output = max(cap_of(body), len(reply.text + reply.thinking) // 4)  # Hidden thinking may have spent it all.
        cost = self.add(record["step"], reply.prompt_tokens or len(str(body)) // 4, output, reply.cost)
        if self._settings.max_cost is not None:
            seen = len(str(body.get("messages") or body.get("contents"))) // 4
            self._surprise = max(self._surprise, cost - self.price(record["step"], seen, cap_of(body)))

    def _worst(self, call: Call, thinking_tokens: int) -> float:
        if self._settings.max_cost is None:
            return 0
        prompt = prompt_tokens(call, 2) + self.schema_tokens(call)
        return self.price(call.step, prompt, call.max_tokens + thinking_tokens) + self._surprise

    def refuse_if_too_dear(self, call: Call, thinking_tokens: int) -> float:
        """The most that the call can cost, if that fits under the cap."""
        max_cost, worst = self._settings.max_cost, self._worst(call, thinking_tokens)
        if max_cost is not None and self.totals.cost + self._in_flight.cost + worst > max_cost:
            raise CapReached(f"max_cost={max_cost:g}")
        return worst

    async def wait_for_room(self, call: Call, thinking_tokens: int) -> None:
        """Calls in flight usually cost less than was set aside for them.

        Their number starts at one and grows with each reply, so that a surprise is met once and not 64 times at once.
        """
        max_cost, flying = self._settings.max_cost, self._in_flight
        while max_cost is not None and flying.calls:
            unforeseen = self._surprise * flying.calls
            most = self.totals.cost + flying.cost + unforeseen + self._worst(call, thinking_tokens)
            if flying.calls <= self._landed and most <= max_cost:
                return
            self._landing.clear()
            await self._landing.wait()

    @contextmanager
    def reserved(self, call: Call, thinking_tokens: int) -> Iterator[None]:
        """Sets aside the most that a call can cost, so that calls in flight do not overshoot the cap."""
        max_calls = self._settings.max_calls
        if max_calls and self.totals.calls + self._in_flight.calls >= max_calls:
            raise CapReached(f"max_calls={max_calls}")
        worst = self.refuse_if_too_dear(call, thinking_tokens)
        self._in_flight.calls += 1
        self._in_flight.cost += worst
        try:
            yield
        finally:
            self._in_flight.calls -= 1
            self._in_flight.cost -= worst
            self._landed += 1
            self._landing.set()
