"""Health checks of the services and keys that this process depends on."""

from collections.abc import Callable
from functools import partial

from celery import current_app
from django.core.cache import caches

from registry.cache import SharedCache
from registry.keys.validation import find_key_error
from registry.ledger import rollback_detection
from registry.models import Job

ESSENTIAL_CHECKS = ("database", "keys")
"""Checks that readiness requires. If only others fail, public pages are still served and jobs stay queued."""


def run_health_checks(*, worker: bool = False) -> dict[str, str]:
    """Return each check's error message by name, or "" if it passes.

    If `worker` is true, the worker-only keys are checked too. Messages must be shown only to the operator.
    """
    checks: dict[str, Callable[[], str | None]] = {
        "database": _check_database,
        "keys": partial(find_key_error, worker=worker),
        "broker": _check_broker,
        "vault": _check_vault,
        "ledger": rollback_detection.require_no_rollback,
    }
    return {name: _run_check(check) for name, check in checks.items()}


def _run_check(check: Callable[[], str | None]) -> str:
    try:
        return check() or ""
    except Exception as error:  # noqa: BLE001  Each client library has its own exception types.
        return f"{type(error).__name__}: {error}"


def _check_database() -> None:
    Job.objects.exists()


def _check_broker() -> None:
    with current_app.connection_for_write() as broker:
        broker.ensure_connection(max_retries=0)
    # A Redis that is full or read-only still accepts connections.
    if isinstance(cache := caches["default"], SharedCache):
        cache.probe_redis()


def _check_vault() -> str | None:
    return (
        None
        if rollback_detection.load_persisted_heads()
        else "The storage has no checkpoint, so `prepare` did not initialise it."
    )
