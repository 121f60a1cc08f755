"""The `trees` step: an ensemble of decision trees, such as a random forest or gradient boosting."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray
from registry.core.base.label_normalization import normalize_label
from registry.core.formula.namespace import BLOCK_CELLS, Column, Namespace
from registry.core.formula.program import InputUse
from registry.core.specs.base import ListOf, Name, resolve_referenced_file
from registry.core.specs.table_inlining import OrPath, require_distinct
from registry.core.steps.base import Combiner, CombiningStep
from registry.core.steps.tree_structure import Tree, read_tree_table

MAX_NODES = 1_000_000
MAX_CATEGORY_CELLS = 50_000_000
"""The limit on the number of labels of a split's input, summed over the categorical splits."""


class Trees(CombiningStep):
    """The intercept plus the sum, or the mean, of the leaves that the specimen reaches."""

    kind: Literal["trees"] = "trees"
    trees: Annotated[tuple[Tree, ...], Field(min_length=1), OrPath] = Field(repr=False)
    """A table `tree, node, feature, threshold[, labels], left, right, missing, value`, or a list of trees."""
    categories: dict[Name, ListOf[Name]] = {}
    """All known labels of each categorical input. A specimen with another label has no value."""
    average: bool = False
    """True to average the leaves, as in a random forest. False to sum them, as in boosting."""
    intercept: float = 0
    """The constant added to the sum or mean."""
    required: ListOf[Name] = ()
    """The inputs that must not be missing, although the step has `missing: skip`."""

    @field_validator("trees", mode="before")
    @classmethod
    def _inline_node_table(cls, trees: Any, info: ValidationInfo) -> Any:
        return read_tree_table(resolve_referenced_file(trees, info)) if isinstance(trees, str) else trees

    @model_validator(mode="after")
    def _validate_ensemble(self) -> Self:
        if (node_count := sum(2 * len(tree.leaves) - 1 for tree in self.trees)) > MAX_NODES:
            raise ValueError(f"The trees have {node_count:,} nodes, above the limit of {MAX_NODES:,}.")
        if not self.input_names:
            raise ValueError("No tree has a split, so the step is constant.")
        if unused_names := {*self.categories, *self.required}.difference(self.input_names):
            raise ValueError(f"No tree reads '{min(unused_names)}'. Remove it from `categories` and `required`.")
        for labels in self.categories.values():
            require_distinct(map(normalize_label, labels), "label")
        if sum(len(self.categories.get(name, ())) for tree in self.trees for name in tree.feature) > MAX_CATEGORY_CELLS:
            raise ValueError(f"The categorical splits compare more than {MAX_CATEGORY_CELLS:,} labels in total.")
        self._validate_conditions()
        return self

    def _validate_conditions(self) -> None:
        known_labels = {name: set(labels) for name, labels in self.categories.items()}
        for tree in self.trees:
            for name, condition in zip(tree.feature, tree.condition, strict=True):
                if not isinstance(condition, tuple):
                    if name in known_labels:
                        raise ValueError(f"'{name}' is in `categories`, so its splits need labels, not a threshold.")
                elif unknown_labels := set(condition) - known_labels.get(name, set()):
                    raise ValueError(f"Add the label '{min(unknown_labels)}' of '{name}' to `categories`.")

    @cached_property
    def input_names(self) -> Sequence[str]:
        return sorted({name for tree in self.trees for name in tree.feature})

    @property
    def numeric_input_names(self) -> Sequence[str]:
        return [name for name in self.input_names if name not in self.categories]

    def iter_label_comparisons(self) -> Iterator[InputUse]:
        return (InputUse(name, labels, is_exhaustive=True) for name, labels in self.categories.items())

    def allows_missing(self, name: str) -> bool:
        return name not in self.required and super().allows_missing(name)

    def compute_values(self, namespace: Namespace) -> FloatArray:
        codes = {name: namespace[name].find_indices(labels) for name, labels in self.categories.items()}
        columns = {name: Column(label_codes) for name, label_codes in codes.items()}
        step_values = super().compute_values(namespace.replace_columns(columns))
        for label_codes in codes.values():
            step_values[label_codes < 0] = np.nan
        return step_values

    def get_fill_number(self, name: str) -> float:
        if name not in self.categories or (label := self.get_fill_value(name)) is None:
            return super().get_fill_number(name)
        return float(Column(np.zeros(1), (str(label),)).find_indices(self.categories[name])[0])

    @model_validator(mode="after")
    def _validate_fill_labels(self) -> Self:
        if unknown_names := [name for name in self.categories if self.get_fill_number(name) < 0]:
            raise ValueError(f"The value in `missing` for '{unknown_names[0]}' is not one of its `categories`.")
        return self

    def build_combiner(self) -> Combiner:
        nodes = _NodeArrays(self)

        def combine_inputs(rows: FloatArray) -> FloatArray:
            blocks = np.array_split(rows, 1 + len(rows) * len(self.trees) // BLOCK_CELLS)
            totals = np.concatenate([rowwise.sum_rows(nodes.find_leaf_values(block)) for block in blocks])
            return self.intercept + (totals / len(self.trees) if self.average else totals)

        return combine_inputs


class _NodeArrays:
    """The nodes of all the trees of `step` in parallel arrays: first every split, and then every leaf."""

    def __init__(self, step: Trees) -> None:
        trees = step.trees
        split_starts = np.cumsum([0, *(len(tree.feature) for tree in trees)])
        leaf_starts = split_starts[-1] + np.cumsum([0, *(len(tree.leaves) for tree in trees)])
        roots, children = [], []
        for tree, split_start, leaf_start in zip(trees, split_starts, leaf_starts, strict=False):
            indices = np.concatenate(
                [split_start + np.arange(len(tree.feature)), leaf_start + np.arange(len(tree.leaves))]
            )
            roots.append(indices[0])
            children.append(indices[np.array([tree.right, tree.left], dtype=np.int64)])
        self.roots, self.children = np.array(roots), np.concatenate(children, axis=1)
        names = [name for tree in trees for name in tree.feature]
        conditions = [condition for tree in trees for condition in tree.condition]
        index_by_name = {name: index for index, name in enumerate(step.input_names)}
        self.columns = np.array([index_by_name[name] for name in names])
        self.missing_left = np.array([flag for tree in trees for flag in tree.missing_left])
        self.leaves = np.array([value for tree in trees for value in tree.leaves])
        self.thresholds = np.array([np.nan if isinstance(value, tuple) else value for value in conditions])
        self.label_offsets = np.cumsum([0, *(len(step.categories.get(name, ())) for name in names)])
        self.is_left_label = np.zeros(self.label_offsets[-1], dtype=bool)
        codes = {name: {label: code for code, label in enumerate(labels)} for name, labels in step.categories.items()}
        for name, condition, offset in zip(names, conditions, self.label_offsets.tolist(), strict=False):
            if isinstance(condition, tuple):
                self.is_left_label[[offset + codes[name][label] for label in condition]] = True

    def find_leaf_values(self, rows: FloatArray) -> FloatArray:
        """Return the value of the leaf that each of `rows` reaches in each tree. Labels in `rows` are codes."""
        split_count, tree_count = len(self.columns), len(self.roots)
        nodes = np.tile(self.roots, len(rows))
        pending = np.flatnonzero(nodes < split_count)
        while len(pending):
            splits = nodes[pending]
            input_values, thresholds = rows[pending // tree_count, self.columns[splits]], self.thresholds[splits]
            goes_left = np.where(np.isnan(input_values), self.missing_left[splits], input_values <= thresholds)
            has_label = np.isnan(thresholds) & (input_values >= 0)
            goes_left[has_label] = self.is_left_label[
                self.label_offsets[splits[has_label]] + input_values[has_label].astype(np.int64)
            ]
            nodes[pending] = self.children[goes_left.astype(np.int64), splits]
            pending = pending[nodes[pending] < split_count]
        return self.leaves[nodes - split_count].reshape(len(rows), tree_count)
