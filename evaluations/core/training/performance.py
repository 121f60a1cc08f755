"""Performance metrics computed from margins (score minus the model's threshold).

With several cohorts, only patients of the same cohort are compared. A model that detects the cohort would otherwise
appear to discriminate whenever the cohorts' event rates differ.
"""

from collections.abc import Iterator

import numpy as np

from evaluations.core.endpoints.components import EventlessLearning
from evaluations.core.stats.concordance import count_pairs, rank_scores
from evaluations.core.training.dataset import Dataset
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import EVENT, NO_EVENT
from registry.core.specs.duration import Duration


def get_main_metric(dataset: Dataset) -> str:
    return dataset.endpoint_type.discrimination_metric


def compute_discrimination(dataset: Dataset, rows: IntArray, margins: FloatArray) -> FloatArray:
    """Return the discrimination metric, over all follow-up, for each row of `margins`. NaN if it is undefined.

    `margins` (score minus threshold) has one column for each of `rows` of `dataset`.
    """
    if isinstance(training := dataset.endpoint_type.training, EventlessLearning):
        return training.compute_discrimination(dataset, rows, margins)
    totals = []
    for indices in dataset.split_by_cohort(rows):
        ranks, unit_weights = rank_scores(margins[..., indices]), np.ones((1, len(indices)))
        totals += [
            count_pairs(pairs, ranks, unit_weights).compute_totals(unit_weights[:, pairs.earlier])
            for pairs in dataset.endpoint_type.training.build_pair_sets(dataset.outcome.select_rows(rows[indices]))
        ]
    concordant_pairs, comparable_pairs = np.sum(totals, axis=0)
    with np.errstate(invalid="ignore"):
        return concordant_pairs / comparable_pairs


def compute_tuning_scores(dataset: Dataset, rows: IntArray, margins: FloatArray) -> FloatArray:
    """Return the value that tuning maximizes for each row of `margins`, the predictions of `rows` of `dataset`."""
    if isinstance(training := dataset.endpoint_type.training, EventlessLearning):
        return training.compute_tuning_scores(dataset, rows, margins)
    return compute_discrimination(dataset, rows, margins)


def get_reporting_horizon(dataset: Dataset) -> Duration | None:
    """Return the time at which the endpoint of `dataset` is dichotomized, or None for a binary endpoint."""
    return dataset.endpoint_type.training.get_reporting_horizon(dataset.outcome, dataset.horizon)


def _compute_class_weights(dataset: Dataset, rows: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the weight of each of `rows` of `dataset` as an event and as a non-event.

    Inverse probability of censoring weights account for censoring before the horizon. They are estimated within each
    cohort, and are all 0 in one where no patient's follow-up reaches the horizon.
    """
    outcome, training = dataset.outcome.select_rows(rows), dataset.endpoint_type.training
    horizon = get_reporting_horizon(dataset)
    labels, weights = training.assign_classes(outcome, horizon), np.empty(len(rows))
    for indices in dataset.split_by_cohort(rows):
        weights[indices] = training.compute_class_weights(outcome.select_rows(indices), labels[indices], horizon)
    return weights * (labels == EVENT), weights * (labels == NO_EVENT)


def compute_metrics(dataset: Dataset, rows: IntArray, margins: FloatArray) -> dict[str, float]:
    """Return every metric of `margins` by name, the main metric first.

    A margin >= 0 is positive; an undefined metric is NaN. `margins` (score minus threshold) has one value for each of
    `rows` of `dataset`.
    """
    if isinstance(training := dataset.endpoint_type.training, EventlessLearning):
        main_value = float(training.compute_discrimination(dataset, rows, margins)[0])
        return {get_main_metric(dataset): main_value} | training.compute_further_metrics(dataset, rows, margins)
    event_weights, non_event_weights = _compute_class_weights(dataset, rows)
    is_positive = margins >= 0
    true_positives, false_negatives, false_positives, true_negatives = (
        event_weights @ is_positive,
        event_weights @ ~is_positive,
        non_event_weights @ is_positive,
        non_event_weights @ ~is_positive,
    )
    metrics = {get_main_metric(dataset): compute_discrimination(dataset, rows, margins)[0]}
    if "auc" not in metrics:
        metrics["auc"] = _compute_horizon_auc(dataset, rows, margins)
    with np.errstate(invalid="ignore"):
        metrics |= {
            "sensitivity": true_positives / (true_positives + false_negatives),
            "specificity": true_negatives / (true_negatives + false_positives),
            "ppv": true_positives / (true_positives + false_positives),
            "npv": true_negatives / (true_negatives + false_negatives),
            "accuracy": (true_positives + true_negatives)
            / (true_positives + false_negatives + false_positives + true_negatives),
        }
    return {name: float(value) for name, value in metrics.items()}


def _iter_roc_points(
    dataset: Dataset, rows: IntArray, margins: FloatArray
) -> Iterator[tuple[FloatArray, FloatArray, float]]:
    """Yield the false and true positive rates of `margins`, and the weighted number of case-control pairs, by cohort.

    `margins` has one value for each of `rows` of `dataset`. A cohort that lacks an outcome class is skipped.
    """
    for indices in dataset.split_by_cohort(rows):
        true_positives, false_positives = compute_cumulative_positives(dataset, rows[indices], margins[indices])
        if pair_count := true_positives[-1] * false_positives[-1]:
            yield false_positives / false_positives[-1], true_positives / true_positives[-1], pair_count


def _compute_horizon_auc(dataset: Dataset, rows: IntArray, margins: FloatArray) -> float:
    """Return the AUC of `margins` for the classes of `rows` of `dataset` at the horizon, or NaN if one is empty."""
    curves = list(_iter_roc_points(dataset, rows, margins))
    areas = [np.trapezoid(sensitivity, false_positive_rate) for false_positive_rate, sensitivity, _ in curves]
    return float(np.average(areas, weights=[pair_count for *_, pair_count in curves])) if curves else np.nan


def compute_sensitivities(
    dataset: Dataset, rows: IntArray, margins: FloatArray, false_positive_rates: FloatArray
) -> FloatArray | None:
    """Return the ROC curve of `margins` at `false_positive_rates`, or None if no cohort has both outcome classes.

    `margins` has one value for each of `rows` of `dataset`. Cohorts are weighted as in the AUC.
    """
    curves = list(_iter_roc_points(dataset, rows, margins))
    sensitivities = [np.interp(false_positive_rates, x, y) for x, y, _ in curves]
    return np.average(sensitivities, axis=0, weights=[pair_count for *_, pair_count in curves]) if curves else None


def compute_cumulative_positives(
    dataset: Dataset, rows: IntArray, margins: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the weighted true and false positive counts at each threshold of `margins`, in descending order.

    `margins` (score minus threshold) has one value for each of `rows` of `dataset`.
    """
    _, rank = np.unique(-margins, return_inverse=True)
    true_positives, false_positives = (
        np.cumsum(np.bincount(rank + 1, weights), dtype=np.float64) for weights in _compute_class_weights(dataset, rows)
    )
    return true_positives, false_positives
