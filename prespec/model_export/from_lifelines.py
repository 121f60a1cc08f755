"""Export adapter for a lifelines Cox model."""

import math
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from prespec.model_export.categories import Encoding, find_categories
from prespec.model_export.horizons import locate_horizons
from prespec.model_export.model_adapter import ModelAdapter, make_export_error


def adapt_cox_model(model: Any, data: pd.DataFrame, horizons: Sequence[str], unit: str | None) -> ModelAdapter:
    """Return an adapter for the CoxPHFitter `model`, with baseline survival at `horizons`.

    `data` is the frame that it was fitted on, and `unit` is that of its durations. lifelines centres the inputs
    implicitly, so its baseline is that of the mean patient. The exported score equals lifelines' score, with the
    centring in the intercept, so that risk is 1 − S₀ ^ exp(score). Moving the centring into S₀ would round S₀ to 0 or 1
    for inputs that are far from zero.
    """
    if type(model).__name__ != "CoxPHFitter" or model.baseline_estimation_method != "breslow":
        raise make_export_error(
            "A lifelines `model` must be a CoxPHFitter with a Breslow baseline, "
            f"got {type(model).__name__} with baseline {getattr(model, 'baseline_estimation_method', None)!r}.",
            "Write signature.yaml manually.",
        )
    if not hasattr(model, "params_"):
        raise make_export_error("`model` has not been fitted.", "Call `model.fit` first.")
    strata = [model.strata] if isinstance(model.strata, str) else list(model.strata or ())
    non_input_columns = (
        model.duration_col,
        model.event_col,
        model.weights_col,
        model.cluster_col,
        model.entry_col,
        *strata,
    )
    inputs = data[[name for name in data.columns if name not in non_input_columns]]
    risk = {"kind": "cox", "baseline_survival": _compute_baseline_survival(model, horizons, unit)} if horizons else None
    categories = find_categories(inputs, _list_encodings(model))
    return ModelAdapter(inputs, lambda rows: model.predict_log_partial_hazard(rows).to_numpy(), risk, categories)


def _list_encodings(model: Any) -> list[Encoding]:
    """Return the levels of each categorical term in the formula of `model`, such as `grade` or `C(site)`."""
    states = getattr(model.regressors.mappings["beta_"], "encoder_state", {})
    return [
        (re.sub(r"^C\(\s*`?|`?\s*[,)].*$", "", term), state["categories"])
        for term, (_, state) in states.items()
        if "categories" in state
    ]


def _compute_baseline_survival(model: Any, horizons: Sequence[str], unit: str | None) -> dict[str, float]:
    if model.strata:
        raise make_export_error(
            "A stratified model has no single baseline hazard.", "Omit `horizons` to export the score alone."
        )
    hazard = model.baseline_cumulative_hazard_.iloc[:, 0]
    indices = locate_horizons(horizons, unit, hazard.index.to_numpy(), hazard.to_numpy() > 0)
    return {horizon: math.exp(-hazard.iloc[index]) for horizon, index in indices.items()}
