"""Per-minute rate limits for each client, counted in Redis and in this process's memory."""

import math
import threading
import time
from contextlib import suppress
from functools import cache

from allauth.account.adapter import get_adapter
from django.conf import settings
from django.core.cache import caches
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.http import HttpRequest
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import FixedWindowRateLimiter, RateLimiter
from redis import RedisError

from registry.cache import CONNECTION_OPTIONS, SharedCache

local_limiter = FixedWindowRateLimiter(MemoryStorage())
"""It counts every request, so that the limits hold without Redis, during a Redis outage and after an eviction."""
_local_limiter_lock = threading.Lock()
"""`MemoryStorage` can lose a count when two threads start the same window."""


class RateLimitError(Exception):
    def __init__(self, wait: int) -> None:
        super().__init__(f"Too many requests. Try again in {wait} seconds.")
        self.wait = wait


def consume_rate_limit(scope: str, request: HttpRequest) -> None:
    """Count `request` against the rate limit named `scope`.

    Raise RateLimitError if its client has exceeded `settings.RATE_LIMITS[scope]`.
    """
    client_id = str(request.user.pk or _get_client_ip(request))
    if isinstance(shared_cache := caches["default"], SharedCache):
        with suppress(RedisError), shared_cache.use_circuit_breaker():
            _count_request(_get_redis_limiter(shared_cache.url), scope, client_id)
    with _local_limiter_lock:
        _count_request(local_limiter, scope, client_id)


def _count_request(limiter: RateLimiter, scope: str, client_id: str) -> None:
    rate_limit = RateLimitItemPerMinute(settings.RATE_LIMITS[scope])
    if not limiter.hit(rate_limit, scope, client_id):
        remaining_seconds = limiter.get_window_stats(rate_limit, scope, client_id).reset_time - time.time()
        # Redis rounds a key's time to live to the nearest second, so the window can last 0.5 s longer.
        raise RateLimitError(min(math.ceil(remaining_seconds + 0.5), rate_limit.get_expiry()))


@cache
def _get_redis_limiter(url: str) -> RateLimiter:
    return FixedWindowRateLimiter(RedisStorage(url, **CONNECTION_OPTIONS))


def _get_client_ip(request: HttpRequest) -> str:
    """Return the client IP address of `request`.

    Clients without one, as on a Unix socket, share the value "unknown".
    """
    try:
        return get_adapter().get_client_ip(request)
    except (PermissionDenied, ImproperlyConfigured):
        return "unknown"
