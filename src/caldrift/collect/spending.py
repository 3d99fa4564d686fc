"""Counting calls, tokens and money, and holding them under a cap."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from caldrift.client.chat import Json, Reply
from caldrift.collect.settings import Settings
from caldrift.protocols.judge import JUDGE_STEP
from caldrift.protocols.probes import Call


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
    return round(sum(len(message.text) / characters_per_token + 5 for message in call.messages))


class Spending:
    """What one model has cost in one run. It is rebuilt from the raw files, so it survives a resume."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.totals, self._in_flight = Totals(), Totals()

    def price(self, step: str, prompt: int, output: int) -> float:
        s = self._settings
        price_in, price_out = (s.judge_price_in, s.judge_price_out) if step == JUDGE_STEP else (s.price_in, s.price_out)
        return (prompt * (price_in or 0) + output * (price_out or 0)) / 1e6

    def add(self, step: str, prompt: int, output: int, cost: float | None = None) -> None:
        self.totals.calls += 1
        self.totals.prompt_tokens += prompt
        self.totals.output_tokens += output
        self.totals.cost += self.price(step, prompt, output) if cost is None else cost

    def add_reply(self, record: Json, reply: Reply) -> None:
        if not record.get("cached"):
            # Where a server reports no usage, four characters count as a token, so that a cap still binds.
            prompt = len(str(record.get("request"))) // 4 if reply.prompt_tokens is None else reply.prompt_tokens
            output = len(reply.text) // 4 if reply.output_tokens is None else reply.output_tokens
            self.add(record["step"], prompt, output, reply.cost)

    @contextmanager
    def reserved(self, call: Call, thinking_tokens: int) -> Iterator[None]:
        """Sets aside the most that a call can cost, so that calls in flight do not overshoot the cap."""
        max_calls, max_cost = self._settings.max_calls, self._settings.max_cost
        worst = self.price(call.step, prompt_tokens(call, 2), call.max_tokens + thinking_tokens)
        if max_calls and self.totals.calls + self._in_flight.calls >= max_calls:
            raise CapReached(f"max_calls={max_calls}")
        if max_cost is not None and self.totals.cost + self._in_flight.cost + worst > max_cost:
            raise CapReached(f"max_cost={max_cost:g}")
        self._in_flight.calls += 1
        self._in_flight.cost += worst
        try:
            yield
        finally:
            self._in_flight.calls -= 1
            self._in_flight.cost -= worst
