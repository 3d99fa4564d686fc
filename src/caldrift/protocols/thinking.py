"""Steering a thinking model by writing the start of its reply: the thinking is continued, or closed."""

from dataclasses import dataclass

from caldrift.client.chat import Message
from caldrift.protocols import prompts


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
