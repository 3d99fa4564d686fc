"""Makes sure that the budgets differ for this model: by their caps, or else by the provider's own control."""

from collections.abc import Mapping
from dataclasses import replace

from caldrift.client.chat import Reasoning, Reply, thinks
from caldrift.studies.cdur.protocol import EFFORT_TOKENS, Budget
from caldrift.studies.protocols.checks import WHOLE, Examined, if_accepted
from caldrift.studies.protocols.probes import Ask, Call

_EFFORTS = {1: ("medium",), 2: ("low", "high"), 3: ("low", "medium", "high")}


def _call(level: Reasoning) -> Call:
    return replace(WHOLE, step="level", reasoning=level)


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


async def choose_levels(ask: Ask, model: Examined, budgets: Mapping[str, Budget]) -> dict[str, Reasoning]:
    """The reasoning level that stands in for each budget whose cap cannot bind."""
    own = {name: budget.reasoning for name, budget in budgets.items() if budget.reasoning is not None}
    _note_if_ignored(model, {level: await ask(_call(level)) for level in own.values()})
    if model.thinking_tokens and (raised := [name for name, level in own.items() if thinks(level)]):
        model.notes.append(f"thinking_tokens is added to the caps of {', '.join(raised)}: their levels set them apart.")
    caps = {name: budget.max_tokens for name, budget in budgets.items() if budget.max_tokens and name not in own}
    if not caps or model.marks:
        return {}
    thinking = model.steering.thinks and model.reasoning is None
    rethinks = model.provider.hosted and not model.quiet_probes  # A probe would redo the reasoning that was cut.
    if thinking and (rethinks or not model.cuttable) and (levels := await _own_control(ask, model, caps)):
        model.steering.level_room = model.thinking_tokens or (EFFORT_TOKENS if model.provider.hosted else model.room)
        stand_ins = ", ".join(f"{name} is reasoning={level}" for name, level in levels.items())
        model.notes.append(
            f"A cap cannot limit its thinking, so {stand_ins}, each with {model.steering.level_room} tokens of room."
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
