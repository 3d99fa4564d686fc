"""Posting one body, with retries and an optional pace."""

import asyncio
import json
import random
import ssl
import time
from functools import cache
from urllib.parse import urlsplit

import httpx

from caldrift.client.chat import Json
from caldrift.client.endpoint import LOOPBACK, Endpoint
from caldrift.client.faults import Transient, classify, error_in
from caldrift.errors import CaldriftError, CallFailed


class Pace:
    """Spaces requests evenly, so that no minute holds more than the limit."""

    def __init__(self, per_minute: float | None = None) -> None:
        self._gap = 60 / per_minute if per_minute else 0.0
        self._next = 0.0

    async def wait(self) -> None:
        if self._gap:
            now = time.monotonic()
            self._next = max(self._next, now) + self._gap
            await asyncio.sleep(self._next - self._gap - now)


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Connection:
    """One per worker: httpx's shared pool slows down with dozens of connections."""

    def __init__(self, timeout: float = 600, retries: int = 10, pace: Pace | None = None) -> None:
        local = {f"all://{'[::1]' if host == '::1' else host}": None for host in LOOPBACK}  # Never through a proxy.
        limit = httpx.Timeout(timeout, connect=min(timeout, 15))
        self.http = httpx.AsyncClient(verify=_ssl_context(), timeout=limit, mounts=local)
        self._retries, self._pace = retries, pace or Pace()

    async def __aenter__(self) -> "Connection":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.http.aclose()

    async def post(self, endpoint: Endpoint, body: Json, patient: bool = True) -> Json:
        """The response's body, once it is one that the wire format can read.

        A first call is not `patient`: it does not wait for a server that refuses the connection.
        """
        attempt = 0
        while True:
            await self._pace.wait()
            try:
                return await self._post_once(endpoint, body)
            except Transient as fault:
                if not patient and attempt and isinstance(fault.__cause__, httpx.ConnectError | httpx.ConnectTimeout):
                    raise CaldriftError(f"nothing answers at {urlsplit(endpoint.url).netloc} ({fault})") from None
                if attempt >= self._retries:
                    raise CallFailed(f"{fault}, after {attempt + 1} attempts", fault.status) from None
                backoff = min(30, 0.25 * 2**attempt) * random.uniform(0.5, 1)
                await asyncio.sleep(backoff if fault.wait is None else max(fault.wait, backoff / 4))
                attempt += 1

    async def _post_once(self, endpoint: Endpoint, body: Json) -> Json:
        headers = {"content-type": "application/json", **endpoint.wire.headers(endpoint.key)}
        try:
            response = await self.http.post(endpoint.url, content=json.dumps(body), headers=headers)
        except httpx.RequestError as fault:
            raise Transient(_without_key(f"{type(fault).__name__} {fault}".strip(), endpoint.key)) from fault
        # A placeholder key such as "none" or "EMPTY" is no secret, and removing it would alter replies.
        is_placeholder = response.is_success and len(endpoint.key or "") < 8
        text = response.text if is_placeholder else _without_key(response.text, endpoint.key)
        try:
            answer = json.loads(text)
        except ValueError:
            answer = None
        if (error := error_in(answer)) or not response.is_success:
            raise classify(response, error, text)
        try:
            endpoint.wire.decode(answer)
        except (LookupError, TypeError, AttributeError):
            raise Transient(f"the response is not a {endpoint.provider.wire} reply: {text[:80]!r}") from None
        return answer


def _without_key(text: str, key: str | None) -> str:
    return text.replace(key, "[key]") if key else text
