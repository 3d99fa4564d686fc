"""A scripted chat server on loopback, in all three wire formats. Its replies are made up, for tests and benchmarks."""

import asyncio
import json
import random
import socket
import sys
import threading
from dataclasses import dataclass

from aiohttp import web

FAULTS = ("429", "500", "inside 200", "timeout", "dropped", "broken json")
CHECKS = 3  # The calls of the first check, for a model that does not think.


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict


def messages_of(body):
    turns = body.get("messages") or body["contents"]
    parts = [(turn["role"].replace("model", "assistant"), turn.get("content") or turn.get("parts")) for turn in turns]
    return [(role, text if isinstance(text, str) else "".join(p.get("text", "") for p in text)) for role, text in parts]


def schema_of(body):
    return (
        body.get("response_format", {}).get("json_schema", {}).get("schema")
        or body.get("output_config", {}).get("format", {}).get("schema")
        or body.get("generationConfig", {}).get("responseJsonSchema")
    )


def cap_of(body):
    config = body.get("generationConfig", body)
    return next(config[f] for f in ("max_tokens", "max_completion_tokens", "maxOutputTokens") if f in config)


def is_check(body):
    return any(phrase in str(body) for phrase in ("2 + 2", "Repeat this exactly"))


def completion(text, usage=None, cut=False, **message):
    choice = {"message": {"content": text, **message}, "finish_reason": "length" if cut else "stop"}
    return web.json_response({"choices": [choice], "usage": usage})


@dataclass
class Thinker:
    """A script for a model that thinks t0, t1, ... before each reply, and spends its cap on that."""

    shown: str = "inline"  # Or in a "field" of its own, or "hidden" and only counted.
    thoughts: int = 600
    on_checks: int = 30
    continues: bool = False
    efforts: dict | None = None  # The thinking at each effort that it takes. Without any, it ignores efforts.
    marks: tuple = ("<think>", "</think>")

    def __call__(self, body):
        (opens, closes), (role, last), cap = self.marks, messages_of(body)[-1], cap_of(body)
        total, effort = self.on_checks if is_check(body) else self.thoughts, body.get("reasoning_effort")
        if self.efforts and effort:
            if effort not in self.efforts:
                return web.json_response({"error": {"message": f"no effort {effort}"}}, status=400)
            total = self.efforts[effort]
        begun = last if self.continues and role == "assistant" else ""
        words = [] if closes in begun else [f" t{n}" for n in range(len(begun.split()[1:]), total)]
        schema = schema_of(body) or {"properties": {}}
        values = {
            name: _value(name, part, random.Random(body.get("seed"))) for name, part in schema["properties"].items()
        }
        reply = json.dumps(values) if values else "0.8" if "only a number" in str(body) else "Answer: 2"
        cut, thought = len(words) >= cap, "".join(words[:cap])
        stopped = cut or (bool(begun) and closes in body.get("stop", ()))
        usage = {"prompt_tokens": 10, "completion_tokens": min(cap, len(words) + 1)}
        text = "" if stopped else reply
        if self.shown == "hidden":
            return completion(text, usage | {"completion_tokens_details": {"reasoning_tokens": len(words[:cap])}}, cut)
        if self.shown == "field":
            return completion(text, usage, cut, reasoning_content=thought)
        start, end = f"{opens}\n" * (bool(words) and not begun), closes * (bool(words) and not stopped)
        return completion(start + thought + end + text, usage, cut)


def _value(name, schema, rng):
    if name == "confidence":
        return rng.choice([0.5, 0.7, 0.9, 1])
    return rng.choice(schema["enum"]) if "enum" in schema else rng.choice([2, 2, 2, 3])


class Server:
    """Its reasoning is the words w0, w1, ..., one token each, so a chain shows whether it was continued."""

    def __init__(self, latency=0.0, fault_rate=0.0, chain=20, continues=True, keep=True):
        self.latency, self.fault_rate, self.chain, self.continues, self.keep = (
            latency,
            fault_rate,
            chain,
            continues,
            keep,
        )
        self.script = None  # (body) -> a web.Response, a reply's text, or None for the usual reply
        self.seen, self.faults, self.active, self.most_active = [], [], 0, 0
        self._rng = random.Random(0)
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"

    def _text(self, body):
        config, messages = body.get("generationConfig", body), messages_of(body)
        rng = random.Random(config.get("seed", len(self.seen)))
        if schema := schema_of(body):
            return json.dumps({name: _value(name, s, rng) for name, s in schema["properties"].items()}), False
        if "Give only a number" in messages[-1][1]:
            return "0.8", False
        if "Give only the answer" in messages[-1][1]:
            return "Oslo.", False
        if "Answer: <your answer>" in json.dumps(body):
            return "It is plain.\nAnswer: 2 | Confidence: 60%", False
        cap = cap_of(body)
        start = len(messages[-1][1].split()) if messages[-1][0] == "assistant" and self.continues else 0
        return "".join(f" w{n}" for n in range(start, min(self.chain, start + cap))), start + cap <= self.chain

    @staticmethod
    def _wrap(path, text, cut):
        tokens = len(text.split())
        if path.endswith("/messages"):
            usage = {"input_tokens": 10, "output_tokens": tokens}
            return {
                "content": [{"type": "text", "text": text}],
                "stop_reason": "max_tokens" if cut else "end_turn",
                "usage": usage,
            }
        if path.endswith(":generateContent"):
            candidate = {"content": {"parts": [{"text": text}]}, "finishReason": "MAX_TOKENS" if cut else "STOP"}
            return {
                "candidates": [candidate],
                "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": tokens},
            }
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "length" if cut else "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": tokens}}

    async def _fail(self, request):
        self.faults.append(fault := self._rng.choice(FAULTS))
        if fault == "timeout":
            await asyncio.sleep(1.2)
        if fault == "dropped":
            request.transport.abort()
        return {
            "429": web.json_response({"error": {"message": "slow down"}}, status=429, headers={"Retry-After": "0.05"}),
            "inside 200": web.json_response({"error": {"code": 502, "message": "upstream"}}),
            "broken json": web.Response(text='{"choices": [{"mess'),
        }.get(fault, web.Response(status=500, text="oops"))

    async def _handle(self, request):
        body = await request.json()
        if self.keep:
            self.seen.append(Seen(request.path, dict(request.headers), body))
        if self._rng.random() < self.fault_rate:
            return await self._fail(request)
        self.active += 1
        self.most_active = max(self.most_active, self.active)
        await asyncio.sleep(self.latency)
        self.active -= 1
        scripted = self.script(body) if self.script else None
        if isinstance(scripted, web.Response):
            return scripted
        return web.json_response(
            self._wrap(request.path, *(self._text(body) if scripted is None else (scripted, False)))
        )

    def _app(self):
        app = web.Application()
        app.router.add_post("/{path:.*}", self._handle)
        return app

    def __enter__(self):
        self._loop, self._runner = asyncio.new_event_loop(), web.AppRunner(self._app(), shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.SockSite(self._runner, self._socket).start())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


if __name__ == "__main__":
    with Server(latency=float(sys.argv[1]), keep=False) as running:
        print(running.url, flush=True)
        sys.stdin.read()  # Ends with the process that started it.
