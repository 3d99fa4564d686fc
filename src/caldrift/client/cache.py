"""Successful responses, kept across runs so that the same draw is never paid for twice."""

import hashlib
import json
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import MODE_RAW

from caldrift.client.chat import Json
from caldrift.client.encoding import compact

_BROKEN = (OSError, sqlite3.Error, diskcache.Timeout)


class _TextOnlyDisk(diskcache.Disk):  # type: ignore[misc]
    """diskcache unpickles what it reads (CVE-2025-69872). Here anything but plain text is a miss."""

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> str | None:
        return value if mode == MODE_RAW and isinstance(value, str) else None


def cache_key(url: str, body: Json, draw: str) -> str:
    return hashlib.sha256(json.dumps([url, body, draw], sort_keys=True).encode()).hexdigest()


class Cache:
    """The raw files are the record, so a cache that fails is dropped, and `fault` says why."""

    def __init__(self, folder: Path | None) -> None:
        self.fault: str | None = None
        self._store = None
        self._waiting: dict[str, Json] = {}
        self._written = time.monotonic()
        try:
            if folder:
                self._store = diskcache.Cache(
                    folder,
                    timeout=5,
                    disk=_TextOnlyDisk,
                    eviction_policy="none",
                    disk_min_file_size=2**30,
                    cull_limit=0,
                    sqlite_mmap_size=0,
                    sqlite_cache_size=500,
                )
        except _BROKEN as fault:
            self.fault = str(fault)

    def get(self, key: str) -> Json | None:
        with suppress(*_BROKEN, ValueError):
            return json.loads(text) if self._store is not None and (text := self._store.get(key)) else None
        return None

    def put(self, key: str, response: Json) -> None:
        self.put_later(key, response)
        self._flush()

    def put_later(self, key: str, response: Json) -> None:
        """Written within a second's batch, because a transaction for each reply would slow the collection."""
        self._waiting[key] = response
        if time.monotonic() > self._written + 1:
            self._flush()

    def _flush(self) -> None:
        waiting, self._waiting, self._written = self._waiting, {}, time.monotonic()
        if self._store is None or not waiting:
            return
        try:
            with self._store.transact():
                for key, response in waiting.items():
                    self._store.set(key, compact(response).decode())
        except _BROKEN as fault:
            self.close()
            self.fault = str(fault)

    def close(self) -> None:
        self._flush()
        if self._store is not None:
            self._store.close()
            self._store = None
