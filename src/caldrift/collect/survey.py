"""What is left to do, found by walking the protocols over the raw files without calling anything."""

from collections.abc import Sequence
from functools import partial

from caldrift.client.chat import Json, Reasoning, Reply, thinks
from caldrift.client.endpoint import cap_of
from caldrift.collect.plan import Unit, perform, units
from caldrift.collect.settings import Settings
from caldrift.collect.spending import Spending, Totals, prompt_tokens
from caldrift.collect.store import Finished
from caldrift.questions.question import Question
from caldrift.studies.protocols.judge import JUDGE_STEP
from caldrift.studies.protocols.probes import Ask, Call

TYPICAL_REPLY, _TYPICAL_PROBE = 300, 10  # Tokens. These and the next are assumptions, which the dry run states.
TYPICAL_THINKING: dict[Reasoning, int] = {"minimal": 100, "low": 1000, "medium": 3000, "high": 8000}


class _Unfinished(Exception):
    pass


def replaying(unit: Unit, finished: Finished) -> Ask:
    async def replay(call: Call) -> Reply:
        if reply := finished.get(call.draw(unit.of(call).trial)):
            return reply
        raise _Unfinished

    return replay


async def gets_through(replay: Ask, unit: Unit, settings: Settings, entry: Json | None) -> bool:
    try:
        await perform(replay, unit, settings, entry)
    except _Unfinished:
        return False
    return True


async def is_finished(unit: Unit, settings: Settings, finished: Finished, entry: Json | None = None) -> bool:
    return bool(finished.count) and await gets_through(replaying(unit, finished), unit, settings, entry)


def _typical_thinking(call: Call, level: Reasoning, by_default: bool) -> int:
    if level is None and by_default:
        level = "minimal" if call.is_probe else "low"
    if not thinks(level):
        return 0
    if isinstance(level, int):
        return level
    usual = TYPICAL_THINKING.get(level, 2 * TYPICAL_THINKING["high"])
    return usual // 10 if call.is_probe and level == "low" else usual


async def estimate(
    settings: Settings, questions: Sequence[Question], finished: Finished, at_most: bool, entry: Json | None = None
) -> Totals:
    """The calls still to make, with replies of a typical length or, `at_most`, with every reply at its cap."""
    spending, entry = Spending(settings), entry or {}
    endpoint, judge = settings.endpoint(entry), settings.judge_endpoint()
    by_default = bool(settings.thinking_tokens or entry.get("thinking") or entry.get("steering", {}).get("thinks"))

    async def pretend(unit: Unit, call: Call) -> Reply:
        if reply := finished.get(call.draw(unit.of(call).trial)):
            return reply
        served = judge if judge and call.step == JUDGE_STEP else endpoint
        level = served.reasoning if call.reasoning is None else call.reasoning
        cap = call.max_tokens + served.thinking_tokens
        if isinstance(level, int) or served.extra_body:  # Only then can the body's cap be another.
            cap = cap_of(served.encode(call.request("", None))[0])
        shown = _TYPICAL_PROBE if call.is_probe or served is judge else TYPICAL_REPLY
        length = shown + _typical_thinking(call, level, by_default) - settings.options.written_before(call)
        length = cap if at_most else max(1, min(length, cap))
        spending.add(call.step, prompt_tokens(call) + spending.schema_tokens(call), length)
        kept = length if call.budget or (at_most and not call.is_probe) else min(length, shown)  # For the history.
        return Reply("0.\n".ljust(4 * kept, "x"), "length" if length == cap else "end", output_tokens=length)

    for unit in units(settings, questions):
        await perform(partial(pretend, unit), unit, settings, entry)
    return spending.totals
