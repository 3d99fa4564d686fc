"""Answers one call: from the raw file, else from the cache, else from the model. A new reply is on disk at once."""

import time
from dataclasses import dataclass

from caldrift.client.cache import Cache, cache_key
from caldrift.client.chat import Json, Reply
from caldrift.client.endpoint import Endpoint, answers_as, cap_of
from caldrift.client.transport import Connection
from caldrift.collect.plan import Unit
from caldrift.collect.settings import Settings
from caldrift.collect.spending import Spending
from caldrift.collect.store import CallLog, Finished
from caldrift.errors import CallFailed
from caldrift.studies.protocols.judge import JUDGE_STEP
from caldrift.studies.protocols.probes import Call


@dataclass
class Caller:
    settings: Settings
    endpoint: Endpoint
    judge: Endpoint | None
    finished: Finished
    log: CallLog
    cache: Cache
    spending: Spending
    revision: str = ""  # In the cache key: a server can be given other weights under the same name.
    answers_as: str | None = None  # A cached reply in which the model calls itself otherwise is not used.

    async def ask(self, connection: Connection, unit: Unit, call: Call) -> Reply:
        unit = unit.of(call)
        draw = call.draw(unit.trial)
        if reply := self.finished.get(draw):
            return reply
        endpoint, temperature = self.endpoint, self.settings.temperature
        if call.step == JUDGE_STEP and self.judge:
            endpoint, temperature = self.judge, None if temperature is None else 0
        body, not_sent = endpoint.encode(call.request(unit.trial, temperature))
        record: Json = {
            "model": self.settings.model,
            "question_id": unit.question.id,
            "condition": unit.condition,
            **({"shared_with": list(call.conditions[1:])} if call.conditions[1:] else {}),
            "seed": unit.seed,
            "turn": call.turn,
            "step": call.step,
            "wire": endpoint.provider.wire,
            "request": body,
            **({"not_sent": list(not_sent)} if not_sent else {}),
            "started": round(time.time(), 3),
        }
        key = cache_key(endpoint.url + self.revision, body, draw)
        response = self.cache.get(key)
        if response and (endpoint is self.judge or self.answers_as in (None, answers_as(response))):
            self.spending.cached += 1
            self.log.append(record | {"cached": True, "response": response})
            return endpoint.wire.decode(response)
        room = cap_of(body) - call.max_tokens
        await self.spending.wait_for_room(call, room)
        with self.spending.reserved(call, room):
            record["started"] = round(time.time(), 3)
            try:
                response, reply = await connection.exchange(endpoint, body)
            except CallFailed as fault:
                self.log.append(record | {"error": str(fault)})
                raise
        try:
            self.log.append(record | {"seconds": round(time.time() - record["started"], 3), "response": response})
        finally:
            self.cache.put_later(key, response)  # Even if the raw file's disk is full.
        self.spending.add_reply(record, reply)
        return reply
