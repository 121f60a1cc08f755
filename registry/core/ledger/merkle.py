"""The ledger's Merkle tree, as defined in RFC 9162 section 2.1.

Only the hashes of complete subtrees are stored, and they are immutable. Every root and proof, for any current or
earlier tree size, is computed from O(log n) of them, which are fetched in one call.

A span of leaves is a `range`. A proof is the list of the hashes of certain spans. The prover and the verifier use the
same function to choose those spans.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from hashlib import sha256

HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()

Nodes = Mapping[int, bytes]
"""Hashes of complete subtrees, by their position in the tree from left to right. Leaf i is at 2i."""
Proof = list[bytes]


def hash_leaf(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def hash_node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


@dataclass(frozen=True)
class Tree:
    """The Merkle tree of the first `size` leaves. Each method calls `fetch` once, to load stored node hashes."""

    size: int
    fetch: Callable[[Collection[int]], Nodes]

    def compute_root(self, leaves: Mapping[int, bytes] | None = None) -> bytes:
        """Return the root hash, recomputed from `leaves` (leaf bytes by index) if they are provided.

        The result equals the true root only if every one of `leaves` is in the tree at its index.
        """
        hashes = {2 * index: hash_leaf(leaf) for index, leaf in (leaves or {}).items()}
        if any(not 0 <= position < 2 * self.size for position in hashes):
            raise ValueError(f"An index in `leaves` is out of range for a tree of {self.size} leaves.")
        peaks = _list_subtree_positions(range(self.size))
        ancestors = _list_ancestors(hashes, peaks)
        children = {position + side * child_offset for position, child_offset in ancestors for side in (-1, 1)}
        hashes |= self.fetch({*peaks, *children} - {*hashes, *(position for position, _ in ancestors)})
        for position, child_offset in ancestors:
            hashes[position] = hash_node(hashes[position - child_offset], hashes[position + child_offset])
        return _combine_hashes(peaks, hashes)

    def compute_append(self, leaf: bytes) -> tuple[dict[int, bytes], bytes]:
        """Return the new nodes to store when `leaf` is appended, and the resulting root hash."""
        stored_nodes = self.fetch(_list_subtree_positions(range(self.size)))
        position, width = 2 * self.size, 1
        new_nodes = {position: hash_leaf(leaf)}
        while self.size & width:
            new_nodes[position - width] = hash_node(stored_nodes[position - 2 * width], new_nodes[position])
            position, width = position - width, 2 * width
        return new_nodes, _combine_hashes(_list_subtree_positions(range(self.size + 1)), {**stored_nodes, **new_nodes})

    def build_inclusion_proofs(self, indices: Iterable[int]) -> dict[int, Proof]:
        return self._build_proofs({index: _build_inclusion_path(index, self.size) for index in indices})

    def build_consistency_proofs(self, earlier_sizes: Iterable[int]) -> dict[int, Proof]:
        return self._build_proofs(
            {earlier_size: _build_consistency_path(earlier_size, self.size) for earlier_size in earlier_sizes}
        )

    def _build_proofs(self, paths: Mapping[int, Sequence[range]]) -> dict[int, Proof]:
        positions = {span: _list_subtree_positions(span) for path in paths.values() for span in path}
        stored_nodes = self.fetch({position for span_positions in positions.values() for position in span_positions})
        return {key: [_combine_hashes(positions[span], stored_nodes) for span in path] for key, path in paths.items()}


def is_included(*, leaf: bytes, index: int, proof: Sequence[bytes], size: int, root: bytes) -> bool:
    """Return whether `proof` shows that the hash `leaf` is at `index` in a Merkle tree.

    The tree has `size` leaves and the root hash `root`.
    """
    if not 0 <= index < size:
        return False
    path = _build_inclusion_path(index, size)
    if len(proof) != len(path) or not _are_hashes(leaf, *proof):
        return False
    for span, sibling in zip(path, proof, strict=True):
        leaf = hash_node(sibling, leaf) if span.start < index else hash_node(leaf, sibling)
    return leaf == root


def is_consistent(*, earlier_size: int, earlier_root: bytes, proof: Sequence[bytes], size: int, root: bytes) -> bool:
    """Return whether `proof` shows that an earlier Merkle tree is a prefix of a later one.

    The earlier tree has `earlier_size` leaves and the root hash `earlier_root`, and the later has `size` and `root`.
    Return False if `earlier_size` is 0.
    """
    if not 0 < earlier_size <= size:
        return False
    path = _build_consistency_path(earlier_size, size)
    if len(proof) != len(path) or not _are_hashes(*proof):
        return False
    steps = list(zip(path, proof, strict=True))
    earlier_hash = later_hash = steps.pop(0)[1] if path and path[0].stop == earlier_size else earlier_root
    for span, sibling in steps:
        if span.start < earlier_size:
            earlier_hash, later_hash = hash_node(sibling, earlier_hash), hash_node(sibling, later_hash)
        else:
            later_hash = hash_node(later_hash, sibling)
    return earlier_hash == earlier_root and later_hash == root


def _are_hashes(*digests: bytes) -> bool:
    return all(len(value) == HASH_BYTES for value in digests)


def _descend_to_subtree(index: int, size: int, *, until: Callable[[range], bool]) -> tuple[range, list[range]]:
    """Descend a tree of `size` leaves towards leaf `index`, and stop at the first subtree for which `until` is true.

    Return that subtree and its sibling path, lowest first.
    """
    if not 0 <= index < size:
        raise ValueError(f"A tree of {size} leaves has no leaf {index}.")
    subtree, siblings = range(size), []
    while not until(subtree):
        split_index = subtree.start + (1 << (subtree.stop - subtree.start - 1).bit_length() - 1)
        left_subtree, right_subtree = range(subtree.start, split_index), range(split_index, subtree.stop)
        subtree, sibling = (left_subtree, right_subtree) if index < split_index else (right_subtree, left_subtree)
        siblings.append(sibling)
    return subtree, siblings[::-1]


def _build_inclusion_path(index: int, size: int) -> list[range]:
    return _descend_to_subtree(index, size, until=lambda subtree: subtree.stop - subtree.start == 1)[1]


def _build_consistency_path(earlier_size: int, size: int) -> list[range]:
    shared_subtree, siblings = _descend_to_subtree(
        earlier_size - 1, size, until=lambda subtree: subtree.stop == earlier_size
    )
    # A shared subtree that starts at 0 is the whole earlier tree, whose root the verifier already has.
    return [shared_subtree, *siblings] if shared_subtree.start else siblings


def _list_subtree_positions(span: range) -> list[int]:
    """Return the positions of the complete subtrees that make up the leaf range `span`, from left to right."""
    positions, start = [], span.start
    while start < span.stop:
        width = 1 << (span.stop - start).bit_length() - 1
        positions.append(2 * start + width - 1)
        start += width
    return positions


def _list_ancestors(leaves: Iterable[int], peaks: Collection[int]) -> list[tuple[int, int]]:
    """Return the ancestors of the nodes at positions `leaves`, up to the subtree roots at positions `peaks`.

    Each is a pair of its position and the offset to its children. The lowest come first.
    """
    ancestors, level, child_offset = [], set(leaves), 1
    while level := {(position | child_offset) & ~(2 * child_offset) for position in level.difference(peaks)}:
        ancestors += [(position, child_offset) for position in level]
        child_offset *= 2
    return ancestors


def _combine_hashes(positions: Sequence[int], nodes: Nodes) -> bytes:
    """Return the root hash of the adjacent complete subtrees at `positions` of `nodes`, combined from right to left."""
    hashes = [nodes[position] for position in reversed(positions)]
    return reduce(lambda right_hash, left_hash: hash_node(left_hash, right_hash), hashes) if hashes else EMPTY_ROOT
