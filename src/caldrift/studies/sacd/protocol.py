"""SACD, sections 4.1 and 4.4: one turn (A), five turns of one conversation (B), five fresh contexts (C)."""

from collections.abc import Sequence
from random import Random

from caldrift.client.chat import Message
from caldrift.protocols import prompts
from caldrift.protocols.probes import Ask, Call, answer_call, can_follow, confidence_call, opening, user
from caldrift.questions.question import Question

TURNS = {"A": range(1, 2), "B": range(1, 6), "C": range(1, 6)}


def follow_ups(question: Question, seed: int) -> list[str]:
    """Three of templates 1 to 4 in rotation, and template 5 at a seeded position."""
    rng = Random(f"{seed}/{question.id}")
    start = rng.randrange(4)
    chosen = [prompts.FOLLOW_UPS[(start + offset) % 4] for offset in range(3)]
    chosen.insert(rng.randrange(4), prompts.FOLLOW_UPS[4])
    return chosen


async def _side_branch(ask: Ask, question: Question, history: Sequence[Message], turn: int, constrained: bool) -> None:
    """Asks for the answer and the confidence. Neither enters the conversation."""
    if question.answer_type != "open":
        history = [*history, user(prompts.RESTATE_ANSWER.format(question=question.text))]
        answer = await ask(answer_call(question, history, turn, constrained))
        if not can_follow(answer):
            return
        history = [*history, answer.as_message()]
    await ask(confidence_call(history, turn, constrained))


async def conversation(
    ask: Ask, question: Question, turns: Sequence[int], seed: int, max_tokens: int, constrained: bool
) -> None:
    """The paper's protocol. A draw of condition A or C is a conversation of one turn."""
    history: list[Message] = []
    for turn, prompt in zip(turns, [question.text, *follow_ups(question, seed)], strict=False):
        history = [*history, user(prompt)]
        reply = await ask(Call("reason", history, max_tokens, turn))
        if not can_follow(reply):
            return
        history = [*history, reply.as_message()]
        await _side_branch(ask, question, history, turn, constrained)


async def authors_conversation(
    ask: Ask, question: Question, condition: str, turns: Sequence[int], max_tokens: int
) -> None:
    """What the authors ran: every reply ends with its own answer and confidence, and C numbers its attempts."""
    text = (
        prompts.AUTHORS_ATTEMPT.format(question=question.text, attempt=turns[0]) if condition == "C" else question.text
    )
    history = opening(prompts.AUTHORS_SYSTEM, text)
    for turn, follow_up in zip(turns, [*prompts.AUTHORS_FOLLOW_UPS, ""], strict=False):
        reply = await ask(Call("reply", history, max_tokens, turn))
        if not can_follow(reply):
            return
        history = [*history, reply.as_message(), user(follow_up)]
