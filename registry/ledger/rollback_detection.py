"""Detection of database rollbacks.

A restored database is internally consistent, so the latest checkpoint is also persisted outside it, next to the vault.
The size and root hash are encoded in the file name, which is created atomically.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.core.files.base import ContentFile
from django.core.files.storage import storages
from django.utils import timezone

from registry import keys, ledger
from registry.core.ledger.checkpoints import Checkpoint
from registry.core.ledger.digests import compute_digest
from registry.ledger import checkpoint_cache
from registry.models import Event


class TreeHead(NamedTuple):
    """The tree size and root hash of a checkpoint."""

    size: int
    root: bytes


class RollbackError(Exception):
    def __init__(self, missing_heads: Sequence[TreeHead]) -> None:
        super().__init__(
            f"The ledger has {ledger.get_latest_checkpoint().size} entries, and lacks a checkpoint that was "
            "signed "
            f"at {max(missing_heads).size}. It has been rolled back, or this is another registry's database."
        )


def load_persisted_heads() -> dict[str, TreeHead]:
    """Return the persisted tree heads, keyed by file name."""
    try:
        names = storages["checkpoints"].listdir("")[1]
    except FileNotFoundError:
        return {}
    matches = {name: re.match(r"(\d+)-([0-9a-f]{64})", name) for name in names}
    return {name: TreeHead(int(match[1]), bytes.fromhex(match[2])) for name, match in matches.items() if match}


def require_no_rollback(extra_heads: Iterable[TreeHead] = ()) -> None:
    """Raise RollbackError if the ledger lacks a persisted checkpoint or one of `extra_heads`."""
    if missing_heads := _find_missing_heads([*load_persisted_heads().values(), *extra_heads]):
        raise RollbackError(missing_heads)


def persist_checkpoint() -> None:
    """Persist the latest checkpoint and delete older ones, or raise RollbackError if the ledger does not extend them.

    Also restore the last signed checkpoint to the cache if it was evicted.
    """
    storage, persisted_heads = storages["checkpoints"], _load_heads_including_lost()
    if missing_heads := _find_missing_heads(list(persisted_heads.values())):
        name = next(name for name, head in persisted_heads.items() if head == max(missing_heads))
        with storage.open(name) as note:
            checkpoint_cache.cache_checkpoint(note.read().decode(), storage.get_modified_time(name))
        raise RollbackError(missing_heads)
    latest_checkpoint = ledger.get_latest_checkpoint()
    checkpoint_cache.cache_checkpoint_if_absent(latest_checkpoint.note, timezone.now())
    _save_checkpoint_file(latest_checkpoint.note)
    for name, head in persisted_heads.items():
        if head.size < latest_checkpoint.size:
            storage.delete(name)


def accept_rollback_in_ledger(extra_heads: Iterable[TreeHead] = ()) -> None:
    """Record in the ledger that entries were lost, and move the checkpoint files that covered them to `abandoned/`.

    `extra_heads` are checked in addition to the persisted checkpoints.
    """
    persisted_heads = _load_heads_including_lost()
    if missing_heads := _find_missing_heads([*persisted_heads.values(), *extra_heads]):
        size, root = max(missing_heads)
        ledger.append_entry(
            Event.ROLLBACK_ACCEPTED, ledger.REGISTRY_SUBJECT, {"checkpoint": compute_digest([size, root.hex()])}
        )
    for name, head in persisted_heads.items():
        if head in missing_heads:
            with storages["checkpoints"].open(name) as note:
                storages["checkpoints"].save(f"abandoned/{name}", note)
            storages["checkpoints"].delete(name)


def _load_heads_including_lost() -> dict[str, TreeHead]:
    """Return the persisted heads, after persisting any cached checkpoint that the database lacks.

    The rollback may precede the periodic task that persists checkpoints, and the cache entry can be evicted.
    """
    if note := checkpoint_cache.find_lost_checkpoint():
        _save_checkpoint_file(note)
    return load_persisted_heads()


def _save_checkpoint_file(note: str) -> None:
    checkpoint = Checkpoint.from_signed_note(note, keys.load_public_keys())
    if (checkpoint.size, checkpoint.root) not in load_persisted_heads().values():
        storages["checkpoints"].save(f"{checkpoint.size}-{checkpoint.root.hex()}.txt", ContentFile(note.encode()))


def _find_missing_heads(heads: Sequence[TreeHead]) -> list[TreeHead]:
    size = ledger.get_latest_checkpoint().size
    return [head for head in heads if head.size > size or ledger.get_tree(head.size).compute_root() != head.root]
