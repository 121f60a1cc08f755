"""Recomputation of the ledger's Merkle tree in constant memory, for comparison with the stored tree."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from django.conf import settings

from registry import keys
from registry.core.ledger import checkpoints, merkle, timestamps
from registry.core.ledger.entry import Entry, Opening
from registry.models import Checkpoint, LedgerEntry, Node, Stamp

BATCH_SIZE = 500


def find_tree_errors() -> Iterator[str]:
    """Yield the ledger's errors. Only the first tree error is reported, since every later root also differs."""
    size = LedgerEntry.objects.count()
    replay = _TreeReplay()
    for start in range(0, size, BATCH_SIZE):
        if error := replay.verify_entries(range(start, min(start + BATCH_SIZE, size))):
            yield error
            return
    if excess_checkpoint := Checkpoint.objects.filter(size__gt=size).last():
        yield f"A checkpoint was signed at {excess_checkpoint.size} entries, but the ledger has {size}."
    yield from _find_timestamp_errors()


class _TreeReplay:
    def __init__(self) -> None:
        self._keys = keys.load_public_keys()
        self._nodes: dict[int, bytes] = {}
        self._previous_time = datetime.min.replace(tzinfo=UTC)

    def verify_entries(self, indexes: range) -> str | None:
        rows = LedgerEntry.objects.filter(index__range=(indexes[0], indexes[-1])).in_bulk()
        notes = dict(Checkpoint.objects.filter(size__range=(indexes[0] + 1, indexes.stop)).values_list("size", "note"))
        computed_nodes: dict[int, bytes] = {}
        for index in indexes:
            if index not in rows:
                return f"Entry {index} is missing."
            new_nodes, root = merkle.Tree(index, self._retain_nodes).compute_append(bytes(rows[index].leaf))
            self._nodes |= new_nodes
            computed_nodes |= new_nodes
            if error := self._find_checkpoint_error(
                notes.get(index + 1, ""), index + 1, root
            ) or self._find_entry_error(rows[index]):
                return f"Entry {index} {error}"
        stored_nodes = {node.position: bytes(node.hash) for node in Node.objects.filter(pk__in=computed_nodes)}
        mismatched_positions = [
            position for position, value in computed_nodes.items() if stored_nodes.get(position) != value
        ]
        return f"Node {mismatched_positions[0]} of the tree is missing or wrong." if mismatched_positions else None

    def _retain_nodes(self, positions: Collection[int]) -> merkle.Nodes:
        """Discard all Merkle nodes except the peaks at `positions`, and return the retained nodes.

        The peaks are the roots of the largest complete subtrees. Later appends need no other existing node.
        """
        self._nodes = {position: self._nodes[position] for position in positions}
        return self._nodes

    def _find_checkpoint_error(self, note: str, size: int, root: bytes) -> str | None:
        try:
            checkpoint = checkpoints.Checkpoint.from_signed_note(note, self._keys)
        except checkpoints.NoteError as error:
            return f"has no valid checkpoint. {error}"
        return None if (checkpoint.size, checkpoint.root) == (size, root) else "does not match its signed checkpoint."

    def _find_entry_error(self, row: LedgerEntry) -> str | None:
        entry, previous_time = Entry.model_validate_json(bytes(row.leaf)), self._previous_time
        self._previous_time = entry.time
        if (entry.index, entry.time, entry.event, entry.subject) != (row.index, row.time, row.event, row.subject):
            return "has columns that differ from its leaf."
        if entry.digests != {role: Opening(**opening).commitment for role, opening in row.openings.items()}:
            return "has salts or digests that differ from its leaf."
        return None if entry.time > previous_time else "has a timestamp that is not after the previous entry's."


def _find_timestamp_errors() -> Iterator[str]:
    if not settings.TIMESTAMP_CERTIFICATES:
        return
    certificates = Path(settings.TIMESTAMP_CERTIFICATES).read_bytes()
    for size, note, response in Stamp.objects.values_list("pk", "checkpoint__note", "response").iterator(BATCH_SIZE):
        try:
            timestamps.verify_timestamp(note.encode(), bytes(response), certificates)
        except timestamps.TimestampError as error:
            yield f"At {size} entries: {error}"
