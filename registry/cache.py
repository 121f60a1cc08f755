"""The production cache, which stores failed sign-in counts, used one-time codes and the last signed checkpoint."""

import json
import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from django.core.cache.backends.base import DEFAULT_TIMEOUT
from django.core.cache.backends.locmem import LocMemCache
from django.core.cache.backends.redis import RedisCache
from redis import RedisError

logger = logging.getLogger(__name__)

PROBE_INTERVAL_SECONDS = 10
"""At least the timeout of allauth's cache locks, so that a lock which could not be deleted from Redis has expired."""
MAX_LOCAL_ENTRIES = 20_000
CONNECTION_OPTIONS: dict[str, Any] = {"socket_connect_timeout": 1, "socket_timeout": 1}


@dataclass
class _CircuitBreaker:
    is_open: bool = False
    next_probe_at: float = 0


_breakers: dict[str, _CircuitBreaker] = {}
"""Keyed by Redis URL. Django creates a cache object for each thread, and all threads must use the same store."""


class SharedCache(RedisCache):
    """A Redis cache with an in-process mirror, to which it fails over while Redis cannot store a value.

    A Redis that is full, read-only or unable to save still answers reads. Falling back one command at a time would
    write to memory and read from Redis, so any error switches all commands until a write probe succeeds.
    """

    def __init__(self, server: str, params: dict[str, Any]) -> None:
        # Django's own serializer is pickle, with which whoever can write to Redis could run code here.
        super().__init__(server, params | {"OPTIONS": {"serializer": json, **CONNECTION_OPTIONS}})
        self.url = server
        self._local = LocMemCache(server, params | {"OPTIONS": {"MAX_ENTRIES": MAX_LOCAL_ENTRIES}})
        self._breaker = _breakers.setdefault(server, _CircuitBreaker())

    def add(self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        with suppress(RedisError), self.use_circuit_breaker():
            if was_added := super().add(key, value, timeout, version):
                self._local.set(key, value, timeout, version)
            return was_added
        return self._local.add(key, value, timeout, version)

    def get(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        with suppress(RedisError), self.use_circuit_breaker():
            return super().get(key, default, version)
        return self._local.get(key, default, version)

    def set(self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> None:
        self._local.set(key, value, timeout, version)
        with suppress(RedisError), self.use_circuit_breaker():
            super().set(key, value, timeout, version)

    def delete(self, key: Any, version: int | None = None) -> bool:
        was_deleted = self._local.delete(key, version)
        with suppress(RedisError), self.use_circuit_breaker():
            return super().delete(key, version)
        return was_deleted

    def probe_redis(self) -> None:
        """Raise RedisError unless Redis stores a value and still has it afterwards."""
        key = f"probe:{secrets.token_hex(8)}"
        super().set(key, True, PROBE_INTERVAL_SECONDS)
        if not super().delete(key):
            raise RedisError("Redis evicted a key as soon as it was written. Raise its maxmemory.")

    @contextmanager
    def use_circuit_breaker(self) -> Iterator[None]:
        """Run a block of Redis commands, or raise RedisError if the circuit breaker is open.

        A RedisError in the block opens the breaker, and is raised again.
        """
        circuit_breaker, now = self._breaker, time.monotonic()
        is_probe_due = now >= circuit_breaker.next_probe_at
        if circuit_breaker.is_open and not is_probe_due:
            raise RedisError("The Redis circuit breaker is open.")
        try:
            if is_probe_due:
                circuit_breaker.next_probe_at = now + PROBE_INTERVAL_SECONDS
                self.probe_redis()
                circuit_breaker.is_open = False
            yield
        except RedisError as error:
            if not circuit_breaker.is_open:
                logger.error("Redis is unusable, so rate limits are counted in this process: %s", error)
            circuit_breaker.is_open, circuit_breaker.next_probe_at = True, time.monotonic() + PROBE_INTERVAL_SECONDS
            raise
