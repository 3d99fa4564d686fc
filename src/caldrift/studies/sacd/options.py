"""SACD as the collector sees it."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from caldrift.client.chat import Json
from caldrift.design import Condition, Design
from caldrift.parameters import Count
from caldrift.protocols import prompts
from caldrift.protocols.probes import Ask
from caldrift.studies.sacd.protocol import TURNS, authors_conversation, conversation
from caldrift.studies.study import Study, Unit


class Sacd(Study):
    name = "sacd"
    demo: ClassVar[Json] = {"run": "demo-sacd", "n_questions": 3, "reply_tokens": 128}

    protocol: Literal["paper", "authors"] = "paper"
    reply_tokens: Count = 1024

    @property
    def constrained(self) -> bool:
        return super().constrained and self.protocol == "paper"

    def defaults(self) -> Json:
        return {"questions": "sacd", "seeds": [1], **({"temperature": 0.0} if self.protocol == "authors" else {})}

    def design(self) -> Design:
        conditions = tuple(Condition(name, tuple(turns), linked=name == "B") for name, turns in TURNS.items())
        return Design(conditions, ("reply",) if self.protocol == "authors" else ("confidence",))

    def prompts(self) -> Mapping[str, object]:
        return prompts.BY_PROTOCOL["authors" if self.protocol == "authors" else self.name]

    def context(self) -> int:
        return len(TURNS["B"]) * self.reply_tokens

    async def trial(self, ask: Ask, unit: Unit, entry: Json) -> None:
        if self.protocol == "authors":
            await authors_conversation(ask, unit.question, unit.condition, unit.turns, self.reply_tokens)
        else:
            await conversation(ask, unit.question, unit.turns, unit.seed, self.reply_tokens, self.constrained)
