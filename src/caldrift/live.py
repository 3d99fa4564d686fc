"""CABStop as a function: reason until stated confidence runs ahead of an estimate of accuracy."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal, ParamSpec, get_args

from caldrift.client.chat import Reasoning, Reply
from caldrift.errors import CaldriftError
from caldrift.protocols.probes import Ask, Call
from caldrift.questions.question import AnswerType, Question
from caldrift.studies.cabstop.protocol import (
    Chain,
    Checkpoint,
    Continuation,
    Estimator,
    checkpoints,
    choose_continuation,
    should_stop,
)

_Options = ParamSpec("_Options")


@dataclass(frozen=True)
class Stopped:
    answer: str | None
    confidence: float | None
    budget: int  # Reasoning tokens spent.
    reason: Literal["gap", "chain ended", "max budget"]
    trace: tuple[Checkpoint, ...]
    continuation: Continuation
    not_sent: dict[str, str]  # Settings that the provider cannot honour, with the reason.


async def cabstop_async(
    question: str | Question,
    model: str,
    *,
    delta: float = 0.10,
    interval: int = 128,
    max_tokens: int = 2048,
    k: int = 5,
    estimator: Estimator | None = None,
    answer_type: AnswerType = "text",
    choices: tuple[str, ...] = (),
    base_url: str | None = None,
    temperature: float | None = 0.7,
    seed: int = 1,
    reasoning: Reasoning = None,
    constrained: bool = True,
    continuation: str = "auto",
) -> Stopped:
    """Algorithm 1 of CDUR on a live model.

    Every `interval` tokens it asks for an answer and a confidence, and stops once the confidence exceeds the
    estimate by more than `delta`. The estimate is the share of `k` further answers that agree, or else
    `estimator(question, reasoning, answer)`, which may be async. If the last checkpoint is unreadable, the answer
    and confidence are those of the last readable one.
    """
    from caldrift.client import ollama  # Not at the top, so that `import caldrift` does not load httpx.
    from caldrift.client.endpoint import Endpoint
    from caldrift.client.transport import Connection

    for name, value in {"interval": interval, "max_tokens": max_tokens, "k": k}.items():
        if not isinstance(value, int) or value < 1:
            raise CaldriftError(f"{name} must be a whole number of at least 1, not {value!r}")
    if not delta >= 0:
        raise CaldriftError(f"delta must be at least 0, not {delta!r}")
    if answer_type not in get_args(AnswerType) or (answer_type == "choice" and not choices):
        raise CaldriftError(
            f"answer_type {answer_type!r} must be integer, number, fraction, text, or choice with choices"
        )
    if isinstance(question, str):
        question = Question(question, question, answer_type="choice" if choices else answer_type, choices=choices)
    if not question.text.strip():
        raise CaldriftError("the question is empty")

    endpoint, not_sent = Endpoint(model, base_url, reasoning), {}
    trial = f"{question.id}/chain/{seed}"  # As in the study, so that a recording replays this function.

    def asking(connection: Connection, temperature: float | None) -> Ask:
        async def ask(call: Call) -> Reply:
            body, left_out = endpoint.encode(call.request(trial, temperature))
            not_sent.update(left_out)
            return endpoint.wire.decode(await connection.post(endpoint, body, patient=False))

        return ask

    with ollama.serving(endpoint, context=max_tokens + 1024):
        async with Connection() as connection:
            greedy = asking(connection, None if temperature is None else 0)
            method = await choose_continuation(greedy, continuation, endpoint.provider.prefill)
            chain = Chain(interval, max_tokens, k, continuation=method, constrained=constrained)
            trace, gap = [], False
            async with aclosing(checkpoints(asking(connection, temperature), question, chain, estimator)) as points:
                async for point in points:
                    trace.append(point)
                    if gap := should_stop(point.confidence, point.estimate, delta):
                        break

    budget = trace[-1].tokens if trace else 0
    readable = [p for p in trace if p.confidence is not None] or [p for p in trace if p.answer is not None]
    answer, confidence = (readable[-1].answer, readable[-1].confidence) if readable else (None, None)
    reason: Any = "gap" if gap else "max budget" if budget >= max_tokens else "chain ended"
    return Stopped(answer, confidence, budget, reason, tuple(trace), method, not_sent)


def _blocking(function: Callable[_Options, Coroutine[Any, Any, Stopped]]) -> Callable[_Options, Stopped]:
    @wraps(function, assigned=("__module__", "__doc__"))
    def cabstop(*args: _Options.args, **options: _Options.kwargs) -> Stopped:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as thread:  # Jupyter's own loop is busy with this cell.
                return thread.submit(asyncio.run, function(*args, **options)).result()
        return asyncio.run(function(*args, **options))

    return cabstop


cabstop = _blocking(cabstop_async)
