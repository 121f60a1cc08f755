"""The trees of a fitted LightGBM model, read from its dump."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from prespec.model_export.categories import Encoding
from prespec.model_export.estimator_parts import encode_matrix
from registry.core.signatures.tree_conversion import FittedEnsemble, FittedTree


def read_lightgbm_ensemble(booster: Any) -> FittedEnsemble:
    dump = booster.dump_model()
    objective, *options = dump.get("objective", "custom").split()
    slope = next((float(option.removeprefix("sigmoid:")) for option in options if option.startswith("sigmoid:")), 1)
    node_lists = [_list_nodes(tree["tree_structure"]) for tree in dump["tree_info"]]
    has_log_link = objective in ("poisson", "gamma", "tweedie")
    return FittedEnsemble(
        [_read_tree(nodes, slope) for nodes in node_lists],
        average=dump["average_output"],
        link="logit" if objective in ("binary", "cross_entropy") else "log" if has_log_link else "identity",
        encode=partial(encode_matrix, category_lists=booster.pandas_categorical),
        missing_marker=0 if any(node.get("missing_type") == "Zero" for nodes in node_lists for node in nodes) else None,
    )


def list_lightgbm_encodings(booster: Any, data: pd.DataFrame) -> list[Encoding]:
    """Return the columns of `data`, the input of `booster`, that it treats as categories, with their values."""
    feature_infos = booster.dump_model(num_iteration=1)["feature_infos"]
    return [
        (name, list(data[name].dropna().unique()))
        for name, feature in zip(data.columns, booster.feature_name(), strict=True)
        if feature_infos.get(feature, {}).get("values")
    ]


def _list_nodes(root: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the nodes under `root` in breadth-first order, so that the children of split k are 2k + 1 and 2k + 2."""
    nodes = [root]
    for node in nodes:
        if "left_child" in node:
            nodes += [node["left_child"], node["right_child"]]
    return nodes


def _read_tree(nodes: list[dict[str, Any]], slope: float) -> FittedTree:
    is_split = np.array(["left_child" in node for node in nodes])
    left = np.where(is_split, 2 * np.cumsum(is_split) - 1, -1)
    category_splits = {
        index: (frozenset(map(int, str(node["threshold"]).split("||"))), True)
        for index, node in enumerate(nodes)
        if node.get("decision_type") == "=="
    }
    thresholds = np.array(
        [0 if index in category_splits else node.get("threshold", 0) for index, node in enumerate(nodes)], dtype=float
    )
    # A split that saw no missing value in fitting treats one as 0.
    is_nan_zero = np.array([node.get("missing_type") == "None" for node in nodes])
    missing_left = np.where(is_nan_zero, thresholds >= 0, [node.get("default_left", False) for node in nodes])
    missing_left[list(category_splits)] = False
    return FittedTree(
        np.array([node.get("split_feature", 0) for node in nodes]),
        thresholds,
        left,
        left + 1,
        missing_left,
        slope * np.array([node.get("leaf_value", 0) for node in nodes], dtype=float),
        category_splits,
    )
