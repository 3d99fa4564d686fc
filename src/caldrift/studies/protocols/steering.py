"""Fits a protocol's calls to a model that thinks: probes think as little as it allows, and the rest gets room."""

from dataclasses import dataclass, replace

from caldrift.answers.thinking import split_thinking
from caldrift.client.chat import Json, Reasoning, Reply, thinks
from caldrift.studies.protocols.probes import Ask, Call
from caldrift.studies.protocols.thinking import Thinking, marks_of


@dataclass
class Steering:
    """What the first check settled, as a model's entry records it. Room is tokens added to a cap."""

    thinks: bool = False
    least: Reasoning = None  # For probes.
    probe_room: int = 0
    reply_room: int = 0  # For replies whose length is not what the study varies.
    level_room: int = 0  # For calls that set a reasoning level of their own.
    budget_room: int = 0  # For the other budgets. Any room here means that their caps do not bind.

    def fitted(self, call: Call, marks: Thinking | None) -> Call:
        if call.reasoning is not None:
            room = self.level_room if thinks(call.reasoning) else 0
        elif call.is_probe and marks:
            return replace(call, messages=[*call.messages, marks.closed()])
        elif call.is_probe:
            call, room = replace(call, reasoning=self.least), self.probe_room
        else:
            room = self.budget_room if call.budget else self.reply_room
        return replace(call, max_tokens=call.max_tokens + room)


def apart(reply: Reply) -> Reply:
    """With any thinking that stands in the text moved to its own field."""
    thought, shown = split_thinking(reply.text)
    return reply if shown == reply.text else replace(reply, text=shown.strip(), thinking=reply.thinking + thought)


def steered(ask: Ask, entry: Json) -> Ask:
    """An entry without steering is from before there was any, and its calls stay as they were."""
    steering, marks = Steering(**entry.get("steering", {})), marks_of(entry)
    if steering == Steering():
        return ask

    async def ask_fitted(call: Call) -> Reply:
        if marks and call.messages[-1].role == "assistant":  # The protocol steers this call itself.
            return await ask(call)
        reply = await ask(steering.fitted(call, marks))
        reply = apart(reply) if steering.thinks else reply
        # Only reasoning that was cut short is worth asking about: an answer that never came is not.
        return reply if call.step == "reason" else replace(reply, thinking="")

    return ask_fitted
