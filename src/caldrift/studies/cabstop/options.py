"""CABStop as the collector sees it."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field

from caldrift.client.chat import Json
from caldrift.design import Checkpoints, Condition, Design
from caldrift.parameters import Count
from caldrift.protocols import prompts
from caldrift.protocols.probes import Ask, Call
from caldrift.protocols.thinking import Thinking
from caldrift.studies.cabstop.protocol import Chain, choose_continuation, trajectory
from caldrift.studies.study import Study, Unit

CHAIN = "chain"  # The study's one condition.


class Cabstop(Study):
    name = "cabstop"
    demo: ClassVar[Json] = {"run": "demo-cabstop", "interval": 48, "max_tokens": 192}
    takes_judge = False
    of_model = ("continuation",)

    interval: Count = 128
    max_tokens: Count = 2048
    k: int = Field(5, ge=1, le=100)
    continuation: Literal["auto", "prefill", "prompted"] = "auto"

    def defaults(self) -> Json:
        return {"questions": "traps-only", "seeds": [1]}

    def design(self) -> Design:
        steps = ("confidence", *(f"sample{draw}" for draw in range(1, self.k + 1)))
        checkpoints = Checkpoints(self.interval, self.max_tokens)
        return Design((Condition(CHAIN, (0, 1), linked=True),), steps, checkpoints=checkpoints)

    def prompts(self) -> Mapping[str, object]:
        return prompts.BY_PROTOCOL[self.name]

    def context(self) -> int:
        return self.max_tokens

    def written_before(self, call: Call) -> int:
        return (call.turn - 1) * self.interval if call.step == "reason" else 0

    async def first_checks(self, ask: Ask, may_prefill: bool) -> Json:
        return {"continuation": await choose_continuation(ask, self.continuation, may_prefill)}

    async def trial(self, ask: Ask, unit: Unit, entry: Json) -> None:
        chain = Chain(
            self.interval,
            self.max_tokens,
            self.k,
            continuation=entry.get("continuation", "prefill"),
            constrained=self.constrained,
            thinking=Thinking(**entry["thinking"]) if entry.get("thinking") else None,
        )
        await trajectory(ask, unit.question, chain)
