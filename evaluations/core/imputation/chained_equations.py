"""Chained equations by scikit-learn's `IterativeImputer`, with predictive mean matching as each equation."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from registry.core.base.array_types import FloatArray

CYCLE_COUNT = 10
DONOR_COUNT = 5
RIDGE_PENALTY = 1.0
"""The penalty on standardized predictors. It has the weight of one patient, and makes collinear ones harmless."""
FIRST_CATEGORY_CODE = 2
"""Numbers are scaled into [−1, 1], and categories are coded from this value.

`IterativeImputer` does not tell its estimator which columns it passes, so a column's values must show its type.
"""


class _MeanMatcher(BaseEstimator):
    """Predictive mean matching on resampled donors, which approximates a posterior draw (Rubin and Schenker 1986).

    scikit-learn's default, `BayesianRidge`, draws each patient independently. That omits the uncertainty of the
    coefficients, so Rubin's intervals are too narrow. It also imputes impossible values, and cannot impute categories.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def __sklearn_clone__(self) -> Self:
        # A copy of `rng` would repeat the same draws in every cycle.
        return self

    def fit(self, predictors: FloatArray, target: FloatArray) -> Self:
        rows = self.rng.integers(len(target), size=len(target))
        self._donor_predictors, self._donor_values = predictors[rows], target[rows]
        return self

    def predict(self, predictors: FloatArray, return_std: bool) -> tuple[FloatArray, FloatArray]:
        """Return a donor's value for each row of `predictors`, with an SD of 0 because it is already a random draw."""
        donor_count = len(self._donor_values)
        design = _expand_categories(np.vstack([self._donor_predictors, predictors]))
        design = (design - design[:donor_count].mean(axis=0)) / np.maximum(design.std(axis=0), 1e-12)
        donor_design, responses = design[:donor_count], _expand_categories(self._donor_values[:, None])
        gram_matrix = donor_design.T @ donor_design + RIDGE_PENALTY * np.eye(design.shape[1])
        means = design @ np.linalg.solve(gram_matrix, donor_design.T @ responses)
        # Without noise, all patients with tied means would share the same few donors.
        means += self.rng.normal(scale=1e-7 * responses.std() or 1.0, size=means.shape)
        _, nearest_donors = KDTree(means[:donor_count]).query(means[donor_count:], DONOR_COUNT)
        donors = nearest_donors[np.arange(len(predictors)), self.rng.integers(DONOR_COUNT, size=len(predictors))]
        return self._donor_values[donors], np.zeros(len(predictors))


def _expand_categories(matrix: FloatArray) -> FloatArray:
    """Return `matrix` with each column of category codes replaced by one indicator column per code."""
    is_category = matrix[0] >= FIRST_CATEGORY_CODE
    indicators = (column[:, None] == np.unique(column) for column in matrix.T[is_category])
    return np.hstack([matrix[:, ~is_category], *indicators])


def _get_scale_exponent(variable: "pd.Series[Any]") -> int:
    """Return the power of two that scales `variable` into [−1, 1]. Scaling by it is exact, so it can be undone."""
    return int(np.frexp(variable.abs().max())[1])


def _encode_variable(variable: "pd.Series[Any]") -> FloatArray:
    if isinstance(variable.dtype, pd.CategoricalDtype):
        return np.where(variable.isna(), np.nan, variable.cat.codes.to_numpy(float) + FIRST_CATEGORY_CODE)
    return np.ldexp(variable.to_numpy(float), -_get_scale_exponent(variable))


def _decode_variable(encoded_values: FloatArray, variable: "pd.Series[Any]") -> "pd.Series[Any]":
    if isinstance(variable.dtype, pd.CategoricalDtype):
        codes = (encoded_values - FIRST_CATEGORY_CODE).astype(int)
        return pd.Series(pd.Categorical.from_codes(codes.tolist(), dtype=variable.dtype), variable.index)
    return pd.Series(np.ldexp(encoded_values, _get_scale_exponent(variable)), variable.index)


def iter_imputations(
    targets: pd.DataFrame, predictors: Sequence["pd.Series[Any]"], dataset_count: int, seed: int
) -> Iterator[dict[str, "pd.Series[Any]"]]:
    """Yield `dataset_count` independent completions of the columns of `targets`, keyed by name.

    Each column is imputed from the others and from `predictors`, which have the same rows. Every column needs at least
    DONOR_COUNT observed values. `seed` determines the result.
    """
    matrix = np.column_stack(
        [_encode_variable(variable) for variable in (*(targets[name] for name in targets), *predictors)]
    )
    # One incomplete column has nothing to converge to.
    cycle_count = CYCLE_COUNT if np.isnan(matrix).any(axis=0).sum() > 1 else 1
    for index in range(dataset_count):
        imputer = IterativeImputer(
            _MeanMatcher(np.random.default_rng([seed, index, 1])),
            sample_posterior=True,
            max_iter=cycle_count,
            skip_complete=True,
            random_state=0,
        )
        columns = imputer.fit_transform(matrix).T
        yield {
            str(name): _decode_variable(column, targets[name]) for name, column in zip(targets, columns, strict=False)
        }
