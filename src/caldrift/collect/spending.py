"""Counting calls, tokens and money, and holding them under a cap."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from caldrift.client.chat import Json, Reply
from caldrift.client.wire import WIRES
from caldrift.collect.settings import Settings
from caldrift.studies.protocols.judge import JUDGE_STEP
from caldrift.studies.protocols.probes import Call

HALF = 0.5  # Of the usual price, in a batch or at the flex tier.
_CACHE_WRITE = 1.25  # Times the price of input, at OpenAI and at Anthropic.


class CapReached(Exception):
    def __init__(self, cap: str, reserve: float = 0, surprise: float = 0) -> None:
        """`reserve` is the money that the next call needed, and `surprise` its part that an earlier reply caused."""
        super().__init__(cap)
        self.reserve, self.surprise = reserve, surprise


def dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 1 else 4}f}"


def cap_above(amount: float) -> str:
    """A max_cost that covers the amount."""
    scale = 100 if amount >= 1 else 10_000
    return f"max_cost={(math.floor(amount * scale) + 1) / scale}"


@dataclass
class Totals:
    calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    judge_cost: float = 0.0  # A part of `cost`.

    @property
    def at_half_price(self) -> float:
        """The judge is always asked directly."""
        return HALF * (self.cost - self.judge_cost) + self.judge_cost

    def describe(self, priced: bool) -> str:
        money = f", {dollars(self.cost)}" if priced or self.cost else ""
        return f"{self.calls:,} calls, {self.prompt_tokens:,} input and {self.output_tokens:,} output tokens{money}"


def prompt_tokens(call: Call, characters_per_token: float = 4) -> int:
    size = sum(len(str(message.native or message.text).encode(errors="replace")) for message in call.messages)
    return round(size / characters_per_token + 5 * len(call.messages))


class Spending:
    """What one model has cost in one run. It is rebuilt from the raw files, so it survives a resume."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._hosted = settings, settings.provider.hosted
        self.totals, self._in_flight = Totals(), Totals()
        self.cached = self.uncounted = 0  # Replies from the cache, and replies that came with no token counts.
        self.halved = 0  # Replies that were counted at half price.
        self._surprise = 0.0  # The most by which a call has cost more than its request seemed to allow.
        self._landed, self._landing = 0, asyncio.Event()

    def price(self, step: str, prompt: float, output: int) -> float:
        s = self._settings
        price_in, price_out = (s.judge_price_in, s.judge_price_out) if step == JUDGE_STEP else (s.price_in, s.price_out)
        return (prompt * (price_in or 0) + output * (price_out or 0)) / 1e6

    def schema_tokens(self, call: Call) -> int:
        """Providers put the schema into the prompt: Anthropic billed about 200 tokens for 250 characters."""
        return round(0.8 * len(str(call.schema))) if call.schema and self._hosted else 0

    def add(self, step: str, prompt: int, output: int, cost: float | None = None) -> None:
        cost = self.price(step, prompt, output) if cost is None else cost
        self.totals.calls += 1
        self.totals.prompt_tokens += prompt
        self.totals.output_tokens += output
        self.totals.cost += cost
        self.totals.judge_cost += cost if step == JUDGE_STEP else 0

    def _usual_price(self, step: str, prompt: int, output: int, reply: Reply) -> float:
        """The discount on reading the provider's cache differs by model, so there is none unless it was given."""
        settings, read = self._settings, min(reply.cache_read_tokens, prompt)
        cost = self.price(step, prompt + (_CACHE_WRITE - 1) * reply.cache_write_tokens, output)
        if settings.price_cached is not None and step != JUDGE_STEP:
            cost += read * settings.price_cached / 1e6 - self.price(step, read, 0)
        return cost

    def add_reply(self, record: Json, reply: Reply) -> None:
        """The user's prices stand, unless the server reports more: it may report 0 and be paid elsewhere."""
        if record.get("cached"):
            self.cached += 1
            return
        step, wire, body = record["step"], WIRES[record["wire"]], record.get("request") or {}
        prompt, output = reply.prompt_tokens or len(str(body)) // 4, reply.output_tokens
        if reply.stop == "refusal" and reply.prompt_tokens is None and output == 0:  # It never reached the model.
            prompt = 0
        if output is None or (not output and bool(reply.text or reply.truncated)):
            self.uncounted += 1
            output = max(wire.cap(body), len(reply.text + reply.thinking) // 4)  # Hidden thinking may have spent it.
        usual, reported = self._usual_price(step, prompt, output, reply), reply.cost or 0
        halved = "batch" in record or (reply.service_tier == "flex" and self._settings.provider.cheap_flex)
        self.halved += halved
        self.add(step, prompt, output, max(usual * (HALF if halved else 1), reported))
        if self._settings.max_cost is not None:
            allowed = self.price(step, len(str(wire.messages(body))) // 4, wire.cap(body))
            self._surprise = max(self._surprise, max(usual, reported) - allowed)

    def _worst(self, call: Call, thinking_tokens: int) -> float:
        if self._settings.max_cost is None:
            return 0
        prompt = prompt_tokens(call, 2) + self.schema_tokens(call)
        return self.price(call.step, prompt, call.max_tokens + thinking_tokens) + self._surprise

    def refuse_if_too_dear(self, call: Call, thinking_tokens: int, share: float = 1) -> float:
        """The most that the call can cost at this share of the usual price, if that fits under the cap."""
        max_cost, worst = self._settings.max_cost, share * self._worst(call, thinking_tokens)
        if max_cost is not None and self.totals.cost + self._in_flight.cost + worst > max_cost:
            raise CapReached(f"max_cost={max_cost:g}", worst, share * self._surprise)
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

    def set_aside(self, call: Call, thinking_tokens: int, share: float = 1) -> float:
        """Reserves the most that a call can cost, so that calls in flight do not overshoot the cap."""
        max_calls = self._settings.max_calls
        if max_calls and self.totals.calls + self._in_flight.calls >= max_calls:
            raise CapReached(f"max_calls={max_calls}")
        worst = self.refuse_if_too_dear(call, thinking_tokens, share)
        self._in_flight.calls += 1
        self._in_flight.cost += worst
        return worst

    @contextmanager
    def reserved(self, call: Call, thinking_tokens: int) -> Iterator[None]:
        worst = self.set_aside(call, thinking_tokens)
        try:
            yield
        finally:
            self._in_flight.calls -= 1
            self._in_flight.cost -= worst
            self._landed += 1
            self._landing.set()
