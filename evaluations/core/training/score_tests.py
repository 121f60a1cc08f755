"""Logistic and Cox score tests of every feature, vectorized over training sets.

Both return z statistics (training sets by features). Positive means higher event risk, and a constant feature gives 0.
Sums are accumulated over training patients only, never by subtracting the held-out patients from a total, so held-out
data cannot affect them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from evaluations.core.training.likelihood import Cox
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import EVENT, MISSING, NO_EVENT, Outcome

BLOCK_SIZE = 512
"""Features per block, small enough for a block to stay in the CPU cache across all training sets."""
TRAINING_SETS_PER_PASS = 5
"""Training sets that share one pass over the patients. Five folds partition the patients into only ten cells."""
MIN_VARIANCE = 1e-12
"""A variance below this fraction of the mean square is treated as rounding error."""


def run_logistic_score_tests(values: FloatArray, labels: IntArray) -> FloatArray:
    """Return the logistic score statistic of each column of `values` in each training set.

    `labels` has one row per training set, with MISSING for patients outside it. Missing values are mean-imputed.
    """
    z = np.empty((len(labels), values.shape[1]))
    patient_counts = np.count_nonzero(labels != MISSING, axis=1)
    prevalence = np.count_nonzero(labels == EVENT, axis=1) / np.maximum(patient_counts, 1)
    passes = []
    for pass_start in range(0, len(labels), TRAINING_SETS_PER_PASS):
        pass_slice = slice(pass_start, pass_start + TRAINING_SETS_PER_PASS)
        # A cell is a set of patients with identical labels in all training sets of this pass.
        codes = 3 ** np.arange(len(z[pass_slice])) @ (labels[pass_slice] + 1)
        _, representative_rows, cell_sizes = np.unique(codes, return_index=True, return_counts=True)
        cell_labels, variance = (
            labels[pass_slice, representative_rows].copy(),
            prevalence[pass_slice] * (1 - prevalence[pass_slice]),
        )
        passes.append((np.argsort(codes, kind="stable"), cell_sizes, cell_labels, variance, z[pass_slice]))
    for start, block in _iter_column_blocks(values):
        for rows_by_cell, cell_sizes, cell_labels, variance, out in passes:
            _write_logistic_statistics(
                _compute_cell_sums(block, rows_by_cell, cell_sizes), cell_labels, variance, out, start
            )
    return z


@compile_kernel
def _compute_cell_sums(block: FloatArray, rows_by_cell: IntArray, cell_sizes: IntArray) -> FloatArray:
    """Return the count, sum and sum of squares of the non-missing values of `block`, indexed (cell, moment, feature).

    `rows_by_cell` holds the row indices of `block`, sorted by cell, and `cell_sizes` the row count of each cell.
    """
    cells = np.zeros((len(cell_sizes), 3, block.shape[1]))
    nan_row = np.zeros(block.shape[1])
    nan_row[:] = np.nan
    end = 0
    for cell in range(len(cell_sizes)):
        counts, totals, squares = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        end += cell_sizes[cell]
        # Unroll by four patients, because storing the sums costs more than computing them.
        for index in range(end - cell_sizes[cell], end, 4):
            first = block[rows_by_cell[index]]
            second = block[rows_by_cell[index + 1]] if index + 1 < end else nan_row
            third = block[rows_by_cell[index + 2]] if index + 2 < end else nan_row
            fourth = block[rows_by_cell[index + 3]] if index + 3 < end else nan_row
            for column in range(len(nan_row)):
                count = total = square = 0.0
                for value in (first[column], second[column], third[column], fourth[column]):
                    value_or_zero = value if value == value else 0.0
                    count += value == value
                    total += value_or_zero
                    square += value_or_zero * value_or_zero
                counts[column] += count
                totals[column] += total
                squares[column] += square
    return cells


@compile_kernel
def _write_logistic_statistics(
    cells: FloatArray, cell_labels: IntArray, variance: FloatArray, out: FloatArray, start: int
) -> None:
    """Write z = Σ over events of (x − mean) / √(`variance` × Σ (x − mean)²) to `out`, from column `start`.

    `cells` is the result of `_compute_cell_sums`. `cell_labels` holds each cell's label in each training set, and
    `variance` the variance of each training set's labels.
    """
    for split_index in range(len(cell_labels)):
        sums, z = np.zeros((2, 3, cells.shape[2])), out[split_index, start:]
        for cell in range(len(cells)):
            for moment in range(3 if cell_labels[split_index, cell] != MISSING else 0):
                class_sums, cell_sums = sums[cell_labels[split_index, cell], moment], cells[cell, moment]
                for column in range(len(cell_sums)):
                    class_sums[column] += cell_sums[column]
        non_event_sums, event_sums, label_variance = sums[NO_EVENT], sums[EVENT], variance[split_index]
        for column in range(cells.shape[2]):
            total, squares = (
                non_event_sums[1, column] + event_sums[1, column],
                non_event_sums[2, column] + event_sums[2, column],
            )
            observed_count = non_event_sums[0, column] + event_sums[0, column]
            # Both terms are multiplied by `observed_count`, which avoids a division to compute the mean.
            information = label_variance * (observed_count * squares - total * total)
            statistic = (observed_count * event_sums[1, column] - total * event_sums[0, column]) / np.sqrt(
                observed_count * information
            )
            z[column] = statistic if information > MIN_VARIANCE * label_variance * observed_count * squares else 0.0


def run_cox_score_tests(values: FloatArray, outcome: Outcome, training_rows_by_split: Sequence[IntArray]) -> FloatArray:
    """Return the Cox score statistic (Breslow's ties) of each column of `values` against `outcome`, per training set.

    `training_rows_by_split` holds the row indices of each training set. Missing values are imputed with the mean
    weighted by each patient's expected event count.
    """
    weights = np.zeros((2, len(training_rows_by_split), len(values)))
    risk_sets = []
    for (residual, expected), rows in zip(weights.swapaxes(0, 1), training_rows_by_split, strict=True):
        cox = Cox(outcome.select_rows(rows))
        expected[rows] = cox.compute_expected_events(np.zeros(len(rows)))
        residual[rows] = cox.events - expected[rows]
        risk_sets.append((rows[cox.order], np.bincount(cox.ends, (cox.ends + 1.0) ** -2, len(rows)).astype(float)))
    z = np.empty((len(training_rows_by_split), values.shape[1]))
    for start, block in _iter_column_blocks(values):
        z[:, start : start + BLOCK_SIZE] = _compute_cox_statistics(block, weights, risk_sets)
    return z


def _compute_cox_statistics(
    block: FloatArray, weights: FloatArray, risk_sets: list[tuple[IntArray, FloatArray]]
) -> FloatArray:
    """Return z = Σ residual × x / √(Σ expected × x² − Σ squared risk-set means) for each centered column x of `block`.

    `weights[0]` holds the residuals and `weights[1]` the expected event counts, indexed (training set, patient).
    `risk_sets` holds each training set's `rows` and `event_weights` for `_subtract_squared_means`.
    """
    is_missing = np.isnan(block)
    zero_filled, missing_weights = (
        (np.where(is_missing, 0, block), weights @ is_missing) if is_missing.any() else (block, np.zeros((2, 1, 1)))
    )
    score, total = weights @ zero_filled
    squares = weights[1] @ zero_filled**2
    mean = total / np.maximum(weights[1].sum(axis=1, keepdims=True) - missing_weights[1], MIN_VARIANCE)
    information = squares - mean * total
    for index, (rows, event_weights) in enumerate(risk_sets):
        _subtract_squared_means(information[index], block, mean[index], rows, event_weights)
    information[information <= MIN_VARIANCE * squares] = np.inf
    return (score + mean * missing_weights[0]) / np.sqrt(information)


@compile_kernel
def _subtract_squared_means(
    information: FloatArray, block: FloatArray, mean: FloatArray, rows: IntArray, event_weights: FloatArray
) -> None:
    """Subtract from `information`, in place, the squared risk-set means of the columns of `block` centered on `mean`.

    `rows` is sorted by descending time. `event_weights[i]` is the event count of the risk set that ends at `rows[i]`,
    divided by its squared size.
    """
    running_sums = np.zeros(len(mean))
    for index in range(len(rows)):
        patient_values, weight = block[rows[index]], event_weights[index]
        for column in range(len(mean)):
            deviation = patient_values[column] - mean[column]
            running_sums[column] += deviation if deviation == deviation else 0.0
            information[column] -= weight * running_sums[column] ** 2


def _iter_column_blocks(values: FloatArray) -> Iterator[tuple[int, FloatArray]]:
    """Yield the start index and a contiguous copy of each block of up to `BLOCK_SIZE` columns of `values`."""
    for start in range(0, values.shape[1], BLOCK_SIZE):
        yield start, values[:, start : start + BLOCK_SIZE].copy()
