"""The trees of a fitted XGBoost model, read from its JSON form."""

import json
import math
from typing import Any, Literal

import numpy as np

from prespec.model_export.estimator_parts import encode_matrix
from registry.core.signatures.tree_conversion import FittedEnsemble, FittedTree, widen_float32_thresholds

_LINK_BY_OBJECTIVE: dict[str, Literal["logit", "log"]] = {
    "binary:logistic": "logit",
    "reg:logistic": "logit",
    "count:poisson": "log",
    "reg:gamma": "log",
    "reg:tweedie": "log",
    "survival:cox": "log",
    "survival:aft": "log",
}


def get_xgboost_objective(booster: Any) -> str:
    return json.loads(booster.save_config())["learner"]["objective"]["name"]


def read_xgboost_ensemble(booster: Any, estimator: Any) -> FittedEnsemble | None:
    """Return the trees of `booster`, or None if it is linear. `estimator` has its prediction settings."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    settings = learner["gradient_booster"]
    model = settings.get("gbtree", settings)["model"]
    if "trees" not in model:
        return None
    documents = model["trees"]
    # After early stopping, the scikit-learn interface predicts with the trees up to the best iteration.
    if hasattr(estimator, "best_iteration"):
        documents = documents[: model["iteration_indptr"][estimator.best_iteration + 1]]
    weights = settings.get("weight_drop") or model.get("weight_drop") or [1] * len(documents)
    link: Literal["identity", "logit", "log"] = _LINK_BY_OBJECTIVE.get(learner["objective"]["name"], "identity")
    base_score = float(learner["learner_model_param"]["base_score"].strip("[]").split(",")[0])
    if link != "identity":
        base_score = math.log(base_score / (1 - base_score) if link == "logit" else base_score)
    missing_marker = getattr(estimator, "missing", None)
    return FittedEnsemble(
        list(map(_read_tree, documents, weights)),
        intercept=base_score,
        link=link,
        encode=encode_matrix,
        missing_marker=None if missing_marker is None or math.isnan(missing_marker) else missing_marker,
        is_sparse_zero_missing=True,
    )


def _read_tree(document: dict[str, Any], weight: float) -> FittedTree:
    # `split_conditions` has the value at a leaf. At a split, a value goes left if it is strictly below the condition.
    conditions = np.array(document["split_conditions"], dtype=np.float32)
    segments = zip(
        document["categories_nodes"], document["categories_segments"], document["categories_sizes"], strict=True
    )
    return FittedTree(
        np.array(document["split_indices"]),
        widen_float32_thresholds(np.nextafter(conditions, np.float32(-np.inf)).astype(float)),
        np.array(document["left_children"]),
        np.array(document["right_children"]),
        np.array(document["default_left"], dtype=bool),
        weight * conditions.astype(float),
        {node: (frozenset(document["categories"][start : start + size]), False) for node, start, size in segments},
    )
