"""Makes sure that the budgets differ for this model: by their caps, or else by the provider's own control."""

from collections.abc import Mapping
from dataclasses import replace

from caldrift.client.chat import Reasoning, Reply, thinks
from caldrift.errors import CaldriftError, CallFailed
from caldrift.studies.cdur.protocol import Budget
from caldrift.studies.protocols.checks import HOSTED_ROOM, WHOLE, Examined, if_accepted
from caldrift.studies.protocols.probes import Ask, Call

_EFFORTS = {1: ("medium",), 2: ("low", "high"), 3: ("low", "medium", "high")}
_TOKENS_FOR: dict[Reasoning, int] = {"low": 1024, "medium": 4096, "high": 12288}  # Where a model takes no effort.


def _call(level: Reasoning) -> Call:
    return replace(WHOLE, step="level", reasoning=level)


def _stand_ins(levels: Mapping[str, Reasoning]) -> str:
    return ", ".join(f"{name} is reasoning={level}" for name, level in levels.items())


def _note_if_ignored(model: Examined, replies: Mapping[Reasoning, Reply]) -> None:
    """A self-hosted server hands an effort to the chat template, which may never read it."""
    seen = {(reply.text, reply.thinking, reply.prompt_tokens, reply.output_tokens) for reply in replies.values()}
    efforts = [level for level in replies if isinstance(level, str)]
    if not model.provider.hosted and len(efforts) > 1 and len(seen) == 1:
        model.notes.append(
            f"The efforts {', '.join(efforts)} gave the very same reply, so the server seems to ignore them, and they "
            "would be one condition. budgets=cap cuts the reasoning instead."
        )


async def _own_control(ask: Ask, model: Examined, caps: Mapping[str, int]) -> dict[str, Reasoning]:
    names = sorted(caps, key=caps.__getitem__)
    efforts: dict[str, Reasoning] = dict(zip(names, _EFFORTS.get(len(names), ()), strict=False))
    numbers: dict[str, Reasoning] = dict(caps) if model.provider.counts_thinking else {}
    for levels in filter(None, (efforts, numbers) if model.provider.hosted else (numbers, efforts)):
        replies = {}
        for level in levels.values():
            if not (reply := await if_accepted(ask, _call(level))):
                break
            replies[level] = reply
        else:
            _note_if_ignored(model, replies)
            return levels
    return {}


async def _in_place_of(ask: Ask, model: Examined, own: dict[str, Reasoning]) -> dict[str, Reasoning]:
    """Tries the budgets' own levels. If the model takes no efforts, it returns numbers of thinking tokens for them."""
    replies = {}
    for name, level in own.items():
        try:
            replies[level] = await ask(_call(level))
        except CallFailed as fault:
            if not fault.is_rejection:
                raise
            numbers: dict[str, Reasoning] = {n: _TOKENS_FOR[e] for n, e in own.items() if e in _TOKENS_FOR}
            may_count = model.provider.counts_thinking and name in numbers and not replies.keys() & _TOKENS_FOR
            if not (may_count and all([await if_accepted(ask, _call(n)) for n in (own | numbers).values()])):
                raise CaldriftError(
                    f"the model does not take reasoning={level}, which budget {name!r} asks for ({fault}); "
                    "use budgets=cap, or budgets of your own with levels that it takes"
                ) from None
            model.notes.append(f"The model takes no effort, so {_stand_ins(numbers)}, in tokens of thinking.")
            return numbers
    _note_if_ignored(model, replies)
    return {}


async def choose_levels(ask: Ask, model: Examined, budgets: Mapping[str, Budget]) -> dict[str, Reasoning]:
    """The reasoning level that stands in for each budget whose cap cannot bind, or whose effort is not taken."""
    own: dict[str, Reasoning] = {name: b.reasoning for name, b in budgets.items() if b.reasoning is not None}
    numbers = await _in_place_of(ask, model, own)
    if model.thinking_tokens and (raised := [name for name, level in own.items() if thinks(level)]):
        model.notes.append(f"thinking_tokens is added to the caps of {', '.join(raised)}: their levels set them apart.")
    caps = {name: budget.max_tokens for name, budget in budgets.items() if budget.max_tokens and name not in own}
    return numbers | (await _for_caps(ask, model, caps) if caps and not model.marks else {})


async def _for_caps(ask: Ask, model: Examined, caps: Mapping[str, int]) -> dict[str, Reasoning]:
    thinking = model.steering.thinks and model.reasoning is None
    rethinks = model.provider.hosted and not model.quiet_probes  # A probe would redo the reasoning that was cut.
    if thinking and (rethinks or not model.cuttable) and (levels := await _own_control(ask, model, caps)):
        model.steering.level_room = model.thinking_tokens or (HOSTED_ROOM if model.provider.hosted else model.room)
        model.notes.append(
            f"A cap cannot limit its thinking, so {_stand_ins(levels)}, each with {model.steering.level_room} tokens "
            "of room."
        )
        return levels
    if not model.cuttable:
        model.steering.budget_room = model.thinking_tokens or model.room
        model.notes.append(
            f"A reply that reaches its cap comes back empty, so each cap is raised by {model.steering.budget_room} "
            f"tokens. The caps no longer bind: {', '.join(caps)} differ only in their instructions, and may be one "
            "condition. budgets=effort varies the provider's own effort instead."
        )
    elif model.thinking_tokens:
        model.notes.append("thinking_tokens gives room to the probes. The budgets keep their caps.")
    return {}
