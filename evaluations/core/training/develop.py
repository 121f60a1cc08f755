"""Development of a model from a recipe, with cross-validated estimates of its performance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from evaluations.core.results import Curve, Estimate
from evaluations.core.sampling import get_sampling_design
from evaluations.core.training import cross_validation
from evaluations.core.training.cross_validation import Repeat
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.duplicates import find_duplicate_specimens
from evaluations.core.training.folds import describe_scheme
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.performance import (
    compute_discrimination,
    compute_metrics,
    compute_sensitivities,
    get_main_metric,
    get_reporting_horizon,
)
from evaluations.core.training.recipe_validation import fit_all_patients, prepare_dataset
from evaluations.core.training.schemas import (
    CohortPerformance,
    DataTypeCounts,
    DevelopmentResults,
    PerformanceAtSize,
    SelectedFeature,
    SelectedSubnetwork,
)
from evaluations.core.training.step_export import MAX_MISSING_FRACTION
from registry.core.base.array_types import FloatArray
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.cohorts.cohort import COMPETING, EVENT, Cohort
from registry.core.cohorts.pooling import list_members
from registry.core.specs.estimate_key import EstimateFilter
from registry.core.specs.estimate_key import ModelName as Approach
from registry.core.specs.recipe import Recipe

NO_INTERVAL_REASON = (
    "There is no confidence interval, because the folds are not independent. Validate on a new cohort for one."
)
ROC_POINT_COUNT = 51


@dataclass(frozen=True)
class Development:
    dataset: Dataset
    model: TrainedModel
    """The final model, fitted on all patients."""
    results: DevelopmentResults


def develop_model(
    recipe: Recipe,
    cohort: Cohort,
    endpoint: str,
    *,
    arm: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Development:
    """Fit and cross-validate `recipe` for `endpoint` on `cohort`, restricted to `arm` if that is set.

    If `cohort` is pooled and `recipe` does not set `validation.by`, whole cohorts are held out. Raise InputError if
    the recipe cannot run on the cohort.
    """
    if len(list_members(cohort)) > 1 and "by" not in recipe.validation.model_fields_set:
        recipe = recipe.replace_validation(by="cohort")
    dataset = prepare_dataset(recipe, cohort, endpoint, arm)
    is_duplicate, duplicate_notes = find_duplicate_specimens(cohort, dataset)
    if is_duplicate.any():
        dataset = prepare_dataset(recipe, cohort, endpoint, arm, is_duplicate)
    # BLAS rounding depends on the thread count, and these matrix products are too small to benefit from threads.
    with threadpool_limits(1, "blas"):
        final_fit = fit_all_patients(recipe, dataset)
        repeats_by_approach = cross_validation.compare_validation_schemes(recipe, dataset, final_fit.model, progress)
        null_distribution = cross_validation.run_permutations(recipe, dataset, progress)
    scheme = describe_scheme(dataset, recipe.validation)
    results = DevelopmentResults(
        cohort=cohort.spec.name,
        simulated=cohort.spec.simulated,
        endpoint=endpoint,
        horizon=get_reporting_horizon(dataset),
        patients=len(dataset),
        events=dataset.event_count,
        excluded=dataset.excluded,
        candidates=len(dataset.candidates),
        scheme=scheme,
        estimates=list(
            _build_estimates(
                dataset,
                repeats_by_approach,
                null_distribution,
                scheme,
                is_case_control=is_outcome_dependent(cohort),
            )
        ),
        permutations=[value if np.isfinite(value) else None for value in null_distribution.tolist()],
        by_size=_summarize_by_size(recipe, dataset, repeats_by_approach["complete"], final_fit.best_size_index),
        features=_summarize_selected_features(dataset, repeats_by_approach["complete"], final_fit.model),
        curves=[
            curve
            for approach, repeats in repeats_by_approach.items()
            for curve in _build_roc_curves(dataset, approach, repeats)
        ],
        recipe=recipe,
        notes=[
            *dataset.notes,
            *duplicate_notes,
            *_build_notes(dataset, repeats_by_approach["complete"], final_fit.model),
        ],
        by_cohort=_summarize_by_cohort(dataset, repeats_by_approach["complete"]),
        data_types=[
            DataTypeCounts(
                name=name, candidates=len(columns), in_signature=int(np.isin(columns, final_fit.model.columns).sum())
            )
            for name, columns in dataset.pool.data_types.items()
        ],
        subnetworks=[
            SelectedSubnetwork(genes=[dataset.pool.names[column] for column in subnetwork.columns])
            for subnetwork in final_fit.model.used_subnetworks
        ],
    )
    return Development(dataset, final_fit.model, results)


def is_outcome_dependent(cohort: Cohort) -> bool:
    """Return whether the patients of `cohort`, or of any cohort pooled into it, were sampled by their outcome."""
    return any(get_sampling_design(member.spec).is_outcome_dependent for member in list_members(cohort))


def _build_estimates(
    dataset: Dataset,
    repeats_by_approach: Mapping[Approach, Sequence[Repeat]],
    null_distribution: FloatArray,
    scheme: str,
    *,
    is_case_control: bool,
) -> Iterator[Estimate]:
    """Yield an estimate on `dataset` for each metric and validation approach, averaged over `repeats_by_approach`.

    `null_distribution` holds the permutation test's values, and `scheme` describes the folds. If `is_case_control` is
    true, predictive values are not estimable.
    """
    methods = {
        "resubstitution": "Final model evaluated on its training patients",
        "selection-outside": f"Features selected on all patients, then {scheme}",
        "complete": f"Every step inside {scheme}",
    }
    metrics_by_approach = {
        name: [compute_metrics(dataset, repeat.rows, repeat.margins) for repeat in repeats]
        for name, repeats in repeats_by_approach.items()
    }
    for metric in metrics_by_approach["complete"][0]:
        for approach, repeats in metrics_by_approach.items():
            metric_values = np.array([repeat[metric] for repeat in repeats])
            common_fields = {
                "where": EstimateFilter(model=approach),
                "n": len(dataset),
                "events": dataset.event_count,
                "method": methods[approach],
            }
            if reason := _get_not_estimable_reason(metric, metric_values, is_case_control=is_case_control):
                yield Estimate(metric=metric, estimate=None, reason=reason, **common_fields)
                continue
            metric_values = metric_values[~np.isnan(metric_values)]
            is_tested = approach == "complete" and metric == get_main_metric(dataset) and len(null_distribution)
            yield Estimate(
                metric=metric,
                estimate=metric_values.mean(),
                p=cross_validation.compute_permutation_p(metric_values.mean(), null_distribution)
                if is_tested
                else None,
                reason=NO_INTERVAL_REASON,
                details={
                    "repeats": len(metric_values),
                    "lowest": float(metric_values.min()),
                    "highest": float(metric_values.max()),
                },
                **common_fields,
            )


def _get_not_estimable_reason(metric: str, metric_values: FloatArray, *, is_case_control: bool) -> str | None:
    """Return the reason why `metric` is not estimable from `metric_values`, or None if it is estimable.

    If `is_case_control` is true, predictive values are not estimable.
    """
    if is_case_control and metric in ("ppv", "npv"):
        return "Predictive values depend on prevalence, which a case-control sample fixes by design."
    if np.isnan(metric_values).all():
        return "A predicted class, or an outcome class at the horizon, contains no patients."
    return None


def _summarize_by_size(
    recipe: Recipe, dataset: Dataset, repeats: Sequence[Repeat], best_size_index: int
) -> list[PerformanceAtSize]:
    by_size = np.array([compute_discrimination(dataset, repeat.rows, repeat.by_size) for repeat in repeats]).T
    return [
        PerformanceAtSize(
            size=size,
            estimate=np.nanmean(size_values),
            lowest=np.nanmin(size_values),
            highest=np.nanmax(size_values),
            chosen=index == best_size_index,
        )
        for index, (size, size_values) in enumerate(zip(recipe.sizes, by_size, strict=False))
        if not np.isnan(size_values).all()
    ]


def _summarize_by_cohort(dataset: Dataset, repeats: Sequence[Repeat]) -> list[CohortPerformance]:
    if len(dataset.cohort_names) == 1:
        return []
    summaries = []
    for index, name in enumerate(dataset.cohort_names):
        is_in_cohort = dataset.cohorts == index
        estimates = [
            compute_discrimination(dataset, repeat.rows[is_selected], repeat.margins[is_selected])[0]
            for repeat in repeats
            if (is_selected := is_in_cohort[repeat.rows]).any()
        ]
        summaries.append(
            CohortPerformance(
                name=name,
                patients=int(is_in_cohort.sum()),
                events=dataset.event_count and int(np.count_nonzero(dataset.outcome.status[is_in_cohort] == EVENT)),
                estimate=np.nanmean(estimates) if np.isfinite(estimates).any() else None,
            )
        )
    return summaries


def _summarize_selected_features(
    dataset: Dataset, repeats: Sequence[Repeat], final_model: TrainedModel
) -> list[SelectedFeature]:
    selections = [columns for repeat in repeats for columns in repeat.selections]
    selection_frequencies = np.bincount(np.concatenate(selections), minlength=len(dataset.candidates)) / len(selections)
    is_in_signature = np.isin(dataset.candidates, final_model.columns)
    return [
        SelectedFeature(
            name=dataset.pool.names[index],
            share=selection_frequencies[index],
            in_signature=bool(is_in_signature[index]),
        )
        for index in np.lexsort((~is_in_signature, -selection_frequencies))
        if selection_frequencies[index] or is_in_signature[index]
    ]


def _build_roc_curves(dataset: Dataset, approach: Approach, repeats: Sequence[Repeat]) -> Iterator[Curve]:
    """Yield the ROC curve averaged vertically over `repeats`, or nothing if no repeat has both classes.

    `repeats` hold predictions on `dataset`, and the validation `approach` is the curve's `where.model`.
    """
    if not dataset.endpoint_type.has_events:
        return
    grid = np.linspace(0, 1, ROC_POINT_COUNT)
    curves = (compute_sensitivities(dataset, repeat.rows, repeat.margins, grid) for repeat in repeats)
    if sensitivities := [curve for curve in curves if curve is not None]:
        mean_sensitivity = np.mean(sensitivities, axis=0).tolist()
        yield Curve(
            kind="roc", where=EstimateFilter(model=approach), n=len(dataset), x=grid.tolist(), y=mean_sensitivity
        )


def _build_notes(dataset: Dataset, repeats: Sequence[Repeat], final_model: TrainedModel) -> Iterator[str]:
    feature_counts = [len(columns) for repeat in repeats for columns in repeat.selections]
    if len(dataset.candidates) and (empty_fold_count := feature_counts.count(0)):
        yield (
            f"In {empty_fold_count:,} of {len(feature_counts):,} folds no feature was selected, "
            "so their predictions use no features."
        )
    if len(dataset.specimens) > len(dataset):
        yield f"{len(dataset.specimens) - len(dataset):,} replicates were averaged into their patients' measurements."
    if missing_count := np.count_nonzero(np.isnan(dataset.values)):
        yield (
            f"{missing_count:,} of {dataset.values.size:,} values are missing. In tests, weighted sums and trees "
            "each is imputed as its feature's mean in that training set; correlations and pairs skip it."
        )
    missing_per_patient = np.count_nonzero(np.isnan(dataset.values[:, final_model.columns]), axis=1)
    unscored_count = np.count_nonzero(missing_per_patient > MAX_MISSING_FRACTION * len(final_model.columns))
    if unscored_count and not final_model.subnetworks:
        yield (
            f"{unscored_count:,} of these patients lack more than {MAX_MISSING_FRACTION:.0%} of the signature's "
            "features. They are included in these estimates, but the signature will not score such patients."
        )
    if np.any(dataset.outcome.status == COMPETING):
        yield "Models estimate the cause-specific hazard. Every metric counts a competing event as a non-event."
