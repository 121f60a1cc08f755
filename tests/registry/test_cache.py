import socket

from django.test import Client


def test_rate_limits_apply_while_redis_is_unavailable(db, settings):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        location = f"redis://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        settings.CACHES = {"default": {"BACKEND": "registry.cache.SharedCache", "LOCATION": location}}
        settings.RATE_LIMITS = settings.RATE_LIMITS | {"requests": 2}
        statuses = [Client().get("/api/v1/studies/").status_code for _ in range(3)]
    assert statuses == [200, 200, 429]
