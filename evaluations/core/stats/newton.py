"""Newton's method, vectorized over resamples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evaluations.core.stats.likelihoods import Derivatives, Likelihood
from registry.core.base.array_types import BoolArray, FloatArray, IntArray

Objective = Callable[[FloatArray, IntArray], Derivatives]
"""Maps coefficients and the row indices of resamples to the derivatives for those resamples."""

EXACT_TOLERANCE = 1e-10
"""The convergence tolerance on the next step, in squared standard errors. That step is still taken."""
RESAMPLE_TOLERANCE = 1e-2
"""The tolerance for resamples: the last step leaves an error of about 0.001 standard errors."""
MAX_ITERATIONS = 80


@dataclass(frozen=True)
class Maximum:
    coefficients: FloatArray
    loglik: FloatArray
    information: FloatArray
    converged: BoolArray


def compute_linear_predictor(design: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Return `coefficients` times `design` without BLAS, whose rounding can differ by patient and break ties."""
    return np.einsum("...p,...pn->...n", coefficients, design)


def build_objective(
    likelihood: Likelihood, design: FloatArray, counts: FloatArray, offset: FloatArray | None = None
) -> Objective:
    def compute_derivatives(coefficients: FloatArray, rows: IntArray) -> Derivatives:
        def select_rows(array: FloatArray) -> FloatArray:
            return array if len(array) in (1, len(rows)) else array[rows]

        selected_design = select_rows(design)
        predictor = compute_linear_predictor(selected_design, coefficients)
        return likelihood.compute_derivatives(
            selected_design, predictor if offset is None else predictor + select_rows(offset), select_rows(counts)
        )

    return compute_derivatives


def invert_information(information: FloatArray) -> FloatArray:
    """Return the inverse of `information`, with a small ridge so that a column with no information gets a zero step."""
    identity = np.eye(information.shape[-1])
    return np.linalg.inv(information + identity * (1e-13 * np.abs(information) + 1e-12)).astype(float, copy=False)


@np.errstate(all="ignore")
def maximize_likelihood(derivatives: Objective, start: FloatArray, tolerance: float = EXACT_TOLERANCE) -> Maximum:
    """Maximize the objective `derivatives` from each row of `start`, with step halving on insufficient increase.

    A row has converged when its Newton decrement is at most `tolerance`. If there is no finite maximum, some
    coefficients diverge until the likelihood is flat, and the others converge.
    """
    coefficients = start.copy()
    loglik, score, information = derivatives(coefficients, np.arange(len(start)))
    step_scale = np.ones(len(start))
    for _ in range(MAX_ITERATIONS):
        step = np.matvec(invert_information(information), score)
        decrement = np.vecdot(step, score)
        rows = np.flatnonzero(np.abs(decrement) > tolerance)
        if not len(rows):
            break
        max_step = np.maximum(np.abs(coefficients[rows]).max(axis=1), 5)
        step_fraction = step_scale[rows] * np.minimum(1, max_step / np.abs(step[rows]).max(axis=1))
        proposal = coefficients[rows] + step_fraction[:, None] * step[rows]
        trial = derivatives(proposal, rows)
        rounding_error = 1e-12 * (1 + np.abs(loglik[rows]))
        is_accepted = trial.loglik > loglik[rows] + 0.05 * step_fraction * decrement[rows] - rounding_error
        is_accepted &= np.isfinite(trial.loglik + trial.information.sum(axis=(1, 2)))
        step_scale[rows] = np.where(is_accepted, 1, step_scale[rows] / 2)
        for state, new_state in zip((coefficients, loglik, score, information), (proposal, *trial), strict=True):
            state[rows[is_accepted]] = new_state[is_accepted]
    has_converged = np.abs(decrement) <= tolerance
    return Maximum(coefficients + np.where(has_converged[:, None], step, 0), loglik, information, has_converged)
