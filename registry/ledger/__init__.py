"""Appending to the ledger and building proofs, with a number of queries that is independent of the ledger's size."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from registry import keys
from registry.core.ledger import checkpoints, merkle
from registry.core.ledger.entry import Entry, Opening
from registry.core.studies.lifecycle import ConflictError
from registry.ledger import checkpoint_cache
from registry.models import Checkpoint, Event, LedgerEntry, Node, Stamp

REGISTRY_SUBJECT = "registry"
"""The subject of an entry about the registry itself."""
_ADVISORY_LOCK_ID = int.from_bytes(b"prespec")


class RolledBackError(ConflictError):
    """The database was rolled back. Signing a second checkpoint of the same size would fork the ledger."""


@contextmanager
def write_transaction() -> Iterator[None]:
    """Open a transaction that holds the global write lock. Usable as a context manager or a decorator.

    The ledger totally orders all changes, so writers are serialized: by an advisory lock on PostgreSQL, and natively on
    SQLite. Rows read inside the transaction therefore cannot change concurrently.
    """
    with transaction.atomic():
        if connection.vendor == "postgresql":
            # A process that stalls or loses its host releases the lock after JOB_LEASE_SECONDS.
            with connection.cursor() as cursor:
                cursor.execute(
                    "SELECT set_config('idle_in_transaction_session_timeout', %s, true), pg_advisory_xact_lock(%s)",
                    [f"{settings.JOB_LEASE_SECONDS}s", _ADVISORY_LOCK_ID],
                )
        yield


@write_transaction()
def append_entry(event: Event, subject: str, digests: Mapping[str, str] | None = None) -> LedgerEntry:
    """Append `event` for the id `subject`, and sign a new checkpoint. `digests`, keyed by role, are published only as
    salted commitments.
    """
    if event != Event.ROLLBACK_ACCEPTED and checkpoint_cache.find_lost_checkpoint():
        raise RolledBackError("The ledger has lost entries. Writes are disabled until an operator intervenes.")
    last_entry = LedgerEntry.objects.only("time").last()
    index, time = 0, timezone.now()
    if last_entry:
        # Timestamps must increase even if the clock is set back, or an unblinding could precede its lock.
        index, time = last_entry.index + 1, max(time, last_entry.time + timedelta(microseconds=1))
    openings = {role: Opening.from_digest(digest) for role, digest in (digests or {}).items()}
    commitments = {role: opening.commitment for role, opening in openings.items()}
    leaf = Entry(index=index, time=time, event=event, subject=subject, digests=commitments).encode_leaf()
    nodes, root = get_tree(index).compute_append(leaf)
    Node.objects.bulk_create(Node(position=position, hash=value) for position, value in nodes.items())
    checkpoint = _sign_checkpoint(index + 1, root)
    checkpoint.save(force_insert=True)
    transaction.on_commit(lambda: checkpoint_cache.cache_checkpoint(checkpoint.note, time))
    return LedgerEntry.objects.create(
        index=index,
        leaf=leaf,
        time=time,
        event=event,
        subject=subject,
        openings={role: opening.model_dump() for role, opening in openings.items()},
    )


def get_tree(size: int) -> merkle.Tree:
    return merkle.Tree(size, _fetch_nodes)


def _fetch_nodes(positions: Collection[int]) -> merkle.Nodes:
    rows = Node.objects.filter(pk__in=positions).values_list("position", "hash")
    return {position: bytes(value) for position, value in rows}


def get_latest_checkpoint() -> Checkpoint:
    """Return the checkpoint that covers every entry, or a signed empty one if the ledger is empty."""
    return Checkpoint.objects.last() or _sign_checkpoint(0, merkle.EMPTY_ROOT)


def _sign_checkpoint(size: int, root: bytes) -> Checkpoint:
    signer = keys.load_signer()
    return Checkpoint(size=size, note=signer.sign(checkpoints.Checkpoint(signer.name, size, root).format_text()))


def verify_inclusion(leaves: Mapping[int, bytes], note: str) -> tuple[int, str]:
    """Verify `leaves`, keyed by index, against the signed checkpoint `note`.

    Return the checkpoint's size and an error message, which is empty on success.
    """
    try:
        checkpoint = _verify_checkpoint(note, tuple(keys.load_public_keys()))
        is_verified = get_tree(checkpoint.size).compute_root(leaves) == checkpoint.root
    except (ValueError, KeyError):
        return 0, "The ledger's checkpoint is not signed, or its tree is incomplete."
    return checkpoint.size, "" if is_verified else "The study's entries are not in the signed ledger."


@lru_cache(maxsize=1)
def _verify_checkpoint(note: str, public_keys: tuple[checkpoints.VerifierKey, ...]) -> checkpoints.Checkpoint:
    """Return the checkpoint in `note`, after verifying its signature against `public_keys`.

    The result is cached, because all journal checks between two appends read the same note.
    """
    return checkpoints.Checkpoint.from_signed_note(note, public_keys)


@dataclass(frozen=True)
class Receipt:
    """An entry with its inclusion proof, with which an author can detect that the entry was removed or reordered."""

    entry: LedgerEntry
    checkpoint: Checkpoint
    proof: merkle.Proof


def build_receipt(entry: LedgerEntry) -> Receipt:
    """Return `entry` with its inclusion proof for the checkpoint that was signed when it was appended. The result is
    deterministic.
    """
    checkpoint = Checkpoint.objects.get(size=entry.index + 1)
    return Receipt(entry, checkpoint, get_tree(checkpoint.size).build_inclusion_proofs([entry.index])[entry.index])


def stamp_latest_checkpoint() -> None:
    """Store an RFC 3161 timestamp of the latest checkpoint, if TIMESTAMP_URL is set and the checkpoint has none."""
    from registry.core.ledger import timestamps

    if not settings.TIMESTAMP_URL:
        return
    latest_checkpoint = get_latest_checkpoint()
    if latest_checkpoint.size and not Stamp.objects.filter(checkpoint=latest_checkpoint).exists():
        certificates = Path(settings.TIMESTAMP_CERTIFICATES).read_bytes()
        response = timestamps.request_timestamp(latest_checkpoint.note.encode(), settings.TIMESTAMP_URL, certificates)
        Stamp.objects.get_or_create(checkpoint=latest_checkpoint, defaults={"response": response})
