"""Learning from a server which of our own defaults it rejects. Lists of model names go stale."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace

from caldrift.client.chat import Reply, Request
from caldrift.client.endpoint import Endpoint
from caldrift.errors import CallFailed

OPTIONAL = ("logprobs", "temperature", "seed", "system", "schema")


async def send_learning(
    send: Callable[[Endpoint, Request], Awaitable[Reply]], endpoint: Endpoint, request: Request, asked: Collection[str]
) -> Reply:
    """Sends a request. Settings that the server rejects join `endpoint.rejected`, unless the user `asked` for them.

    Servers word their errors differently, so it tries without all of them, and then puts each back in turn.
    """

    async def without(names: Collection[str]) -> Reply | CallFailed:
        try:
            return await send(replace(endpoint, rejected=endpoint.rejected | dict.fromkeys(names, "")), request)
        except CallFailed as fault:
            if fault.is_rejection:
                return fault
            raise

    if isinstance(first := await without(()), Reply):
        return first
    body = endpoint.encode(request)[0]
    suspects = [
        name
        for name in OPTIONAL
        if name not in asked and replace(endpoint, rejected=endpoint.rejected | {name: ""}).encode(request)[0] != body
    ]
    if not suspects:
        raise first
    if isinstance(reply := await without(suspects), CallFailed):
        raise reply
    reasons = {}
    for name in suspects.copy():
        others = [other for other in suspects if other != name]
        if isinstance(tried := await without(others) if others else first, Reply):
            suspects, reply = others, tried
        else:
            moved = ", so it opens the user's turn" if name == "system" else ""
            reasons[name] = f"the server rejected it{moved}; {tried}"
    endpoint.rejected |= reasons
    return reply
