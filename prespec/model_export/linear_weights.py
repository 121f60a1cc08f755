"""Recovery of an additive model's weights from its scores, by perturbing one input at a time.

This is independent of scalers, selectors, principal components, encoders and imputers: any combination of them before a
linear model reduces to one weight per numeric input, per label and per missing value.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from prespec.model_export.categories import format_label
from prespec.model_export.model_adapter import ModelAdapter
from prespec.model_export.synthetic_inputs import get_numeric_inputs, join_inputs, mask_inputs
from registry.core.base.array_types import FloatArray

BLOCK_CELLS = 1 << 22
RELATIVE_TOLERANCE = 1e-12
"""A change in the score that is this small, relative to the largest, is rounding error."""


class _Baseline:
    """The model's scores around a baseline specimen.

    That specimen has the mean of each numeric input and the first label of each categorical input.
    """

    def __init__(self, adapter: ModelAdapter) -> None:
        self.adapter, numeric_inputs = adapter, get_numeric_inputs(adapter)
        self.mean, self.sd = numeric_inputs.mean().fillna(0), numeric_inputs.std().fillna(1).replace(0, 1)
        self.score = float(adapter.score(self._build_rows(np.zeros((1, len(self.mean)))))[0])

    def _build_rows(self, shifts: FloatArray, labels: Mapping[str, Sequence[Any]] | None = None) -> pd.DataFrame:
        first_labels = {
            name: (known_labels[:1] or [np.nan]) * len(shifts) for name, known_labels in self.adapter.categories.items()
        }
        numeric_inputs = pd.DataFrame(self.mean.to_numpy() + shifts * self.sd.to_numpy(), columns=self.mean.index)
        return join_inputs(numeric_inputs, {**first_labels, **(labels or {})}, self.adapter.data)

    def measure_shifts(self, names: Sequence[str], shift: float) -> "pd.Series[float]":
        """Return the change in score when each input in `names` alone is shifted by `shift` standard deviations.

        A `shift` of NaN makes the input missing.
        """
        indices, width = self.mean.index.get_indexer(pd.Index(names)), len(self.mean)
        changes, block_size = [np.empty(0)], max(1, BLOCK_CELLS // max(width, 1))
        for start in range(0, len(indices), block_size):
            shifts = np.where(np.arange(width) == indices[start : start + block_size, None], shift, 0)
            changes.append(self.adapter.score(self._build_rows(shifts)) - self.score)
        return pd.Series(np.concatenate(changes), index=list(names))

    def measure_labels(self, name: str) -> FloatArray:
        """Return the change in score for each label of input `name` and, last, for a missing value if it is imputed."""
        labels = self.adapter.categories[name]
        labels = [*labels, *labels[:1]] if name in self.adapter.imputed_inputs else labels
        if not labels:
            return np.zeros(1)
        rows = self._build_rows(np.zeros((len(labels), len(self.mean))), {name: labels})
        is_missing = np.arange(len(labels))[:, None] == len(self.adapter.categories[name])
        return self.adapter.score(mask_inputs(rows, [name], is_missing) if is_missing.any() else rows) - self.score


def build_linear_steps(adapter: ModelAdapter) -> list[dict[str, Any]]:
    """Return the steps that the model of `adapter` would have if it were additive.

    Return no steps if no input changes its score.
    """
    baseline = _Baseline(adapter)
    changes = baseline.measure_shifts(list(baseline.mean.index), 1)
    tolerance = RELATIVE_TOLERANCE * np.abs([baseline.score, *changes]).max()
    weights = (changes / baseline.sd)[changes.abs() > tolerance]
    imputed_weights = weights[weights.index.isin(adapter.imputed_inputs)]
    # This is the value that scores as a missing one does. It is the imputer's, unless the model has missing indicators.
    fill_values = (
        baseline.mean[imputed_weights.index]
        + baseline.measure_shifts(list(imputed_weights.index), np.nan) / imputed_weights
    )
    intercept = baseline.score - (weights * baseline.mean).sum()
    steps: list[dict[str, Any]] = []
    if len(weights):
        steps.append({"name": "numbers", "kind": "linear", "weights": _round_values(weights)})
    if len(imputed_weights):
        steps[0] |= {"max_missing": 1, "missing": _round_values(fill_values)}
    terms = [str(step["name"]) for step in steps] or [repr(_round_value(intercept))]
    if steps:
        steps[0]["intercept"] = _round_value(intercept)
    for name, labels in adapter.categories.items():
        if np.abs(effects := baseline.measure_labels(name)).max() <= tolerance:
            continue
        if name in adapter.imputed_inputs:
            terms.append(f"imputed_category_{len(terms)}")
            steps.append({"name": terms[-1]} | _build_imputed_category_step(name, labels, effects, tolerance))
        else:
            terms.append(_format_category(name, labels, effects))
    if len(terms) > 1:
        return [*steps, {"name": "score", "kind": "formula", "formula": " + ".join(terms)}]
    return [step | {"name": "score"} for step in steps]


def _build_imputed_category_step(
    name: str, labels: Sequence[Any], effects: FloatArray, tolerance: float
) -> dict[str, Any]:
    """Return a `formula` step for input `name`, whose `effects` are those of its `labels` and of a missing value.

    The step imputes the label whose effect is within `tolerance` of a missing value's, if there is one.
    """
    step = {"kind": "formula", "max_missing": 1}
    if len(labels) > 1 and len(indices := np.flatnonzero(np.abs(effects[:-1] - effects[-1]) <= tolerance)) == 1:
        return step | {
            "formula": _format_category(name, labels, effects[:-1]),
            "missing": {name: format_label(labels[indices[0]])},
        }
    return step | {"formula": _format_imputed_category(name, labels, effects), "missing": "skip"}


def _format_category(name: str, labels: Sequence[Any], effects: FloatArray) -> str:
    """Return a formula that maps each of the `labels` of input `name` to its entry in `effects`.

    The formula divides by a 0/1 membership test, so that an unknown label gives a missing score.
    """
    quoted_labels = [_quote_label(label) for label in labels]
    pairs = zip(quoted_labels[1:], effects[1:], strict=True)
    terms = [f"{_round_value(effect)!r} * (`{name}` == {label})" for label, effect in pairs]
    return f"({' + '.join(terms)}) / (`{name}` in [{', '.join(quoted_labels)}])"


def _format_imputed_category(name: str, labels: Sequence[Any], effects: FloatArray) -> str:
    """Return a formula that maps each of the `labels` of input `name` to its entry in `effects`.

    A missing value gets the last entry of `effects`, because the formula's `min` and `max` ignore missing arguments.
    """
    quoted_labels = [_quote_label(label) for label in labels]
    pairs = zip(quoted_labels, effects[:-1] - effects[-1], strict=True)
    terms = [f"{_round_value(effect)!r} * max(`{name}` == {label}, 0)" for label, effect in pairs]
    return (
        f"({' + '.join([repr(_round_value(effects[-1])), *terms])}) / min(`{name}` in [{', '.join(quoted_labels)}], 1)"
    )


def _quote_label(label: Any) -> str:
    text = format_label(label)
    return f'"{text}"' if "'" in text else f"'{text}'"


def _round_values(coefficients: "pd.Series[float]") -> dict[str, float]:
    return {str(name): _round_value(value) for name, value in coefficients.items()}


def _round_value(value: float) -> float:
    return float(f"{value:.12g}")
