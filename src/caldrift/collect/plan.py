"""The units of work that a run consists of. Units are independent; the calls within one are not."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from caldrift.client.chat import Json, Reply
from caldrift.collect.settings import Settings
from caldrift.protocols.judge import is_judged, judge_call
from caldrift.protocols.probes import Ask, Call, can_follow
from caldrift.protocols.thinking import Thinking
from caldrift.questions.question import Question
from caldrift.studies.cabstop import protocol as cabstop
from caldrift.studies.cdur import protocol as cdur
from caldrift.studies.sacd import protocol as sacd

CHAIN = "chain"  # The one condition of the cabstop study.


@dataclass(frozen=True)
class Unit:
    question: Question
    condition: str
    seed: int
    turns: Sequence[int] = (1,)

    @property
    def trial(self) -> str:
        return f"{self.question.id}/{self.condition}/{self.seed}"


def _conditions(settings: Settings) -> list[tuple[str, Sequence[int]]]:
    if settings.study == "sacd":
        return [("A", (1,)), ("B", sacd.TURNS["B"]), *(("C", (turn,)) for turn in sacd.TURNS["C"])]
    return [(name, (1,)) for name in (settings.budgets if settings.study == "cdur" else [CHAIN])]


def units(settings: Settings, questions: Sequence[Question]) -> Iterator[Unit]:
    """Seed by seed and question by question, so that an unfinished run is still a paired design."""
    index, count = settings.shard
    conditions = _conditions(settings)
    for seed in settings.seeds:
        for question in questions:
            for condition, turns in conditions:
                unit = Unit(question, condition, seed, turns)
                if zlib.crc32(f"{unit.trial}/{turns[0]}".encode()) % count == index - 1:
                    yield unit


async def _follow_protocol(ask: Ask, unit: Unit, settings: Settings, entry: Json) -> None:
    question, constrained = unit.question, settings.constrained
    if settings.study == "cdur":
        await cdur.trial(ask, question, settings.budgets[unit.condition], constrained)
    elif settings.study == "cabstop":
        chain = cabstop.Chain(
            settings.interval,
            settings.max_tokens,
            settings.k,
            continuation=entry.get("continuation", "prefill"),
            constrained=constrained,
            thinking=Thinking(**entry["thinking"]) if entry.get("thinking") else None,
        )
        await cabstop.trajectory(ask, question, chain)
    elif settings.protocol == "authors":
        await sacd.authors_conversation(ask, question, unit.condition, unit.turns, settings.reply_tokens)
    else:
        await sacd.conversation(ask, question, unit.turns, unit.seed, settings.reply_tokens, constrained)


async def perform(ask: Ask, unit: Unit, settings: Settings, entry: Json | None = None) -> None:
    for_judge: list[Call] = []

    async def ask_and_note(call: Call) -> Reply:
        reply = await ask(call)
        if settings.judge and is_judged(unit.question, call.step, settings.constrained) and can_follow(reply):
            for_judge.append(judge_call(unit.question, reply.text, call.turn))
        return reply

    await _follow_protocol(ask_and_note, unit, settings, entry or {})
    for call in for_judge:
        await ask(call)
