"""Optimistic concurrency control for forms: a hidden token holds a digest of each value that the page displayed."""

from collections.abc import Mapping
from hashlib import sha256
from itertools import zip_longest

from registry.core.studies.lifecycle import ConflictError

STATE_FIELD = "page_state"

DisplayedState = Mapping[str, object]
"""Values by a noun phrase for error messages, such as "the locked plan". Each `repr` must be deterministic."""


class StalePageError(ConflictError):
    """A value that the page displayed has changed since the page was rendered."""


def build_state_token(state: DisplayedState) -> str:
    return ".".join(map(_hash_value, state.values()))


def require_unchanged_state(token: str, state: DisplayedState) -> None:
    """Raise StalePageError, naming the values that changed, unless `token` matches the current `state`."""
    digests = dict(zip_longest(state, token.split(".")))
    if changed_names := [name for name, value in state.items() if digests[name] != _hash_value(value)]:
        raise StalePageError(
            f"Nothing was saved, because {' and '.join(changed_names)} changed after you opened this page."
        )


def _hash_value(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]
