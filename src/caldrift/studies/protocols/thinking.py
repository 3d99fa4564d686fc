"""Steering a thinking model by writing the start of its reply: the thinking is continued, or closed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from caldrift.client.chat import Json, Message, Reply
from caldrift.studies.protocols import prompts
from caldrift.studies.protocols.probes import Call, confidence_call


@dataclass(frozen=True)
class Thinking:
    """The marks around a model's thinking. A run records them in the model's entry."""

    opens: str = "<think>"
    closes: str = "</think>"
    answer_cue: str = prompts.ANSWER_CUE

    def continued(self, thoughts: str) -> Message:
        return Message("assistant", f"{self.opens}\n{thoughts}")

    def closed(self, thoughts: str = "", cue: str = "") -> Message:
        return Message("assistant", f"{self.opens}\n{thoughts.rstrip()}\n{self.closes}\n{cue}")

    def written(self, reply: Reply) -> str:
        """The thoughts that a reply adds to `continued`. A server may put them in either field."""
        return reply.thinking or reply.text.partition(self.closes)[0]

    def confidence_call(self, branch: Sequence[Message], answer: str, turn: int, constrained: bool) -> Call:
        """`branch` ends with the closed thinking that `answer` continued."""
        call = confidence_call([*branch[:-1], Message("assistant", branch[-1].text + answer)], turn, constrained)
        return replace(call, messages=[*call.messages, self.closed()])


def marks_of(entry: Json) -> Thinking | None:
    return Thinking(**entry["thinking"]) if entry.get("thinking") else None
