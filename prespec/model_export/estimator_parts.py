"""The encoders, imputers and stored rows inside a scikit-learn pipeline, ensemble or search."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from prespec.model_export.categories import Encoding
from registry.core.base.array_types import FloatArray

_ROW_ATTRIBUTES = ("_fit_X", "X_", "X_fit_", "X_train_", "support_vectors_", "component_indices_")
"""The attributes in which scikit-learn's estimators keep training rows."""


def iter_estimators(model: Any, visited: set[int] | None = None) -> Iterator[Any]:
    """Yield `model` and each estimator or transformer inside it, at any depth.

    `visited` holds the ids of the objects that were already yielded.
    """
    visited = set() if visited is None else visited
    if isinstance(model, list | tuple | dict):
        for member in model.values() if isinstance(model, dict) else model:
            yield from iter_estimators(member, visited)
    elif hasattr(model, "fit") and not isinstance(model, type) and id(model) not in visited:
        visited.add(id(model))
        yield model
        yield from iter_estimators(vars(model), visited)


def split_pipeline(model: Any) -> tuple[list[Any], Any]:
    """Return the transformers that `model` applies when it predicts, and its final learner.

    A hyperparameter search stands for its best estimator. A resampler has no `transform`, and is omitted.
    """
    if hasattr(model, "best_estimator_"):
        return split_pipeline(model.best_estimator_)
    if not hasattr(model, "named_steps"):
        return [], model
    transformers, learner = split_pipeline(model.steps[-1][1])
    return [*(step for _, step in model.steps[:-1] if hasattr(step, "transform")), *transformers], learner


def encode_matrix(inputs: Any, category_lists: Sequence[Sequence[Any]] | None = None) -> FloatArray:
    """Return a learner's `inputs` as a dense matrix, with the codes of each `category` column.

    `category_lists` has the order of each such column's labels, if it is not that of the column's dtype.
    """
    if sparse.issparse(inputs):
        return inputs.toarray().astype(float)
    if not isinstance(inputs, pd.DataFrame):
        return np.asarray(inputs, dtype=float)
    codes = {}
    for index, (name, column) in enumerate(inputs.select_dtypes("category").items()):
        labels = pd.Index(category_lists[index] if category_lists else column.cat.categories)
        codes[str(name)] = np.where(
            (indices := labels.get_indexer(pd.Index(column.astype(object)))) < 0, np.nan, indices
        )
    return inputs.assign(**codes).to_numpy(dtype=float, na_value=np.nan)


def find_row_storing_estimator(model: Any) -> str | None:
    """Return the class name of an estimator in `model` that keeps training rows, if there is one."""
    names = (
        type(estimator).__name__
        for estimator in iter_estimators(model)
        if any(vars(estimator).get(attribute) is not None for attribute in _ROW_ATTRIBUTES)
    )
    return next(names, None)


def list_encodings(model: Any) -> list[Encoding]:
    encodings: list[Encoding] = []
    for attributes in map(vars, iter_estimators(model)):
        categories = attributes.get("categories_", [])
        encodings += zip(attributes.get("feature_names_in_", [None] * len(categories)), categories, strict=False)
    return encodings


def list_imputer_constants(model: Any) -> list[Any]:
    """Return the constants, such as "missing", that an imputer in `model` passes to an encoder."""
    imputers = (
        vars(estimator) for estimator in iter_estimators(model) if vars(estimator).get("strategy") == "constant"
    )
    return [value for attributes in imputers for value in attributes.get("statistics_", ())]


def list_imputer_inputs(model: Any, data: pd.DataFrame) -> list[str]:
    """Return the columns of `data` that an imputer, or a transformer with custom code, in `model` may impute."""
    names: set[str] = set()
    for estimator in iter_estimators(model):
        module, attributes = type(estimator).__module__, vars(estimator)
        is_imputer = module.startswith("sklearn.impute") and "n_features_in_" in attributes
        is_custom = attributes.get("func") or (hasattr(estimator, "transform") and not module.startswith("sklearn."))
        if is_imputer or is_custom:
            inputs = set(attributes.get("feature_names_in_", data.columns))
            names |= min(inputs, set(data.columns))
    return [name for name in data.columns if name in names]


def get_imputer_statistics(model: Any, data: pd.DataFrame) -> dict[str, Any]:
    """Return the fill value of each imputer in `model`, by the column of `data` that it is presumed to replace."""
    fill_values: dict[str, Any] = {}
    for attributes in map(vars, iter_estimators(model)):
        if "statistics_" in attributes:
            names = attributes.get("feature_names_in_", data.columns)
            fill_values.update(zip(names, attributes["statistics_"].tolist(), strict=False))
    return fill_values


def iter_fill_values(model: Any, data: pd.DataFrame) -> Iterator[dict[Any, float]]:
    """Yield candidates for the raw value with which `model` replaces each missing input of `data`.

    The caller verifies them.
    """
    yield get_imputer_statistics(model, data)
    # After a scaler, an imputer's statistics are not in the units of the inputs.
    yield data.astype(float).mean().to_dict()
    yield data.astype(float).median().to_dict()
