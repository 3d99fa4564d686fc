"""Posting one body, with retries and an optional pace."""

import asyncio
import json
import os
import random
import re
import socket
import ssl
import time
import urllib.request
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import httpcore
import httpx

from caldrift.client.chat import Json, Reply
from caldrift.client.encoding import compact
from caldrift.client.endpoint import LOOPBACK, Endpoint
from caldrift.client.faults import Transient, classify
from caldrift.errors import CaldriftError, CallFailed

NETWORK_FAULTS = (
    httpcore.NetworkError,
    httpcore.TimeoutException,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpx.RequestError,
    ssl.SSLError,
)
FIRST_BACKOFF = 0.25  # Seconds.
_UNREACHED = (httpcore.ConnectError, httpcore.ConnectTimeout)
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "caldrift"}
_TRUSTS_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # For plain http, since certificates are slow to load.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
_RETRIES_IF_PERHAPS_REAL = 2  # Of an empty reply that may be the model's own.
_FEW_TOKENS = 8  # An empty reply that spent more is no cold start, and must be counted as paid for.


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


def _proxy(url: httpx.URL) -> httpx.Proxy | None:
    proxies = urllib.request.getproxies()
    never = "*" in proxies.get("no", "").replace(" ", "").split(",")  # urllib sees a star only if it stands alone.
    if never or url.host in (*LOOPBACK, "0.0.0.0") or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    if not (address := proxies.get(url.scheme) or proxies.get("all")):
        return None
    try:
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    except (ValueError, httpx.InvalidURL):  # Not echoed: it may hold a password.
        raise CaldriftError("the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http or socks5 URL") from None
    if proxy.url.scheme.startswith("socks") and not find_spec("socksio"):
        raise CaldriftError("a SOCKS proxy needs `pip install socksio`; or unset ALL_PROXY and HTTPS_PROXY")
    return proxy


def route_to(address: str) -> dict[str, Any]:
    """The options of an httpx transport that obeys the environment's proxies and certificates."""
    url = httpx.URL(address)
    context = _ssl_context(os.environ.get("SSL_CERT_FILE")) if url.scheme == "https" else _TRUSTS_NOBODY
    return {"verify": context, "proxy": _proxy(url)}


async def back_off(attempt: int, fault: Transient) -> None:
    backoff = min(30, FIRST_BACKOFF * 2**attempt) * random.uniform(0.5, 1)
    await asyncio.sleep(backoff if fault.wait is None else max(fault.wait, backoff / 4))


def network_fault(fault: Exception, endpoint: Endpoint) -> Transient:
    return Transient(without_key(f"{type(fault).__name__} {fault}".strip(), endpoint.key))


def read_response(
    endpoint: Endpoint, status: int, content: bytes, headers: Sequence[tuple[bytes, bytes]] = ()
) -> tuple[Json, Reply]:
    """The body without the key, and the reply in it. Anything that is no result is raised as the fault that it is."""
    text, wire = without_secret(content.decode(errors="replace"), endpoint.key), endpoint.wire
    try:
        answer = json.loads(text)
    except ValueError:
        answer = None
    if ((error := wire.error_in(answer)) or not httpx.codes.is_success(status)) and not wire.stop_in(error):
        fault = classify(httpx.Response(status, headers=headers), error, text)
        fault.args = (without_key(str(fault), endpoint.key),)  # An error may quote even a key that looks like a word.
        raise fault
    try:
        return answer, wire.decode(answer)
    except (LookupError, TypeError, AttributeError):
        raise Transient(f"the response is not a {endpoint.provider.wire} reply: {text[:80]!r}") from None


def refuse_blank(endpoint: Endpoint, body: Json, reply: Reply, last_try: bool) -> None:
    """A cold start gives an empty reply. A model may really have nothing to add, if it spent a token or continued."""
    if reply.blank and (reply.output_tokens or 0) <= _FEW_TOKENS:
        continued = any(message.get("role") in ("assistant", "model") for message in endpoint.wire.messages(body)[-1:])
        if not (last_try and (reply.output_tokens or continued)):
            raise Transient("the reply was empty")


class _Route:
    """httpx's core. Even httpx's bare transport costs a tenth more processor time for each call."""

    def __init__(self, endpoint: Endpoint, address: str) -> None:
        url, options = httpx.URL(address), route_to(address)
        proxy = options["proxy"] and httpcore.Proxy(str(options["proxy"].url), options["proxy"].raw_auth)
        self.pool = httpcore.AsyncConnectionPool(
            options["verify"], proxy, keepalive_expiry=5, socket_options=_KEEP_ALIVE
        )
        self.url = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        headers = {"Host": url.netloc.decode(), **_HEADERS, **endpoint.wire.headers(endpoint.key)}
        self.headers = [(name.encode(), value.encode()) for name, value in headers.items()]


class Connection:
    """One per worker: httpx's shared pool slows down with dozens of connections."""

    def __init__(self, timeout: float = 600, retries: int = 10, pace: Pace | None = None) -> None:
        self._timeout, self._retries, self._pace = timeout, retries, pace or Pace()
        self._routes: dict[tuple[str, str | None], _Route] = {}

    async def __aenter__(self) -> "Connection":
        return self

    async def __aexit__(self, *_: object) -> None:
        for route in self._routes.values():
            await route.pool.aclose()

    async def send(self, endpoint: Endpoint, url: str, body: Json | None, seconds: float) -> httpcore.Response:
        """A POST, or without a body a GET. `seconds` bounds the whole exchange, however slowly the bytes come."""
        if not (route := self._routes.get((url, endpoint.key))):
            route = self._routes[url, endpoint.key] = _Route(endpoint, url)
        method, content = (b"GET", None) if body is None else (b"POST", compact(body))
        limits = {"timeout": {"connect": min(seconds, 15)}}
        async with asyncio.timeout(seconds):
            return await route.pool.request(
                method, route.url, headers=route.headers, content=content, extensions=limits
            )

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
                answer, reply = await self._post_once(endpoint, body)
                refuse_blank(endpoint, body, reply, attempt >= min(self._retries, _RETRIES_IF_PERHAPS_REAL))
                return answer, reply
            except Transient as fault:
                if not patient and attempt and isinstance(fault.__cause__, _UNREACHED):
                    raise CaldriftError(f"nothing answers at {urlsplit(endpoint.url).netloc} ({fault})") from None
                if attempt >= self._retries:
                    raise CallFailed(f"{fault}, after {attempt + 1} attempts", fault.status) from None
                await back_off(attempt, fault)
                attempt += 1

    async def _post_once(self, endpoint: Endpoint, body: Json) -> tuple[Json, Reply]:
        try:
            response = await self.send(endpoint, endpoint.url, body, self._timeout)
        except TimeoutError:
            raise Transient(f"no whole response within timeout={self._timeout:g} seconds") from None
        except NETWORK_FAULTS as fault:
            raise network_fault(fault, endpoint) from fault
        return read_response(endpoint, response.status, response.content, response.headers)


@lru_cache
def _spellings(key: str) -> re.Pattern[str]:
    """The key with any of its characters escaped as in JSON, also nested, or as in a URL or HTML."""

    def spelt(character: str) -> str:
        code, backslashes = ord(character), "" if character.isalnum() else r"\\{0,7}"
        return rf"(?:{backslashes}{re.escape(character)}|(?i:\\{{1,4}}u{code:04x}|%{code:x}|&#x{code:x};|&#{code};))"

    return re.compile("".join(map(spelt, key)))


def without_key(text: str, key: str | None) -> str:
    return _spellings(key).sub("[key]", text) if key else text


def without_secret(text: str, key: str | None) -> str:
    """A placeholder such as "anything" or "not-needed" is no secret, and taking it out would alter replies."""
    ordinary = not key or len(key) < 8 or re.fullmatch(r"[A-Z]?[a-z]{1,13}(-[a-z]{1,13})?|[A-Z]{1,13}|\d{1,10}", key)
    return text if ordinary else without_key(text, key)
