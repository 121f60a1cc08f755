"""Export adapters for an estimator, pipeline or hyperparameter search that has scikit-learn's interface."""

import base64
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from prespec.model_export.boosters import find_booster, is_xgboost_aft, read_booster_ensemble, wrap_booster
from prespec.model_export.categories import find_categories, list_text_columns
from prespec.model_export.estimator_parts import (
    get_imputer_statistics,
    iter_fill_values,
    list_encodings,
    list_imputer_constants,
    list_imputer_inputs,
    split_pipeline,
)
from prespec.model_export.from_lightgbm import list_lightgbm_encodings
from prespec.model_export.from_sksurv import add_survival_risk, read_survival_forest
from prespec.model_export.model_adapter import IMPUTATION_HINT, ModelAdapter, TreeModel, make_export_error
from prespec.model_export.synthetic_inputs import simulate_inputs
from registry.core.base.array_types import FloatArray
from registry.core.signatures.tree_conversion import FittedEnsemble, read_sklearn_ensemble
from registry.core.steps.onnx import DATA_URI_PREFIX


def adapt_estimator(
    model: Any, data: pd.DataFrame, event: Any, horizons: Sequence[str], unit: str | None
) -> list[ModelAdapter]:
    """Return one adapter per candidate export of `model`, preferred first: trees, decision function, probability.

    `data` is the frame that it was fitted on, and `event` is the class that means the event. A survival model gives a
    risk at `horizons`, and `unit` is that of its durations.
    """
    model = wrap_booster(model)
    if not hasattr(model, "n_features_in_"):
        raise make_export_error(
            f"`model` ({type(model).__name__}) is not a fitted scikit-learn or lifelines model.",
            "Call `model.fit` first.",
        )
    names = _get_feature_names(model, data)
    data = data if names is None else data[names]
    transformers, learner = split_pipeline(model)

    def convert_rows(rows: pd.DataFrame) -> Any:
        return rows.to_numpy() if names is None else rows

    def transform_rows(rows: pd.DataFrame) -> Any:
        return reduce(lambda inputs, transformer: transformer.transform(inputs), transformers, convert_rows(rows))

    def wrap_method(method: str) -> Callable[[pd.DataFrame], FloatArray]:
        return lambda rows: np.asarray(getattr(model, method)(convert_rows(rows)), dtype=float)

    encodings = list_encodings(model)
    if not transformers and (booster := find_booster(learner, "lightgbm")) is not None:
        encodings += list_lightgbm_encodings(booster, data)
    categories = find_categories(data, encodings, list_imputer_constants(model))
    adapter = ModelAdapter(
        data,
        lambda rows: wrap_method("predict")(rows).reshape(len(rows)),
        None,
        categories,
        list_imputer_inputs(model, data),
        model,
    )
    is_classifier = hasattr(model, "classes_")
    event_index = _get_event_index(event, model.classes_.tolist()) if is_classifier else 1
    predicts_time = is_xgboost_aft(learner) or not getattr(learner, "_predict_risk_score", True)
    if is_classifier:
        adapters = _adapt_classifier(adapter, wrap_method, event_index)
    elif predicts_time:
        # A longer survival time means a lower risk.
        adapters = [replace(adapter, score=lambda rows: -np.log(adapter.score(rows)), estimator=None)]
    else:
        adapters = [adapter]
    if ensemble := _read_ensemble(learner, is_reversed=predicts_time or not event_index):
        trees = TreeModel(ensemble, transform_rows, get_imputer_statistics(model, data))
        adapters.insert(0, replace(adapters[-1], trees=trees))
    if horizons:
        return [add_survival_risk(adapters[0], learner, transform_rows, horizons, unit)]
    return adapters


def _read_ensemble(learner: Any, *, is_reversed: bool) -> FittedEnsemble | None:
    """Return the trees of `learner`, or None if it is not a tree ensemble.

    If `is_reversed`, they give a classifier's probability of its first class, or else minus the log of the prediction.
    """
    ensemble = read_booster_ensemble(learner) or read_survival_forest(learner) or read_sklearn_ensemble(learner)
    if ensemble is None or not is_reversed:
        return ensemble
    if not hasattr(learner, "classes_"):
        return replace(ensemble.negate_scores(), link="identity")
    return ensemble.negate_scores() if ensemble.link == "logit" else replace(ensemble.negate_scores(), intercept=1)


def _get_feature_names(model: Any, data: pd.DataFrame) -> list[str] | None:
    """Return the columns of `data` that `model` reads, in its order, or None if it was fitted on an array."""
    names = getattr(model, "feature_names_in_", None)
    # LightGBM invents names for an array's columns, and replaces the spaces in other names.
    if names is not None and list(names) != [f"Column_{index}" for index in range(len(names))]:
        column_by_name = {column.replace(" ", "_"): column for column in data.columns} | {
            column: column for column in data.columns
        }
        if not (absent_names := set(names) - column_by_name.keys()):
            return [column_by_name[name] for name in names]
        mismatch = f"it has no column {min(absent_names)!r}"
    elif len(data.columns) == model.n_features_in_:
        return None
    else:
        mismatch = f"expected {model.n_features_in_:,} columns, got {len(data.columns):,}"
    raise make_export_error(
        f"`data` lacks some of the model's features: {mismatch}.", "Pass the DataFrame that it was fitted on."
    )


def _adapt_classifier(
    prediction_adapter: ModelAdapter,
    wrap_method: Callable[[str], Callable[[pd.DataFrame], FloatArray]],
    event_index: int,
) -> list[ModelAdapter]:
    """Return the adapters for the class at `event_index` of the estimator of `prediction_adapter`.

    `wrap_method` converts the name of one of its methods to a function of raw inputs.
    """
    model = prediction_adapter.estimator

    def compute_decision_score(rows: pd.DataFrame) -> FloatArray:
        return wrap_method("decision_function")(rows) * (1 if event_index else -1)

    def compute_probability(rows: pd.DataFrame) -> FloatArray:
        return wrap_method("predict_proba")(rows)[:, event_index]

    if not hasattr(model, "predict_proba"):
        return [replace(prediction_adapter, score=compute_decision_score)]
    probability_adapter = replace(prediction_adapter, score=compute_probability, risk={"kind": "probability"})
    synthetic_rows = simulate_inputs(prediction_adapter, 100, sd_factor=1)
    is_logistic = (
        hasattr(model, "decision_function")
        and probability_adapter.can_score(synthetic_rows)
        and np.allclose(
            0.5 + np.tanh(compute_decision_score(synthetic_rows) / 2) / 2,
            compute_probability(synthetic_rows),
            rtol=0,
            atol=1e-9,
        )
    )
    decision_adapter = replace(
        prediction_adapter, score=compute_decision_score, risk={"kind": "logistic"}, estimator=None
    )
    return [decision_adapter, probability_adapter] if is_logistic else [probability_adapter]


def _get_event_index(event: Any, classes: list[Any]) -> int:
    """Return the index of `event` in `classes`.

    scikit-learn sorts its classes, so for 'relapse' and 'well' the default score would be reversed.
    """
    if len(classes) != 2:
        raise make_export_error(f"The model has {len(classes)} classes.", "Fit it on two classes: event and no event.")
    if event is None and classes in ([0, 1], [-1, 1]):
        return 1
    if event not in classes:
        raise make_export_error(
            "Cannot determine which class is the event.", f"Set `event` to {classes[0]!r} or {classes[1]!r}."
        )
    return classes.index(event)


_ONNX_OPSETS = {"": 21, "ai.onnx.ml": 3}
"""Versions that the oldest supported ONNX Runtime loads. skl2onnx's default follows the installed `onnx` instead."""


def iter_onnx_steps(adapter: ModelAdapter) -> Iterator[list[dict[str, Any]]]:
    """Yield the estimator of `adapter` as an `onnx` step, for each candidate score output and each imputation."""
    if adapter.estimator is None or list_text_columns(adapter.data):
        return
    if not importlib.util.find_spec("skl2onnx"):
        raise make_export_error("The model is not linear, so it needs ONNX.", "Install `prespec[onnx]`.")
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

    inputs = list(adapter.data.columns)
    try:
        input_types = [("inputs", FloatTensorType([None, len(inputs)]))]
        model = convert_sklearn(adapter.estimator, "model", input_types, target_opset=_ONNX_OPSETS)
    except (RuntimeError, ValueError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        hint = IMPUTATION_HINT if adapter.imputed_inputs else "Use only estimators that skl2onnx supports."
        raise make_export_error(f"The model is not linear, and skl2onnx cannot convert it ({cause}).", hint) from error
    content = DATA_URI_PREFIX + base64.b64encode(model.SerializeToString()).decode()
    step = {"name": "score", "kind": "onnx", "model": content, "inputs": inputs, "output": model.graph.output[-1].name}
    for missing_options in _iter_missing_options(adapter):
        for index in (1, 0) if hasattr(adapter.estimator, "classes_") else (0,):
            yield [step | missing_options | {"index": index}]


def _iter_missing_options(adapter: ModelAdapter) -> Iterator[dict[str, Any]]:
    """Yield candidates for the step keys that fill in each imputed input of `adapter`."""
    if not adapter.imputed_inputs:
        yield {}
        return
    for fill_values in iter_fill_values(adapter.estimator, adapter.data):
        # An imputer drops a column that was always missing, so its fill value is irrelevant.
        missing = {name: float(np.nan_to_num(fill_values.get(name, 0))) for name in adapter.imputed_inputs}
        yield {"max_missing": 1, "missing": missing}
