"""What is left to do, found by walking the protocols over the raw files without calling anything."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from caldrift.client.chat import Reply
from caldrift.collect.plan import Unit, perform, units
from caldrift.collect.settings import Settings
from caldrift.collect.spending import Spending, Totals, prompt_tokens
from caldrift.collect.store import Finished
from caldrift.protocols.probes import Call
from caldrift.questions.question import Question

_TYPICAL_REPLY, _TYPICAL_PROBE = 300, 10  # Tokens.


class _Unfinished(Exception):
    pass


async def is_finished(unit: Unit, settings: Settings, finished: Finished) -> bool:
    async def replay(call: Call) -> Reply:
        if reply := finished.get(call.draw(unit.of(call).trial)):
            return reply
        raise _Unfinished

    with suppress(_Unfinished):
        if finished.count:
            await perform(replay, unit, settings)
            return True
    return False


async def estimate(settings: Settings, questions: Sequence[Question], finished: Finished, at_most: bool) -> Totals:
    """The calls still to make, with replies of a typical length or, `at_most`, with every reply at its cap."""
    spending = Spending(settings)

    async def pretend(unit: Unit, call: Call) -> Reply:
        if reply := finished.get(call.draw(unit.of(call).trial)):
            return reply
        length = _TYPICAL_REPLY if call.step in ("reason", "reply") else _TYPICAL_PROBE
        length -= settings.options.written_before(call)
        length = call.max_tokens if at_most else max(1, min(length, call.max_tokens))
        thinking = settings.thinking_tokens if at_most else min(settings.thinking_tokens, _TYPICAL_REPLY)
        spending.add(call.step, prompt_tokens(call), length + thinking)
        return Reply(
            "0.\n".ljust(4 * length, "x"), "length" if length == call.max_tokens else "end", output_tokens=length
        )

    for unit in units(settings, questions):
        await perform(partial(pretend, unit), unit, settings)
    return spending.totals
