"""Whether replies can be used, judged as they arrive, so that a run stops before it has paid for many that cannot."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from caldrift.client.chat import Reply
from caldrift.collect.validate.reading import Reading
from caldrift.questions.question import Question
from caldrift.studies.design import Design
from caldrift.studies.protocols.checks import shows_thinking
from caldrift.studies.protocols.judge import JUDGE_STEP
from caldrift.studies.protocols.probes import Call
from caldrift.studies.study import Unit

_ENOUGH = 6  # Replies of one kind, before they are judged.
_IN_A_ROW = 20


def is_watched(step: str) -> bool:
    return step != JUDGE_STEP and not step.startswith("sample")


def read(step: str, reply: Reply, reading: Reading) -> Reading:
    reading.add({"step": step, "wire": None}, reply)
    return reading


class Trials:
    """The trials of one conversation, read as validation reads them."""

    def __init__(self, unit: Unit, design: Design) -> None:
        self._unit, self._design = unit, design
        self._readings = defaultdict(Reading, {(unit.condition, turn): Reading() for turn in unit.turns})

    def add(self, call: Call, reply: Reply) -> Reading:
        conditions = call.conditions or (self._unit.condition,)
        return [read(call.step, reply, self._readings[condition, call.turn]) for condition in conditions][0]

    def statuses(self) -> Counter[str]:
        question, awaited, found = self._unit.question, set(filter(is_watched, self._design.steps)), Counter[str]()
        for (condition, turn), reading in sorted(self._readings.items()):
            if self._design.checkpoints:
                if reading.is_past_the_end(turn):
                    continue
            elif before := self._readings.get((condition, turn - 1)):
                reading.follow(before, question)
            found[reading.status(question.answer is not None, awaited)] += 1
        return found


@dataclass
class _Count:
    replies: int = 0
    usable: int = 0
    in_a_row: int = 0
    questions: set[str] = field(default_factory=set)  # Of the unusable ones in a row.


class Watch:
    """Counts each step's replies, overall and by condition. One hard question alone never raises the alarm."""

    def __init__(self, design: Design, least_share: float) -> None:
        self._last_step, self._least_share = design.steps[0], least_share
        self._counts: dict[tuple[str, str], _Count] = defaultdict(_Count)
        self.alarm = ""
        self.example: Reply | None = None  # The latest unusable reply.

    @property
    def trusted(self) -> bool:
        count = self._counts.get((self._last_step, ""))
        return count is not None and count.usable >= 8

    @property
    def hopeless(self) -> bool:
        """Also in a run too small for an alarm."""
        return bool(self.alarm) or any(not count.usable for (_, where), count in self._counts.items() if not where)

    def _is_usable(self, step: str, turn: int, question: Question, reading: Reading) -> bool:
        if step == self._last_step and reading.confidence is None:
            return False
        if step == "answer" or (step == "reply" and turn == 1 and question.answer is not None):
            return reading.answer is not None
        return step == "confidence" or not reading.empty

    def add(self, condition: str, question: Question, step: str, turn: int, reading: Reading, reply: Reply) -> None:
        if reading.refused:  # No setting would change that.
            return
        if not (usable := self._is_usable(step, turn, question, reading)):
            self.example = reply
        for where in ("", f" at {condition}"):
            count = self._counts[step, where]
            count.replies += 1
            if usable:
                count.usable, count.in_a_row, count.questions = count.usable + 1, 0, set()
                continue
            count.in_a_row += 1
            count.questions.add(question.id)
            if self.alarm or not self._least_share:
                continue
            if len(count.questions) > 1 and count.usable <= (count.replies - _ENOUGH) * self._least_share:
                self.alarm = f"{count.replies - count.usable} of {count.replies} {step!r} replies{where} were unusable"
            elif len(count.questions) > 4 and count.in_a_row >= _IN_A_ROW:
                self.alarm = f"{count.in_a_row} {step!r} replies in a row{where} were unusable"


def advice(reply: Reply, thinking_tokens: int, constrained: bool) -> str:
    """Why a reply was unusable, and the setting to change."""
    if reply.truncated and (shows_thinking(reply) or not reply.text.strip()):
        room = max(4096, 4 * max(thinking_tokens, reply.output_tokens or 0))
        return f"the model spent its cap on thinking, so set thinking_tokens={room} or reasoning=none"
    shown = f"one reads {reply.text[:60]!r}" + (" and reached its cap" if reply.truncated else "")
    if constrained:
        return f"{shown}, so try answer_format=free, or thinking_tokens=512 for more room"
    return f"{shown}, so try answer_format=constrained, a larger cap, or thinking_tokens=512 for more room"
