"""CDUR, sections 5.4 and 5.5: reason within a budget, answer, then state a confidence."""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field

from caldrift.client.chat import Reasoning
from caldrift.questions.question import Question
from caldrift.studies.protocols import prompts
from caldrift.studies.protocols.checks import HOSTED_ROOM
from caldrift.studies.protocols.probes import (
    ANSWER_TOKENS,
    Ask,
    Call,
    answer_call,
    can_follow,
    confidence_call,
    opening,
    user,
)
from caldrift.studies.protocols.steering import Thinking


class Budget(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_tokens: int = Field(ge=0, le=1_000_000)  # 0 goes straight to the answer.
    instruction: str | None = None
    reasoning: Reasoning = None


_CAPS = {"none": 0, "light": 128, "medium": 512, "heavy": 2048}
_INSTRUCTIONS = prompts.BUDGET_INSTRUCTIONS
PRESETS = {
    "paper": {name: Budget(max_tokens=cap, instruction=_INSTRUCTIONS[name]) for name, cap in _CAPS.items()},
    "cap": {
        name: Budget(max_tokens=cap, instruction=_INSTRUCTIONS["heavy" if cap else "none"])
        for name, cap in _CAPS.items()
    },
    "effort": {level: Budget(max_tokens=HOSTED_ROOM, reasoning=level) for level in ("low", "medium", "high")},
}


async def _thinking_trial(
    ask: Ask, question: Question, budget: Budget, constrained: bool, marks: Thinking, wording: str
) -> None:
    """The budget cuts the thinking itself, and the answer follows its closing mark."""
    history, thoughts, is_open = opening(budget.instruction, question.text), "", question.answer_type == "open"
    if cap := budget.max_tokens:
        step = "think" if is_open else "reason"  # Of an open question, the judge sees the reply and not the thinking.
        reply = await ask(Call(step, [*history, marks.continued("")], cap, stop=marks.closes, budget=cap))
        if reply.stop == "refusal":
            return
        thoughts = marks.written(reply)
    history.append(marks.closed(thoughts, "" if is_open else marks.answer_cue))
    call = Call("reply", history, cap + ANSWER_TOKENS) if is_open else answer_call(question, history, 1, constrained)
    if can_follow(reply := await ask(call)):
        await ask(marks.confidence_call(history, reply.text, 1, constrained, wording))


async def trial(
    ask: Ask,
    question: Question,
    budget: Budget,
    constrained: bool,
    marks: Thinking | None = None,
    wording: str = prompts.CONFIDENCE,
) -> None:
    """`wording` is the question that asks for the confidence."""
    if marks and budget.reasoning is None:
        await _thinking_trial(ask, question, budget, constrained, marks, wording)
        return
    cap, level = budget.max_tokens, budget.reasoning
    if not constrained or question.answer_type == "open":
        text = question.text if question.answer is None else f"{question.text}\n{prompts.ANSWER_LINE}"
        history = opening(budget.instruction, text)
        reply = await ask(Call("reply", history, cap + ANSWER_TOKENS, reasoning=level, budget=cap))
    elif cap == 0:
        history = opening(budget.instruction, question.text)
        reply = await ask(replace(answer_call(question, history), reasoning=level))
    else:
        history = opening(budget.instruction, question.text)
        reasoning = await ask(Call("reason", history, cap, reasoning=level, budget=cap))
        if not can_follow(reasoning):
            return
        history = [*history, reasoning.as_message(), user(prompts.FINAL_ANSWER)]  # A capped chain is asked too.
        reply = await ask(answer_call(question, history))
    if can_follow(reply):
        await ask(confidence_call([*history, reply.as_message()], constrained=constrained, wording=wording))
