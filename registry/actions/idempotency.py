"""Idempotency keys, which prevent a retried request from creating duplicates."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from registry import ledger
from registry.core.studies.lifecycle import ConflictError
from registry.models import CompletedRequest, User


@dataclass(frozen=True)
class IdempotencyKey:
    """A client's idempotency key, and the content of the request that it identifies."""

    key: str
    content: Any


@ledger.write_transaction()
def run_idempotently(*, actor: User, idempotency_key: IdempotencyKey | None, action: Callable[[], str]) -> str:
    """Call `action` and store its result, or return the stored result if user `actor` has used `idempotency_key`.

    If `action` raises, the key remains unused. Raise ConflictError if the key was used with different content.
    """
    if idempotency_key is None:
        return action()
    key, content = _hash_json(idempotency_key.key), _hash_json(idempotency_key.content)
    completed_request = CompletedRequest.objects.filter(user=actor, key=key).first()
    if completed_request is None:
        completed_request = CompletedRequest.objects.create(user=actor, key=key, content=content, result=action())
    if completed_request.content != content:
        raise ConflictError("The idempotency key was already used for a different request. Use a new key.")
    return completed_request.result


def find_result(*, actor: User, key: str) -> str | None:
    """Return the result that is stored for `actor` under the idempotency `key`, or None."""
    return CompletedRequest.objects.filter(user=actor, key=_hash_json(key)).values_list("result", flat=True).first()


@ledger.write_transaction()
def store_result(*, actor: User, key: str, result: str) -> None:
    """Store `result` for `actor` under the idempotency `key`, replacing any earlier result."""
    CompletedRequest.objects.update_or_create(user=actor, key=_hash_json(key), defaults={"result": result})


def _hash_json(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
