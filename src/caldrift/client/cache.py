"""Successful responses, kept across runs so that the same draw is never paid for twice."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable, Iterable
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


def _open(folder: Path) -> diskcache.Cache:
    return diskcache.Cache(
        folder,
        timeout=5,
        disk=_TextOnlyDisk,
        eviction_policy="none",
        disk_min_file_size=2**30,
        cull_limit=0,
        sqlite_mmap_size=0,
        sqlite_cache_size=500,
    )


def cache_key(url: str, body: Json, draw: str) -> str:
    """The tier changes a reply's price and speed, but not the reply."""
    body = {name: value for name, value in body.items() if name not in ("service_tier", "serviceTier")}
    return hashlib.sha256(json.dumps([url, body, draw], sort_keys=True).encode()).hexdigest()


class Cache:
    """The raw files are the record. So a damaged cache is rebuilt, and one that cannot be written is dropped."""

    def __init__(self, folder: Path | None, recorded: Callable[[], Iterable[tuple[str, Json]]] = tuple) -> None:
        """`recorded` gives the keys and responses from which to rebuild it."""
        self.fault: str | None = None  # Why it was dropped.
        self.damage: str | None = None  # Why it was rebuilt.
        self._folder, self._recorded = folder, recorded
        self._store: diskcache.Cache | None = None
        self._waiting: dict[str, Json] = {}
        self._written = time.monotonic()
        try:
            self._store = _open(folder) if folder else None
        except _BROKEN as fault:
            self._recover(fault)

    def _recover(self, fault: Exception) -> None:
        if self._store is not None:
            self._store.close()
        self._store = None
        # A locked, full or read-only database is an OperationalError. Its content is sound, and is left alone.
        if type(fault) is not sqlite3.DatabaseError or self.damage or not self._folder:
            self.fault = str(fault)
            return
        self.damage = str(fault)
        try:
            for file in self._folder.glob(f"{diskcache.core.DBNAME}*"):
                file.unlink()
            self._store = _open(self._folder)
        except _BROKEN as again:
            self.fault = str(again)
        else:
            self._write(self._recorded())

    def get(self, key: str) -> Json | None:
        try:
            return json.loads(text) if self._store is not None and (text := self._store.get(key)) else None
        except ValueError:
            return None
        except _BROKEN as fault:
            self._recover(fault)
            return self.get(key)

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
        if waiting:
            self._write(waiting.items())

    def _write(self, responses: Iterable[tuple[str, Json]]) -> None:
        if self._store is None:
            return
        try:
            with self._store.transact():
                for key, response in responses:
                    self._store.set(key, compact(response).decode())
        except _BROKEN as fault:
            self._recover(fault)

    def close(self) -> None:
        self._flush()
        if self._store is not None:
            self._store.close()
            self._store = None
