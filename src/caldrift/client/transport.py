"""Posting one body, with retries and an optional pace."""

import asyncio
import json
import os
import random
import re
import ssl
import time
import urllib.request
from functools import cache, lru_cache
from urllib.parse import urlsplit

import httpx

from caldrift.client.chat import Json, Reply
from caldrift.client.endpoint import LOOPBACK, Endpoint
from caldrift.client.faults import Transient, classify, error_in
from caldrift.client.wire.openai import ran_out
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
def _ssl_context(certificates: str | None) -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as fault:
        raise CaldriftError(f"cannot read the certificates in SSL_CERT_FILE={certificates}: {fault.strerror}") from None


def _transport(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    """httpx without its client, whose cookies, redirects and merging of settings we would pay for on every call."""
    direct = url.host in LOOPBACK or urllib.request.proxy_bypass(url.netloc.decode())
    proxies = {} if direct else urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    verify = url.scheme == "https" and _ssl_context(os.environ.get("SSL_CERT_FILE"))
    try:
        return httpx.AsyncHTTPTransport(verify, proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"))
    except ImportError:
        raise CaldriftError("a SOCKS proxy needs `pip install socksio`; or unset ALL_PROXY and HTTPS_PROXY") from None
    except (ValueError, httpx.InvalidURL):  # Not echoed: it may hold a password.
        raise CaldriftError("the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http or socks5 URL") from None


_parsed = lru_cache(httpx.URL)
_HEADERS = {"content-type": "application/json", "accept-encoding": "gzip", "user-agent": "caldrift"}


class Connection:
    """One per worker: httpx's shared pool slows down with dozens of connections."""

    def __init__(self, timeout: float = 600, retries: int = 10, pace: Pace | None = None) -> None:
        self._timeout, self._retries, self._pace = timeout, retries, pace or Pace()
        self._transports: dict[str, httpx.AsyncHTTPTransport] = {}

    async def __aenter__(self) -> "Connection":
        return self

    async def __aexit__(self, *_: object) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    async def send(self, endpoint: Endpoint, url: str, body: Json | None, seconds: float) -> httpx.Response:
        """A POST, or without a body a GET. `seconds` bounds the whole exchange, however slowly the bytes come."""
        if url not in self._transports:
            self._transports[url] = _transport(_parsed(url))
        request = httpx.Request(
            "GET" if body is None else "POST",
            _parsed(url),
            headers=_HEADERS | endpoint.wire.headers(endpoint.key),
            content=None if body is None else json.dumps(body),
            extensions={"timeout": {"connect": min(seconds, 15)}},
        )
        async with asyncio.timeout(seconds):
            response = await self._transports[url].handle_async_request(request)
            try:
                await response.aread()
            finally:
                await response.aclose()
        return response

    async def post(self, endpoint: Endpoint, body: Json, patient: bool = True) -> Json:
        return (await self.exchange(endpoint, body, patient))[0]

    async def exchange(self, endpoint: Endpoint, body: Json, patient: bool = True) -> tuple[Json, Reply]:
        """The response's body, once it is one that the wire format can read, and the reply in it.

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

    async def _post_once(self, endpoint: Endpoint, body: Json) -> tuple[Json, Reply]:
        try:
            response = await self.send(endpoint, endpoint.url, body, self._timeout)
        except TimeoutError:
            raise Transient(f"no whole response within timeout={self._timeout:g} seconds") from None
        except httpx.RequestError as fault:
            raise Transient(without_key(f"{type(fault).__name__} {fault}".strip(), endpoint.key)) from fault
        text = response.content.decode(errors="replace")
        # A placeholder key such as "none" or "EMPTY" is no secret, and removing it would alter replies.
        if not response.is_success or len(endpoint.key or "") >= 8:
            text = without_key(text, endpoint.key)
        try:
            answer = json.loads(text)
        except ValueError:
            answer = None
        if ((error := error_in(answer)) or not response.is_success) and not ran_out(error):
            raise classify(response, error, text)
        try:
            return answer, endpoint.wire.decode(answer)
        except (LookupError, TypeError, AttributeError):
            raise Transient(f"the response is not a {endpoint.provider.wire} reply: {text[:80]!r}") from None


@lru_cache
def _spellings(key: str) -> re.Pattern[str]:
    """The key with any of its characters escaped as in JSON, also nested, or as in a URL or HTML."""

    def spelt(character: str) -> str:
        code, backslashes = ord(character), "" if character.isalnum() else r"\\{0,7}"
        return rf"(?:{backslashes}{re.escape(character)}|(?i:\\{{1,4}}u{code:04x}|%{code:x}|&#x{code:x};|&#{code};))"

    return re.compile("".join(map(spelt, key)))


def without_key(text: str, key: str | None) -> str:
    return _spellings(key).sub("[key]", text) if key else text
