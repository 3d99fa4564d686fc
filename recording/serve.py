"""Serves a SmolLM model as chat completions on loopback, through OpenVINO GenAI's continuous batching.

The shipped recordings were made against it. See docs/data-card.md for why, and for the commands.
"""

import argparse
import asyncio
import itertools
import json
import math
import queue
import re
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import openvino_genai as genai
from aiohttp import web

Json = dict[str, Any]
_PAUSE_FOR_NEXT_CALLS = 0.07  # Seconds.
_INTEGER = r"-?(0|[1-9][0-9]{0,14})"


def _pattern(schema: Json) -> str:
    """A flat JSON schema as a regular expression, so that no tokens are spent on white space."""
    if schema.get("enum") == [n / 100 for n in range(101)]:
        return r"(0|1|0\.[1-9]|0\.[0-9][1-9])"  # The grammar engine mishandles 101 spelled-out alternatives.
    if "enum" in schema:
        return "(" + "|".join(re.sub(r"([^\w \"-])", r"\\\1", json.dumps(value)) for value in schema["enum"]) + ")"
    if schema["type"] == "object":
        return r"\{" + ", ".join(f'"{key}": {_pattern(value)}' for key, value in schema["properties"].items()) + r"\}"
    return {"integer": _INTEGER, "number": _INTEGER + r"(\.[0-9]{1,8})?"}[schema["type"]]


class Engine:
    def __init__(self, folder: Path, cache_gb: int, threads: int) -> None:
        scheduler = genai.SchedulerConfig()
        scheduler.cache_size, scheduler.enable_prefix_caching = cache_gb, True
        width = json.loads((folder / "config.json").read_text())["hidden_size"]
        options = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": math.gcd(width, 128)}
        options |= {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        self.pipeline = genai.ContinuousBatchingPipeline(str(folder), scheduler, "CPU", options)
        self.tokenizer = self.pipeline.get_tokenizer()
        self.waiting: queue.Queue[tuple[Json, Future[Json]]] = queue.Queue()
        self.ids = itertools.count()

    def _stops(self, body: Json) -> set[int]:
        """The tokens that end a reply. A stop text must be a single token, as `</think>` is."""
        encoded = (self.tokenizer.encode(text, add_special_tokens=False) for text in body.get("stop", ()))
        return {self.tokenizer.get_eos_token_id(), *(tokens.input_ids.data.item() for tokens in encoded)}

    def _start(self, body: Json) -> tuple[Any, int]:
        messages = list(body["messages"])
        prefill = messages.pop()["content"] if messages[-1]["role"] == "assistant" else ""
        prompt = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True) + prefill
        config = genai.GenerationConfig(max_new_tokens=body["max_tokens"], logprobs=int(body.get("logprobs", False)))
        if temperature := body.get("temperature", 1.0):
            config.do_sample, config.temperature, config.rng_seed = True, temperature, body.get("seed", 0)
        config.stop_token_ids = self._stops(body)
        if "response_format" in body:
            regex = _pattern(body["response_format"]["json_schema"]["schema"])
            config.structured_output_config = genai.StructuredOutputConfig(regex=regex)
        tokens = self.tokenizer.encode(prompt, add_special_tokens=False).input_ids
        return self.pipeline.add_request(next(self.ids), tokens, config), tokens.shape[1]

    def _response(self, body: Json, handle: Any, prompt_tokens: int) -> Json:
        output = handle.read_all()[0]
        ids = output.generated_ids
        stopped = ids[-1] in self._stops(body)
        choice: Json = {
            "message": {"role": "assistant", "content": self.tokenizer.decode(ids[:-1] if stopped else ids)},
            "finish_reason": "stop" if stopped else "length",
        }
        if body.get("logprobs"):
            pieces = zip(self.tokenizer.decode([[token] for token in ids]), output.generated_log_probs, strict=True)
            choice["logprobs"] = {"content": [{"token": text, "logprob": round(value, 4)} for text, value in pieces]}
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(ids)}
        return {"model": body["model"], "choices": [choice], "usage": usage}

    def run(self) -> None:
        running = []
        while True:
            while not running or not self.waiting.empty():
                body, future = self.waiting.get()
                try:
                    running.append((body, future, *self._start(body)))
                except (KeyError, RuntimeError, ValueError) as fault:
                    future.set_exception(web.HTTPBadRequest(text=repr(fault)))
            self.pipeline.step()
            ended = [job for job in running if job[2].get_status() != genai.GenerationStatus.RUNNING]
            for job in ended:
                running.remove(job)
                body, future, handle, prompt_tokens = job
                if handle.get_status() == genai.GenerationStatus.FINISHED:
                    future.set_result(self._response(body, handle, prompt_tokens))
                else:
                    future.set_exception(web.HTTPServiceUnavailable(text="out of cache"))
            if ended:  # A step holds the GIL, and may evict the prefix that a trial's next call is about to share.
                time.sleep(_PAUSE_FOR_NEXT_CALLS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an int8 OpenVINO export, in a folder named after the model")
    parser.add_argument("--revision", required=True, help="the Hugging Face commit that was exported")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--cache-gb", type=int, default=8)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--share-port", action="store_true", help="for one single-threaded server on each core")
    args = parser.parse_args()
    engine = Engine(args.folder, args.cache_gb, args.threads)
    threading.Thread(target=engine.run, daemon=True).start()
    card = {"id": args.folder.name, "revision": args.revision, "quantization": "int8"}
    card["owned_by"] = f"openvino-genai {genai.__version__}"

    async def models(_: web.Request) -> web.Response:
        return web.json_response({"data": [card]})

    async def complete(request: web.Request) -> web.Response:
        body, future = await request.json(), Future()
        if body["model"] != card["id"]:
            raise web.HTTPNotFound(text=f"this server has only {card['id']}")
        engine.waiting.put((body, future))
        return web.json_response(await asyncio.shield(asyncio.wrap_future(future)))

    app = web.Application()
    app.add_routes([web.get("/v1/models", models), web.post("/v1/chat/completions", complete)])
    web.run_app(app, host="127.0.0.1", port=args.port, reuse_port=args.share_port)


if __name__ == "__main__":
    main()
