"""The trees and risks of scikit-survival's models, read from their fitted attributes without importing it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from prespec.model_export.horizons import locate_horizons
from prespec.model_export.model_adapter import ModelAdapter, make_export_error
from registry.core.base.array_types import FloatArray
from registry.core.signatures.tree_conversion import FittedEnsemble, read_sklearn_tree

RISK_STEP_NAME = "event_risk"
_HAZARD_INDEX, _SURVIVAL_INDEX = 0, 1
"""The last axis of a survival tree's `value`, which is indexed by node, time and curve."""


def read_survival_forest(learner: Any) -> FittedEnsemble | None:
    """Return the trees of the risk score of `learner`, or None unless it is a survival tree or forest.

    The score is the cumulative hazard summed over the event times. With `low_memory`, the trees store only that sum.
    """
    if not hasattr(learner, "is_event_time_"):
        return None
    if getattr(learner, "low_memory", False):
        return _build_forest(learner, lambda curves: curves[:, 0, 0])
    return _build_forest(learner, lambda curves: curves[:, learner.is_event_time_, _HAZARD_INDEX].sum(axis=1))


def _build_forest(learner: Any, summarize_curves: Callable[[FloatArray], FloatArray]) -> FittedEnsemble:
    structures = [member.tree_ for member in getattr(learner, "estimators_", [learner])]
    return FittedEnsemble([read_sklearn_tree(tree, summarize_curves(tree.value)) for tree in structures], average=True)


def add_survival_risk(
    adapter: ModelAdapter,
    learner: Any,
    transform: Callable[[pd.DataFrame], Any],
    horizons: Sequence[str],
    unit: str | None,
) -> ModelAdapter:
    """Return `adapter` with the risk that `learner` predicts at `horizons`, its durations being in `unit`.

    `transform` maps raw inputs to those of `learner`.
    """
    if not hasattr(learner, "predict_survival_function") or getattr(learner, "low_memory", False):
        raise make_export_error(
            f"`horizons` requires a model that predicts survival curves, and this {type(learner).__name__} does not.",
            "Omit `horizons` to export the score alone.",
        )

    def predict_survival(rows: pd.DataFrame) -> FloatArray:
        return learner.predict_survival_function(transform(rows), return_array=True)

    rows = adapter.data.dropna() if not adapter.can_score(adapter.data) else adapter.data
    survival = predict_survival(rows)
    indices = locate_horizons(horizons, unit, learner.unique_times_, np.asarray((survival < 1).any(axis=0)))
    if adapter.trees and hasattr(learner, "is_event_time_"):
        if len(indices) > 1:
            message = f"A survival forest's risk can be exported at one horizon, got {len(indices)}."
            raise make_export_error(message, "Set `horizons` to the study's main horizon.")
        [(horizon, index)] = indices.items()
        risk_ensemble = _build_forest(learner, lambda curves: 1 - curves[:, index, _SURVIVAL_INDEX])
        return replace(
            adapter,
            risk={"kind": "probability", "from": RISK_STEP_NAME, "at": horizon},
            trees=replace(adapter.trees, risk_ensemble=risk_ensemble),
            predict_risk=lambda rows: 1 - predict_survival(rows)[:, index],
        )
    scores, survival = adapter.score(rows), survival[:, list(indices.values())]
    median_row = np.argsort(scores)[len(scores) // 2]
    baseline = survival[median_row] ** np.exp(-scores[median_row])
    if not np.allclose(baseline ** np.exp(scores)[:, None], survival, rtol=0, atol=1e-6):
        raise make_export_error(
            "The model's survival curves are not of the form S₀ ^ exp(score) in double precision.",
            "Centre its inputs, or omit `horizons` to export the score alone.",
        )
    return replace(
        adapter, risk={"kind": "cox", "baseline_survival": dict(zip(indices, baseline.tolist(), strict=True))}
    )
