"""Penalized logistic and Cox regression by the proximal Newton method with an active set.

The objective is glmnet's: loss / n + Σ (l1 |w| + l2 w² / 2). The per-fit overhead of scikit-learn or lifelines is
several times the cost of a fit here, and one cross-validation runs tens of thousands of fits.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from evaluations.core.stats.jit import compile_kernel
from evaluations.core.training.likelihood import Likelihood
from registry.core.base.array_types import FloatArray

STABILIZING_PENALTY = 1e-9
"""Ridge penalty on nominally unpenalized terms. It keeps them finite under separation and collinearity."""
CONVERGENCE_TOLERANCE = 1e-7
"""Newton's method stops when the gain per patient is below this. The final step is applied, squaring the error."""
MAX_STEPS = 100
MAX_SWEEPS = 5_000
MIN_ACTIVE_SET_GROWTH = 30


def fit_penalized(
    fixed_columns: FloatArray,
    features: FloatArray,
    likelihood: Likelihood,
    penalties: tuple[float, ...],
    l1_ratio: float,
) -> list[FloatArray]:
    """Return the weights of the unpenalized `fixed_columns` and then of `features`, for each of `penalties`.

    `likelihood` defines the loss. `l1_ratio` is the L1 fraction of each penalty: 0 for ridge and 1 for the lasso.
    """
    patient_count, feature_count = features.shape
    if l1_ratio == 0 and feature_count > patient_count:
        return _fit_in_row_space(fixed_columns, features, likelihood, penalties)
    design = np.hstack([fixed_columns, features])
    is_feature = np.arange(design.shape[1]) >= fixed_columns.shape[1]
    weights = np.zeros(design.shape[1])
    weight_path = []
    for penalty in penalties:
        l1 = patient_count * penalty * l1_ratio * is_feature
        l2 = patient_count * np.where(is_feature, penalty * (1 - l1_ratio), STABILIZING_PENALTY)
        weights = _minimize_objective(design, likelihood, l1, l2, weights)
        weight_path.append(weights)
    return weight_path


def _fit_in_row_space(
    fixed_columns: FloatArray, features: FloatArray, likelihood: Likelihood, penalties: tuple[float, ...]
) -> list[FloatArray]:
    """Fit ridge regression with more features than patients as an equivalent n × n problem.

    The ridge solution lies in the row space of `features`. `fixed_columns`, `likelihood`, `penalties` and the result
    are as in `fit_penalized`.
    """
    gram_matrix = features @ features.T
    # Centered rows are linearly dependent. Add jitter so that the Cholesky decomposition exists.
    gram_matrix[np.diag_indices_from(gram_matrix)] += 1e-10 * features.shape[1]
    cholesky_factor = np.linalg.cholesky(gram_matrix).astype(float, copy=False)
    fixed_count = fixed_columns.shape[1]
    return [
        np.concatenate([weights[:fixed_count], np.linalg.solve(cholesky_factor.T, weights[fixed_count:]) @ features])
        for weights in fit_penalized(fixed_columns, cholesky_factor, likelihood, penalties, l1_ratio=0)
    ]


def _minimize_objective(
    design: FloatArray, likelihood: Likelihood, l1: FloatArray, l2: FloatArray, initial_weights: FloatArray
) -> FloatArray:
    """Return the weights of `design` that minimize the loss of `likelihood` plus the penalties `l1` and `l2`.

    Start from `initial_weights`, and add columns that violate the KKT conditions to the active set until none does.
    """
    weights = initial_weights.copy()
    is_active = (l1 == 0) | (weights != 0)
    while True:
        columns = design[:, is_active]
        weights[is_active] = _run_newton(columns, likelihood, l1[is_active], l2[is_active], weights[is_active])
        kkt_violations = np.abs(likelihood.compute_residuals(columns @ weights[is_active]) @ design) - l1
        violating_indices = np.flatnonzero(~is_active & (kkt_violations > 0))
        if not len(violating_indices):
            return weights
        ranked_indices = violating_indices[np.argsort(-kkt_violations[violating_indices], kind="stable")]
        is_active[ranked_indices[: max(MIN_ACTIVE_SET_GROWTH, np.count_nonzero(weights))]] = True


def _run_newton(
    design: FloatArray, likelihood: Likelihood, l1: FloatArray, l2: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the weights of `design` after at most `MAX_STEPS` Newton steps from `weights`, with step halving.

    The objective is the loss of `likelihood` plus the per-column penalties `l1` and `l2`.
    """

    def evaluate_objective(trial_weights: FloatArray) -> tuple[FloatArray, float]:
        predictor = design @ trial_weights
        return predictor, likelihood.compute_loss(predictor) + float(
            l1 @ np.abs(trial_weights) + (l2 * trial_weights) @ trial_weights / 2
        )

    if not len(weights):
        return weights
    is_sparse = l1.any()
    predictor, objective = evaluate_objective(weights)
    for _ in range(MAX_STEPS):
        negative_gradient = likelihood.compute_residuals(predictor) @ design - l2 * weights
        hessian = likelihood.compute_information(design, predictor)
        hessian.flat[:: len(l2) + 1] += l2
        step = (
            _compute_proximal_step(hessian, negative_gradient, l1, weights)
            if is_sparse
            else _solve_newton_step(hessian, negative_gradient)
        )
        if step @ hessian @ step < CONVERGENCE_TOLERANCE * len(design):
            return weights + step
        while (trial_result := evaluate_objective(weights + step))[1] > objective:
            step /= 2
        weights, (predictor, objective) = weights + step, trial_result
    return weights


def _solve_newton_step(hessian: FloatArray, negative_gradient: FloatArray) -> FloatArray:
    """Solve `hessian @ step = negative_gradient` for the Newton step, by Cholesky decomposition.

    Return zeros if `hessian` is not numerically positive definite. In that case the likelihood is flat, so no step
    improves it.
    """
    _, step, error_code = dposv(hessian, negative_gradient, lower=True)
    return np.zeros(len(negative_gradient)) if error_code else step


@compile_kernel
def _compute_proximal_step(
    hessian: FloatArray, negative_gradient: FloatArray, l1: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the step from `weights` that minimizes a quadratic approximation plus the `l1` penalty.

    `hessian` and `negative_gradient` define the approximation. It is minimized by coordinate descent.
    """
    step = np.zeros(len(negative_gradient))
    for _ in range(MAX_SWEEPS):
        squared_change = squared_norm = 0.0
        for column in range(len(weights)):
            diagonal = hessian[column, column]
            partial_residual = negative_gradient[column] + diagonal * (weights[column] + step[column])
            for other_column in range(len(weights)):
                partial_residual -= hessian[column, other_column] * step[other_column]
            soft_thresholded = max(partial_residual - l1[column], 0.0) + min(partial_residual + l1[column], 0.0)
            new_step = (soft_thresholded / diagonal if diagonal > 0 else 0.0) - weights[column]
            squared_change += diagonal * (new_step - step[column]) ** 2
            squared_norm += diagonal * new_step**2
            step[column] = new_step
        if squared_change <= 1e-7 * squared_norm:
            break
    return step
