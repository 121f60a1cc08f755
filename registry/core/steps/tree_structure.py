"""The stored form of one decision tree, and its conversion from and to a table of nodes."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from registry.core.base.files import File
from registry.core.specs.base import Name, Spec

MAX_DEPTH = 1000
LABEL_SEPARATOR = "|"
NODE_COLUMNS = ("tree", "node", "feature", "threshold", "labels", "left", "right", "missing", "value")


class Split(NamedTuple):
    """An internal node. `left` and `right` are the ids of its children, and the other fields are as in `Tree`."""

    feature: str
    condition: float | tuple[str, ...]
    left: Hashable
    right: Hashable
    missing_left: bool


Node = Split | float
"""A split, or the value of a leaf."""


class Tree(Spec):
    """A binary decision tree. Its splits are numbered from 0, the root, and its leaves continue that numbering."""

    feature: tuple[Name, ...] = ()
    """The input that each split reads."""
    condition: tuple[float | tuple[Name, ...], ...] = ()
    """For each split, the largest number that goes left, or the list of labels that go left."""
    left: tuple[int, ...] = ()
    """The number of each split's left child, which is greater than its own."""
    right: tuple[int, ...] = ()
    """The number of each split's right child, which is greater than its own."""
    missing_left: tuple[bool, ...] = ()
    """For each split, whether a skipped input goes left."""
    leaves: tuple[float, ...]
    """The value of each leaf."""

    @model_validator(mode="after")
    def _validate_structure(self) -> Self:
        split_count = len(self.feature)
        lengths = {len(column) for column in (self.condition, self.left, self.right, self.missing_left)}
        if lengths != {split_count} or len(self.leaves) != split_count + 1:
            raise ValueError(
                f"A tree with {split_count} splits requires {split_count + 1} `leaves`, and one entry per split in "
                "`condition`, `left`, `right` and `missing_left`."
            )
        children = list(zip(self.left, self.right, strict=True))
        if sorted((*self.left, *self.right)) != list(range(1, 2 * split_count + 1)) or any(
            min(pair) <= index for index, pair in enumerate(children)
        ):
            raise ValueError("Each node but the root must be the child of exactly one split with a lower number.")
        if () in self.condition:
            raise ValueError("A split has an empty list of labels. List the labels that go left.")
        depths = [0] * (2 * split_count + 1)
        for index, (left, right) in enumerate(children):
            depths[left] = depths[right] = depths[index] + 1
        if max(depths) > MAX_DEPTH:
            raise ValueError(f"A tree's depth must be at most {MAX_DEPTH:,}, got {max(depths):,}.")
        return self

    def iter_node_rows(self) -> Iterator[dict[str, Any]]:
        """Yield the tree's rows of a node table, without the column `tree`."""
        for index, condition in enumerate(self.condition):
            yield {
                "node": index,
                "feature": self.feature[index],
                **(
                    {"labels": LABEL_SEPARATOR.join(condition)}
                    if isinstance(condition, tuple)
                    else {"threshold": condition}
                ),
                "left": self.left[index],
                "right": self.right[index],
                "missing": "left" if self.missing_left[index] else "right",
            }
        for index, value in enumerate(self.leaves, len(self.feature)):
            yield {"node": index, "value": value}


def build_tree_document(nodes: Mapping[Any, Node]) -> dict[str, list[Any]]:
    """Return the document of the `Tree` whose root is the first of `nodes`, numbered in breadth-first order.

    `nodes` maps ids to nodes. Those that the root does not reach are omitted. Raise ValueError if a child is absent or
    has two parents.
    """
    node_ids = [next(iter(nodes))]
    visited_ids = set(node_ids)
    splits: dict[Any, Split] = {}
    leaves: dict[Any, float] = {}
    for node_id in node_ids:
        node = nodes[node_id]
        if not isinstance(node, Split):
            leaves[node_id] = node
            continue
        splits[node_id] = node
        for child_id in (node.left, node.right):
            if child_id not in nodes or child_id in visited_ids:
                raise ValueError(f"The child '{child_id}' of the node '{node_id}' is absent, or has two parents.")
            visited_ids.add(child_id)
            node_ids.append(child_id)
    index_by_id = {node_id: index for index, node_id in enumerate((*splits, *leaves))}
    return {
        "feature": [split.feature for split in splits.values()],
        "condition": [split.condition for split in splits.values()],
        "left": [index_by_id[split.left] for split in splits.values()],
        "right": [index_by_id[split.right] for split in splits.values()],
        "missing_left": [split.missing_left for split in splits.values()],
        "leaves": list(leaves.values()),
    }


def read_tree_table(file: File) -> list[dict[str, list[Any]]]:
    """Return the document of each `Tree` in `file`, a table with NODE_COLUMNS. A tree's first row is its root."""
    import numpy as np

    from registry.core.readers.tables import read_table

    table = read_table(file, NODE_COLUMNS)
    tree_ids, node_ids, features, left_ids, right_ids, directions = map(
        table.get_cells, ("tree", "node", "feature", "left", "right", "missing")
    )
    labels = table.get_cells("labels") if table.has_column("labels") else [""] * len(table)
    thresholds, values = table.read_numbers("threshold"), table.read_numbers("value")
    is_split, has_labels = np.array(list(map(bool, features))), np.array(list(map(bool, labels)))
    for column, is_invalid, message in (
        ("value", ~is_split & np.isnan(values), "A leaf has no value."),
        (
            "threshold",
            is_split & (np.isnan(thresholds) != has_labels),
            "A split needs a threshold or labels, not both.",
        ),
        ("missing", is_split & ~np.isin(directions, ("left", "right")), "The direction must be `left` or `right`."),
    ):
        if is_invalid.any():
            raise table.make_error("bad-tree", message, "Correct the row.", column, np.flatnonzero(is_invalid))
    nodes_by_tree: dict[str, dict[str, Node]] = {}
    for row, (threshold, value) in enumerate(zip(thresholds.tolist(), values.tolist(), strict=True)):
        nodes = nodes_by_tree.setdefault(tree_ids[row], {})
        if node_ids[row] in nodes:
            raise table.make_error("bad-tree", "A tree has two nodes with one id.", "Rename one.", "node", [row])
        condition = tuple(labels[row].split(LABEL_SEPARATOR)) if labels[row] else threshold
        split = Split(features[row], condition, left_ids[row], right_ids[row], directions[row] == "left")
        nodes[node_ids[row]] = split if features[row] else value
    documents = list(map(build_tree_document, nodes_by_tree.values()))
    if sum(2 * len(document["leaves"]) - 1 for document in documents) != len(table):
        raise ValueError(f"{file.name} has a node that its tree's root does not reach. Put each root in the first row.")
    return documents
