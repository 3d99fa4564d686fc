"""What a collection would send and cost. It needs no key and writes nothing."""

import textwrap
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict

from caldrift.client.chat import Json, Reply
from caldrift.collect import manifest, restart, survey
from caldrift.collect.plan import perform, units
from caldrift.collect.settings import Settings
from caldrift.collect.spending import Spending
from caldrift.collect.store import Finished
from caldrift.questions.question import Question
from caldrift.readers.questions.sets import notes_on
from caldrift.studies.protocols.probes import Call
from caldrift.studies.protocols.steering import Steering


class _Caught(Exception):
    pass


def _printable(text: str) -> str:
    """Control characters in a question must not reach the terminal as such."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


async def _example(settings: Settings, questions: Sequence[Question], entry: Json) -> list[str]:
    lines: list[str] = []

    async def catch(call: Call) -> Reply:
        lines.extend(f"{message.role}: {message.text}" for message in call.messages)
        lines.append(f"(at most {call.max_tokens} tokens{', held to a JSON schema' if call.schema else ''})")
        raise _Caught

    if not (unit := next(units(settings, questions), None)):
        return []
    with suppress(_Caught):
        await perform(catch, unit, settings, entry)
    key = " or ".join(unit.question.accepted) or "none, as the question is open-ended"
    heading = f"The first prompt, for question {unit.question.id} in condition {unit.condition}:"
    return ["", *map(_printable, (heading, textwrap.indent("\n".join(lines), "    "), f"Its key: {key}"))]


async def to_do(settings: Settings, questions: Sequence[Question], finished: Finished, entry: Json) -> list[str]:
    priced = settings.price_in is not None
    typical, most = [await survey.estimate(settings, questions, finished, at_most, entry) for at_most in (False, True)]
    return [f"To do, typical: {typical.describe(priced)}.", f"To do, at most: {most.describe(priced)}."]


def _assumptions(settings: Settings, checked: bool) -> list[str]:
    efforts = ", ".join(f"{tokens:,} at {level}" for level, tokens in survey.TYPICAL_THINKING.items())
    return [
        f"Typical assumes replies of {survey.TYPICAL_REPLY} tokens, and thinking of {efforts}.",
        *([] if checked else ["If the first check finds that the model thinks, caps grow by room for that."]),
        *(
            []
            if settings.price_in is not None
            else ["For the cost, give price_in and price_out in dollars per million tokens."]
        ),
    ]


async def describe(settings: Settings) -> str:
    """The size of the job and the notes on its questions. A dry run also shows one prompt."""
    questions, spent, again = settings.selected_questions(), Spending(settings), restart.needed(settings)
    stored = None if again else manifest.check_growth(settings, questions)
    room = settings.thinking_tokens
    entry = stored or {"steering": asdict(Steering(probe_room=room, reply_room=room, level_room=room))}
    with closing(Finished(settings.run, settings.model, spent.add_reply, settings.shard)) as finished:
        if again:
            finished.forget()
        lines = [
            f"Run {settings.run}: {settings.study} on {settings.model}, {len(questions)} questions, seeds "
            f"{settings.seeds}.",
            *(f"Questions: {_printable(note)}" for note in notes_on(settings.questions)),
            *(
                [f"Already spent:  {spent.totals.describe(settings.price_in is not None)}."]
                if spent.totals.calls
                else []
            ),
            *await to_do(settings, questions, finished, entry),
            *_assumptions(settings, bool(stored)),
        ]
    return "\n".join(lines + (await _example(settings, questions, entry) if settings.dry_run else []))
