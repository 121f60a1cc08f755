"""Penalized multinomial regression by accelerated proximal gradient descent (FISTA), with adaptive restarts.

The objective is glmnet's for `family = "multinomial"`: loss / n + Σ (l1 |w| + l2 w² / 2), with weights for every class.
"""

import numpy as np

from registry.core.base.array_types import FloatArray, IntArray

STABILIZING_PENALTY = 1e-6
"""Ridge penalty on nominally unpenalized terms. It keeps them finite under separation."""
GRADIENT_TOLERANCE = 1e-5
MAX_STEPS = 5_000


def fit_penalized_multinomial(
    fixed_columns: FloatArray, features: FloatArray, classes: IntArray, penalties: tuple[float, ...], l1_ratio: float
) -> list[FloatArray]:
    """Return the weights, indexed (column, class), of the unpenalized `fixed_columns` and then of `features`.

    There is one matrix for each of `penalties`, of which `l1_ratio` is the L1 fraction. `classes` holds each patient's
    class index.
    """
    patient_count, fixed_count = fixed_columns.shape
    if l1_ratio == 0 and features.shape[1] > patient_count:
        # The ridge solution lies in the row space of `features`.
        basis, coordinates = np.linalg.qr(features.T)
        weight_path = fit_penalized_multinomial(fixed_columns, coordinates.T, classes, penalties, 0)
        return [np.vstack([weights[:fixed_count], basis @ weights[fixed_count:]]) for weights in weight_path]
    design, indicators = np.hstack([fixed_columns, features]), np.eye(classes.max() + 1)[classes]
    gram_matrix = design.T @ design if design.shape[1] <= patient_count else design @ design.T
    # The softmax's Hessian is at most 1/2 (Böhning 1992).
    step_size = 2 * patient_count / np.linalg.eigvalsh(gram_matrix)[-1]
    is_feature = (np.arange(design.shape[1]) >= fixed_count)[:, None]
    weights, weight_path = np.zeros((design.shape[1], indicators.shape[1])), []
    for penalty in penalties:
        l1, l2 = penalty * l1_ratio * is_feature, np.where(is_feature, penalty * (1 - l1_ratio), STABILIZING_PENALTY)
        weights = _minimize_objective(design, indicators, step_size, l1, l2, weights)
        weight_path.append(weights)
    return weight_path


def _minimize_objective(
    design: FloatArray, indicators: FloatArray, step_size: float, l1: FloatArray, l2: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the weights of `design` for the class `indicators`, with the penalties `l1` and `l2`.

    The descent starts from `weights`, and takes steps of `step_size`.
    """
    scaled_transpose, threshold, shrinkage = step_size / len(design) * design.T, step_size * l1, 1 + step_size * l2
    extrapolated_weights, momentum_steps = weights, 0
    for _ in range(MAX_STEPS):
        log_odds = design @ extrapolated_weights
        odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
        descended = extrapolated_weights + scaled_transpose @ (indicators - odds / odds.sum(axis=1, keepdims=True))
        new_weights = (descended - np.clip(descended, -threshold, threshold)) / shrinkage
        step = new_weights - extrapolated_weights
        if np.abs(step).max() < GRADIENT_TOLERANCE * step_size:
            return np.asarray(new_weights)
        momentum_steps = momentum_steps + 1 if np.vdot(step, new_weights - weights) > 0 else 0
        extrapolated_weights = new_weights + momentum_steps / (momentum_steps + 3) * (new_weights - weights)
        weights = new_weights
    return weights
