"""A cache of the last signed checkpoint, used to detect a database rollback while the service is running."""

from datetime import datetime

from django.core.cache import cache

from registry import keys
from registry.core.ledger import checkpoints
from registry.models import Checkpoint, Event, LedgerEntry

_CACHE_KEY = "ledger:last-signed"


def cache_checkpoint(note: str, signed_at: datetime) -> None:
    cache.set(_CACHE_KEY, [note, signed_at.isoformat()], timeout=None)


def cache_checkpoint_if_absent(note: str, signed_at: datetime) -> None:
    cache.add(_CACHE_KEY, [note, signed_at.isoformat()], timeout=None)


def find_lost_checkpoint() -> str | None:
    """Return the cached checkpoint's note if it is absent from the database and no rollback was accepted since, else
    None.
    """
    note, signed_at = cache.get(_CACHE_KEY, ["", ""])
    try:
        size = checkpoints.Checkpoint.from_signed_note(note, keys.load_public_keys()).size
    except checkpoints.NoteError:  # No note is cached, or another registry signed it.
        return None
    if not size or Checkpoint.objects.filter(size=size, note=note).exists():
        return None
    accepted_rollbacks = LedgerEntry.objects.filter(event=Event.ROLLBACK_ACCEPTED, time__gt=signed_at)
    return None if accepted_rollbacks.exists() else note
