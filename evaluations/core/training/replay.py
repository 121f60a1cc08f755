"""Replay of a signature's recipe on its development cohort, to check its claimed performance."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri, stdtrit
from threadpoolctl import threadpool_limits

from evaluations.core.training.cost_estimate import estimate_cost_per_repeat
from evaluations.core.training.cross_validation import Repeat, compare_validation_schemes, run_leave_one_out
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.folds import describe_scheme, is_leave_one_block_out
from evaluations.core.training.performance import compute_cumulative_positives, compute_metrics
from evaluations.core.training.recipe_validation import fit_all_patients, prepare_dataset
from evaluations.core.training.schemas import Replay, ReplayedClaim
from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.cohorts.cohort import Cohort
from registry.core.specs.recipe import Recipe
from registry.core.specs.signature import Development, Signature

MAX_REPEATS = 20
MIN_REPEATS = 5
MAX_COST = 1e11
"""The cost limit of a replay: several minutes of CPU time. Exceeding the worker's timeout would fail the evaluation."""
MAX_LEAVE_ONE_OUT_PATIENTS = 500
DEFAULT_HOLDOUT = 0.25
FALSE_POSITIVE_RATE = 0.005
MIN_TOLERANCE = 0.05
"""Two correct implementations can differ by almost this much, because of scaling, folds and pooling."""


def replay_recipe(signature: Signature, cohort: Cohort | None, progress: ProgressCallback = ignore_progress) -> Replay:
    """Replay the recipe of `signature` on `cohort`.

    If that is not possible, return a Replay whose `reason` explains why without quoting cohort data.
    """
    record = signature.development or Development()
    if record.recipe is None or cohort is None or not cohort.outcomes:
        return Replay(reason="A replay needs the recipe, and the development cohort with its outcomes.")
    try:
        # As in `develop_model`, use one thread so that results do not depend on the thread count.
        with threadpool_limits(1, "blas"):
            return _replay_claims(record, record.recipe, cohort, progress)
    except InputError as error:
        return Replay(reason=" ".join(problem.message for problem in error.problems))


def _replay_claims(record: Development, recipe: Recipe, cohort: Cohort, progress: ProgressCallback) -> Replay:
    if record.endpoint is None and len(cohort.outcomes) > 1:
        raise InputError(Problem("unknown-endpoint", "The development record does not specify the endpoint."))
    endpoint = record.endpoint or next(iter(cohort.outcomes))
    internal_validation = record.internal_validation
    if internal_validation and internal_validation.method == "split" and not recipe.validation.holdout:
        recipe = recipe.replace_validation(holdout=DEFAULT_HOLDOUT)
    # If the record names an arm but the cohort has no arms, assume that the whole cohort is that arm.
    dataset = prepare_dataset(recipe, cohort, endpoint, record.trained_on_arm if cohort.arm is not None else None)
    claims = _select_comparable_claims(internal_validation.claims if internal_validation else {}, dataset)
    recipe = recipe.replace_validation(repeats=_choose_repeat_count(recipe, dataset))
    repeats_by_approach = compare_validation_schemes(recipe, dataset, fit_all_patients(recipe, dataset).model, progress)
    leave_one_out_repeats = (
        run_leave_one_out(recipe, dataset, progress) if _should_run_leave_one_out(recipe, dataset) else []
    )
    replayed_claims = []
    for metric, claimed_value in claims.items():
        values_by_approach = {
            approach: _compute_metric_values(metric, dataset, repeats)
            for approach, repeats in repeats_by_approach.items()
        }
        means = {
            approach: float(metric_values.mean()) if len(metric_values) else None
            for approach, metric_values in values_by_approach.items()
        }
        if means["complete"] is not None:
            replayed_claims.append(
                ReplayedClaim(
                    metric=metric,
                    claimed=claimed_value,
                    complete=means["complete"],
                    reach=min(
                        1,
                        max(
                            [
                                _compute_prediction_limit(values_by_approach["complete"], dataset),
                                *(_compute_metric_values(metric, dataset, leave_one_out_repeats) + MIN_TOLERANCE),
                            ]
                        ),
                    ),
                    selection_outside=means["selection-outside"],
                    resubstitution=means["resubstitution"],
                )
            )
    return Replay(
        claims=replayed_claims,
        patients=len(dataset),
        candidates=len(dataset.candidates),
        scheme=describe_scheme(dataset, recipe.validation),
        reason=None if replayed_claims else "The claimed metrics cannot be computed on the development cohort.",
    )


def _select_comparable_claims(stated_claims: Mapping[str, float], dataset: Dataset) -> dict[str, float]:
    """Return the `stated_claims` that do not depend on the threshold. Raise InputError if there are none.

    Only metrics that the endpoint and horizon of `dataset` support are returned. Sensitivity without specificity is
    excluded, because a low enough threshold makes it 1.
    """
    claims = {metric.casefold(): value for metric, value in stated_claims.items() if 0 <= value <= 1}
    if {"sensitivity", "specificity"} <= claims.keys():
        claims["balanced_accuracy"] = (claims["sensitivity"] + claims["specificity"]) / 2
    has_classes = dataset.horizon or not dataset.endpoint_type.spec_class.has_horizons
    metrics = ("harrell_c", "auc", "accuracy", "balanced_accuracy") if has_classes else ("harrell_c",)
    if not dataset.endpoint_type.has_events:
        metric = dataset.endpoint_type.discrimination_metric
        if metric not in claims:
            raise InputError(
                Problem("no-claim", f"No claim can be replayed. A replay requires `{metric}`, from 0 to 1.")
            )
        return {metric: claims[metric]}
    if comparable_claims := {metric: claims[metric] for metric in metrics if metric in claims}:
        return comparable_claims
    message = (
        "No claim can be replayed. A replay requires `harrell_c`, `auc`, `accuracy`, or `sensitivity` with "
        "`specificity`, from 0 to 1. For a time-to-event endpoint, all but the first need the recipe's `horizon`."
    )
    raise InputError(Problem("no-claim", message))


def _choose_repeat_count(recipe: Recipe, dataset: Dataset) -> int:
    repeats_within_budget = int(MAX_COST / estimate_cost_per_repeat(recipe, dataset))
    if repeats_within_budget < (1 if is_leave_one_block_out(dataset, recipe.validation) else MIN_REPEATS):
        message = "The recipe is too large to replay: its cross-validation exceeds an evaluation's cost limit."
        raise InputError(Problem("too-large", message))
    return min(repeats_within_budget, MAX_REPEATS)


def _should_run_leave_one_out(recipe: Recipe, dataset: Dataset) -> bool:
    """Return whether leave-one-out validation is plausible for `recipe` on `dataset`, and within the cost limit.

    Small studies often use it, and with a weak signal its result can differ greatly from that of k-fold validation.
    """
    validation = recipe.validation
    is_within_budget = estimate_cost_per_repeat(recipe, dataset) * len(dataset) / validation.folds <= MAX_COST
    return (
        validation.by == "patient"
        and not validation.holdout
        and len(dataset) <= MAX_LEAVE_ONE_OUT_PATIENTS
        and is_within_budget
    )


def _compute_metric_values(metric: str, dataset: Dataset, repeats: Sequence[Repeat]) -> FloatArray:
    metric_values = np.array([_compute_metric_value(metric, dataset, repeat) for repeat in repeats])
    return metric_values[~np.isnan(metric_values)]


def _compute_metric_value(metric: str, dataset: Dataset, repeat: Repeat) -> float:
    """Return `metric` for the cross-validation `repeat` on `dataset`.

    Accuracies are maximized over thresholds, because the authors' threshold is unknown.
    """
    if not metric.endswith("accuracy"):
        metrics = compute_metrics(dataset, repeat.rows, repeat.margins)
        return metrics[metric if metric in metrics else "auc"]
    true_positives, false_positives = compute_cumulative_positives(dataset, repeat.rows, repeat.margins)
    if not true_positives[-1] or not false_positives[-1]:
        return math.nan
    if metric == "accuracy":
        return float(
            np.max(true_positives + false_positives[-1] - false_positives) / (true_positives[-1] + false_positives[-1])
        )
    return float(np.max(true_positives / true_positives[-1] + 1 - false_positives / false_positives[-1]) / 2)


def _compute_prediction_limit(metric_values: FloatArray, dataset: Dataset) -> float:
    """Return the upper prediction limit of one more repeat, given the per-repeat `metric_values`.

    A valid claim is computed on the same patients, those of `dataset`, so it is distributed like another repeat. Half a
    binomial standard error is added because the authors may have used a different fold count, which the repeats do not
    vary. A mean below the performance of a random classifier is raised to it.
    """
    chance = dataset.endpoint_type.chance_level
    mean, repeat_count = max(float(metric_values.mean()), chance), len(metric_values)
    split_margin = (
        -stdtrit(repeat_count - 1, FALSE_POSITIVE_RATE) * metric_values.std(ddof=1) * math.sqrt(1 + 1 / repeat_count)
        if repeat_count > 1
        else 0
    )
    effective_count = dataset.endpoint_type.count_effective_events(len(dataset), dataset.event_count or 0)
    fold_count_margin = (
        -ndtri(FALSE_POSITIVE_RATE) * math.sqrt((mean + 1 - 2 * chance) * (1 - mean) / effective_count) / 2
    )
    return mean + max(math.hypot(split_margin, fold_count_margin), MIN_TOLERANCE)
