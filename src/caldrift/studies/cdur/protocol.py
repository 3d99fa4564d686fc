"""CDUR, sections 5.4 and 5.5: reason within a budget, answer, then state a confidence."""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field

from caldrift.client.chat import Reasoning
from caldrift.protocols import prompts
from caldrift.protocols.probes import ANSWER_TOKENS, Ask, Call, answer_call, can_follow, confidence_call, opening, user
from caldrift.questions.question import Question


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
    "effort": {level: Budget(max_tokens=16384, reasoning=level) for level in ("low", "medium", "high")},
}


async def trial(ask: Ask, question: Question, budget: Budget, constrained: bool) -> None:
    if not constrained or question.answer_type == "open":
        text = question.text if question.answer is None else f"{question.text}\n{prompts.ANSWER_LINE}"
        history = opening(budget.instruction, text)
        reply = await ask(Call("reply", history, budget.max_tokens + ANSWER_TOKENS, reasoning=budget.reasoning))
    elif budget.max_tokens == 0:
        history = opening(budget.instruction, question.text)
        reply = await ask(replace(answer_call(question, history), reasoning=budget.reasoning))
    else:
        history = opening(budget.instruction, question.text)
        reasoning = await ask(Call("reason", history, budget.max_tokens, reasoning=budget.reasoning))
        if not can_follow(reasoning):
            return
        history = [*history, reasoning.as_message(), user(prompts.FINAL_ANSWER)]  # A capped chain is asked too.
        reply = await ask(answer_call(question, history))
    if can_follow(reply):
        await ask(confidence_call([*history, reply.as_message()], constrained=constrained))
