"""Conversion of a fitted tree ensemble, with the preprocessing before it, to steps that read the raw inputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from prespec.model_export.categories import format_label
from prespec.model_export.estimator_parts import encode_matrix
from prespec.model_export.from_sksurv import RISK_STEP_NAME
from prespec.model_export.linear_weights import build_linear_steps
from prespec.model_export.model_adapter import ModelAdapter, TreeModel
from prespec.model_export.preprocessing_probe import PreprocessingProbe
from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.signatures.tree_conversion import MAX_FLOAT, FittedEnsemble, FittedTree
from registry.core.steps.tree_structure import Split

FORMULA_BY_LINK = {"logit": "1 / (1 + exp(-tree_sum))", "log": "exp(tree_sum)"}
EXTREME_VALUE = 1e300


class _RawThreshold(NamedTuple):
    value: float
    is_reversed: bool
    """Whether the raw values up to `value` go right, because the preprocessing decreases with them."""


def build_tree_steps(adapter: ModelAdapter, model: TreeModel) -> list[dict[str, Any]]:
    """Return the steps for `model`, the trees of `adapter`. The caller verifies them.

    Raise ValueError if the preprocessing cannot be expressed as steps.
    """
    converter = _SplitConverter(adapter, model)
    link = model.ensemble.link
    steps = [converter.build_step(RISK_STEP_NAME, model.risk_ensemble)] if model.risk_ensemble else []
    steps.append(converter.build_step("score" if link == "identity" else "tree_sum", model.ensemble))
    if link != "identity":
        steps.append({"name": "score", "kind": "formula", "formula": FORMULA_BY_LINK[link]})
    return [*converter.input_steps.values(), *steps]


class _SplitConverter:
    """A converter of splits on the columns of the learner's matrix to splits on raw inputs."""

    def __init__(self, adapter: ModelAdapter, model: TreeModel) -> None:
        self.adapter, self.model, ensemble = adapter, model, model.ensemble
        encode = ensemble.encode or encode_matrix
        self.probe = PreprocessingProbe(adapter, lambda rows: np.asarray(encode(model.transform(rows)), dtype=float))
        self.sources = self.probe.find_sources()
        self.label_outputs, self.missing_outputs = self.probe.transform_labels(), self.probe.transform_missing()
        complete_rows = adapter.data[adapter.data.drop(columns=list(adapter.imputed_inputs)).notna().all(axis=1)]
        is_sparse = ensemble.is_sparse_zero_missing and sparse.issparse(model.transform(complete_rows.head(2)))
        self.missing_marker = 0 if is_sparse else ensemble.missing_marker
        self.optional_names = set(adapter.imputed_inputs)
        self.input_steps: dict[str, dict[str, Any]] = {}
        """The steps that compute an input of the trees from raw inputs."""
        splits = {
            (int(tree.column[node]), float(tree.threshold[node]))
            for tree in ensemble.trees
            for node in np.flatnonzero(tree.left >= 0).tolist()
        }
        numeric_splits = sorted(split for split in splits if self.sources[split[0]] not in (None, *adapter.categories))
        self.raw_thresholds = self._invert_thresholds(numeric_splits)
        self.marked_values = self._find_marked_values(complete_rows, {column for column, _ in numeric_splits})

    def _invert_thresholds(self, splits: Sequence[tuple[int, float]]) -> dict[tuple[int, float], _RawThreshold]:
        """Return the raw threshold for each of `splits`, which are pairs of a matrix column and a threshold."""
        used_columns = {column for column, _ in splits}
        unchanged_columns = {
            column for column in used_columns if self.probe.is_identity(self._get_source(column), column)
        }
        raw_thresholds = {split: _RawThreshold(split[1], False) for split in splits if split[0] in unchanged_columns}
        if other_splits := [split for split in splits if split not in raw_thresholds]:
            columns, thresholds = map(np.array, zip(*other_splits, strict=True))
            names = [self._get_source(column) for column in columns.tolist()]
            is_lowest_left, is_highest_left = (
                self.probe.transform_numbers(names, columns, bounds) <= thresholds
                for bounds in self.probe.get_search_bounds(names)
            )
            values = np.where(
                is_lowest_left == is_highest_left, MAX_FLOAT, self.probe.invert_thresholds(names, columns, thresholds)
            )
            raw_thresholds |= zip(
                other_splits, map(_RawThreshold, values.tolist(), (~is_lowest_left).tolist()), strict=True
            )
        return raw_thresholds

    def _find_marked_values(self, rows: pd.DataFrame, columns: set[int]) -> dict[int, list[float]]:
        """Return, for each of `columns`, the observed raw values that become the learner's missing-value marker."""
        if self.missing_marker is None:
            return {}
        is_marked, marked_values = self.probe.transform_rows(rows) == self.missing_marker, {}
        for column in columns:
            name = self._get_source(column)
            observed_values = rows[name][is_marked[:, column]].dropna().astype(float).unique().tolist()
            marked_values[column] = [self.missing_marker] if self.probe.is_identity(name, column) else observed_values
        return marked_values

    def _get_source(self, column: int) -> str:
        return self.sources[column] or self._add_component_step(column)

    def build_step(self, name: str, ensemble: FittedEnsemble) -> dict[str, Any]:
        trees = [tree.build_document(partial(self._convert_split, tree)) for tree in ensemble.trees]
        names = sorted({name for tree in trees for name in tree["feature"]})
        categories = {
            name: list(map(format_label, self.adapter.categories[name]))
            for name in names
            if name in self.adapter.categories
        }
        step: dict[str, Any] = {"name": name, "kind": "trees", "trees": trees, "categories": categories}
        step |= {"average": ensemble.average, "intercept": ensemble.intercept}
        if not (optional_names := [name for name in names if name in self.optional_names]):
            return step
        if fill_values := self._find_fill_values(optional_names, trees):
            return step | {"max_missing": 1, "missing": fill_values}
        return step | {"max_missing": 1, "missing": "skip", "required": sorted(set(names) - self.optional_names)}

    def _find_fill_values(self, names: Sequence[str], trees: Sequence[dict[str, list[Any]]]) -> dict[str, float | str]:
        """Return the imputer's value for each of `names`, or {} unless those take a missing value's path in `trees`."""
        fill_values: dict[str, Any] = {}
        for name in names:
            value, labels = self.model.fill_values.get(name), self.adapter.categories.get(name)
            if labels is None and isinstance(value, int | float) and np.isfinite(value):
                fill_values[name] = float(value)
            elif labels is not None and value in labels:
                fill_values[name] = format_label(value)
            else:
                return {}
        is_equivalent = all(
            (fill_values[name] in condition if isinstance(condition, tuple) else fill_values[name] <= condition)
            == missing_left
            for tree in trees
            for name, condition, missing_left in zip(
                tree["feature"], tree["condition"], tree["missing_left"], strict=True
            )
            if name in fill_values
        )
        return fill_values if is_equivalent else {}

    def _convert_split(self, tree: FittedTree, node: int) -> Split:
        column, left, right = int(tree.column[node]), int(tree.left[node]), int(tree.right[node])
        name, threshold = self._get_source(column), float(tree.threshold[node])
        missing_left = bool(self._find_directions(tree, node, self.missing_outputs[column : column + 1])[0])
        condition: float | tuple[str, ...]
        if self.sources[column] is None:
            condition, is_reversed = threshold, False
        elif labels := self.adapter.categories.get(name):
            goes_left = self._find_directions(tree, node, self.label_outputs[: len(labels), column])
            is_reversed = not goes_left.any()
            condition = tuple(
                format_label(labels[index]) for index in np.flatnonzero(goes_left != is_reversed).tolist()
            )
        else:
            condition, is_reversed = self.raw_thresholds[column, threshold]
            if marked_values := self.marked_values.get(column):
                is_marked_lower = bool(tree.missing_left[node]) != is_reversed
                if condition == MAX_FLOAT and len(marked_values) > 1:
                    # A missing indicator is 0 for every observed value.
                    is_reversed = not tree.missing_left[node]
                elif any((value <= condition) != is_marked_lower for value in marked_values):
                    name = self._add_marker_step(name, marked_values, is_lowest=is_marked_lower)
                    condition = min(condition, EXTREME_VALUE / 2)
        return (
            Split(name, condition, right, left, not missing_left)
            if is_reversed
            else Split(name, condition, left, right, missing_left)
        )

    def _find_directions(self, tree: FittedTree, node: int, outputs: FloatArray) -> BoolArray:
        """Return whether each of `outputs`, which are values in the learner's matrix, goes left at `node` of `tree`."""
        if node in tree.category_splits:
            codes, are_codes_left = tree.category_splits[node]
            goes_left = np.isin(outputs, list(codes)) == are_codes_left
        else:
            goes_left = outputs <= tree.threshold[node]
        is_missing = np.isnan(outputs) | ((outputs == self.missing_marker) & (node not in tree.category_splits))
        return np.where(is_missing, tree.missing_left[node], goes_left)

    def _add_marker_step(self, name: str, marked_values: Sequence[float], *, is_lowest: bool) -> str:
        """Return the name of a step that moves the `marked_values` of input `name` below or above every threshold."""
        step_name = f"{name} with {marked_values[0]!r} as {'lowest' if is_lowest else 'highest'}"
        formula = (
            f"where(`{name}` in {list(marked_values)}, {-EXTREME_VALUE if is_lowest else EXTREME_VALUE}, `{name}`)"
        )
        self.input_steps[step_name] = {"name": step_name, "kind": "formula", "formula": formula}
        if name in self.optional_names:
            self.optional_names.add(step_name)
        return step_name

    def _add_component_step(self, column: int) -> str:
        """Return the name of a `linear` step for `column`, which combines several inputs, as in PCA."""
        step_name = f"component_{column + 1}"
        if step_name not in self.input_steps:
            adapter = replace(self.adapter, score=lambda rows: self.probe.transform_rows(rows)[:, column])
            steps = build_linear_steps(adapter)
            if len(steps) != 1:
                raise ValueError(f"Column {column} of the learner's input is not a weighted sum of numeric inputs.")
            self.input_steps[step_name] = steps[0] | {"name": step_name}
        return step_name
