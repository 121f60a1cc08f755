"""Correlation, agreement and added value for a continuous endpoint."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints.components import Computation
from evaluations.core.endpoints.continuous.curves import build_error_groups, build_mean_groups
from evaluations.core.endpoints.continuous.predictions import get_scores, get_values, predicts_value
from evaluations.core.endpoints.continuous.statistics import Sample
from evaluations.core.endpoints.eventless.estimation import (
    JACKKNIFE_METHOD,
    EventlessEstimation,
    center_within_groups,
    require_random_sample,
    resample_mean_statistic,
    resample_statistic,
    select_compared_models,
)
from evaluations.core.inference.design_matrices import build_covariate_columns, prepend_strata_columns
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    Decision,
    EstimateResult,
    EstimateTask,
    declare_estimate,
    declare_model_estimate,
)
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import memoize_on_instance
from evaluations.core.results import Curve
from evaluations.core.stats.intervals import FISHER_SCALE, IDENTITY_SCALE, WaldInterval, compute_critical_z
from evaluations.core.stats.mean_statistics import MeanStatistic
from evaluations.core.stats.rank_correlation import compute_spearman, compute_spearman_influence
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.specs.estimate_key import NO_FILTER

AGREEMENT_MULTIPLE = compute_critical_z(0.05)
"""The limits of agreement contain 95% of normal errors, whatever the plan's alpha."""
RELATIVE_TOLERANCE = 1e-10
"""A standard deviation below this fraction of the values' magnitude is floating-point error."""

_AGREEMENT_STATISTICS: dict[str, tuple[Callable[[Sample], MeanStatistic], str]] = {
    "r_squared": (Sample.build_r_squared, "Without refitting"),
    "rmse": (Sample.build_rmse, "Observed minus predicted"),
    "mae": (Sample.build_mae, "Observed minus predicted"),
    "ccc": (Sample.build_ccc, "Lin's coefficient"),
}


class ContinuousEstimation(EventlessEstimation):
    def declare_overall_estimates(self, analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
        yield from _declare_model_estimates(LockedModel(analysis_set))
        patient_table = analysis_set.patient_table
        if covariates := patient_table.inputs.plan.covariates:
            complete_cases = analysis_set.stratified.select_patients(patient_table.has_values(covariates))
            yield declare_estimate("f_test", complete_cases, _run_f_test)
            yield declare_estimate("partial_r", complete_cases, _estimate_partial_r)
        if models := select_compared_models(analysis_set):
            yield from _declare_model_estimates(models[1])
            yield declare_model_estimate(
                "delta_pearson_r", models[0], _estimate_delta_r, models[1], against="comparator"
            )
            if all(map(predicts_value, models)):
                yield declare_model_estimate(
                    "delta_mae", models[0], _estimate_delta_mae, models[1], against="comparator"
                )

    def declare_subset_estimates(self, analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
        metrics = ("pearson_r", "rmse", "mae", "mean_error", "calibration_slope")
        return (task for task in _declare_model_estimates(LockedModel(analysis_set)) if task.key.metric in metrics)

    def iter_curve_builders(self, analysis_set: AnalysisSet) -> Iterator[Callable[[], Curve]]:
        if analysis_set.where == NO_FILTER:
            yield partial(build_mean_groups, LockedModel(analysis_set))
            if predicts_value(LockedModel(analysis_set)):
                yield partial(build_error_groups, LockedModel(analysis_set), AGREEMENT_MULTIPLE)

    def build_outcome_columns(self, analysis_set: AnalysisSet) -> FloatArray:
        return get_values(analysis_set)[None]

    def load_computations(self) -> Mapping[str, Computation]:
        from evaluations.core.endpoints.continuous.confirmation import COMPUTATIONS_BY_METRIC

        return COMPUTATIONS_BY_METRIC


def _declare_model_estimates(model: LockedModel) -> Iterator[EstimateTask]:
    yield declare_model_estimate("pearson_r", model, _estimate_pearson_r)
    yield declare_model_estimate("spearman_r", model, _estimate_spearman_r)
    if predicts_value(model):
        for metric in _AGREEMENT_STATISTICS:
            yield declare_model_estimate(metric, model, _estimate_agreement, metric)
        yield declare_model_estimate("mean_error", model, _estimate_mean_error)
        yield declare_model_estimate("calibration_slope", model, _estimate_slope)


def _build_sample(model: LockedModel) -> Sample:
    require_random_sample(model.analysis_set)
    return Sample.from_values(get_scores(model), get_values(model.analysis_set))


def _get_cohorts(analysis_set: AnalysisSet) -> IntArray:
    return np.unique(analysis_set.patient_table.cohort[analysis_set.rows], return_inverse=True)[1]


def _center_within_cohorts(analysis_set: AnalysisSet, column: FloatArray, name: str) -> FloatArray:
    """Return `column` centred within the cohorts of `analysis_set`. Raise NotEstimableError if it is then constant.

    `name` is the column's name in the error.
    """
    require_random_sample(analysis_set)
    deviations = center_within_groups(column / (np.abs(column).max() or 1), _get_cohorts(analysis_set))
    if deviations.std() < RELATIVE_TOLERANCE:
        raise NotEstimableError(f"The {name} is constant in these patients.")
    return deviations


def _build_centered_sample(model: LockedModel) -> Sample:
    analysis_set = model.analysis_set
    return Sample.from_values(
        _center_within_cohorts(analysis_set, get_scores(model), "score"),
        _center_within_cohorts(analysis_set, get_values(analysis_set), "measurement"),
    )


def _format_method(analysis_set: AnalysisSet, method: str) -> str:
    return method + " within cohorts" * bool(_get_cohorts(analysis_set).any())


def _estimate_correlation(sample: Sample, residual_df: int, method: str) -> EstimateResult:
    """Return the correlation of `sample` with Fisher's interval, and a t test on `residual_df` degrees of freedom."""
    if residual_df < 2:
        raise NotEstimableError("There are too few patients for the number of regression terms.")
    statistic = sample.build_pearson_r()
    correlation = statistic.compute_estimate()
    t_statistic = abs(correlation) * math.sqrt(residual_df / max(1 - correlation**2, RELATIVE_TOLERANCE**2))
    return EstimateResult(
        correlation,
        f"{method}, Fisher's z",
        WaldInterval(FISHER_SCALE, float(FISHER_SCALE.forward(correlation)), 1 / math.sqrt(residual_df - 1)),
        float(2 * special.stdtr(residual_df, -t_statistic)),
        decision=Decision(JACKKNIFE_METHOD, statistic.build_interval),
    )


def _estimate_pearson_r(model: LockedModel) -> EstimateResult:
    sample, analysis_set = _build_centered_sample(model), model.analysis_set
    residual_df = len(analysis_set) - int(_get_cohorts(analysis_set).max()) - 2
    return _estimate_correlation(sample, residual_df, _format_method(analysis_set, "Correlation"))


def _estimate_spearman_r(model: LockedModel) -> BootstrapStatistic:
    analysis_set = model.analysis_set
    _build_centered_sample(model)

    def rank_within_cohorts(column: FloatArray) -> IntArray:
        cohorts = _get_cohorts(analysis_set)
        fractions = (pd.Series(column).groupby(cohorts).rank().to_numpy() - 0.5) / np.bincount(cohorts)[cohorts]
        return np.unique(fractions, return_inverse=True)[1]

    ranks = rank_within_cohorts(get_scores(model)), rank_within_cohorts(get_values(analysis_set))

    def build_interval() -> WaldInterval:
        """Return the interval with the larger of the sandwich variance and Bonett and Wright's (2000)."""
        df = len(analysis_set) - 3
        correlation = float(compute_spearman(*ranks, np.ones((1, len(analysis_set))))[0])
        sandwich_se = float(np.linalg.norm(compute_spearman_influence(*ranks))) / max(1 - correlation**2, 1e-6)
        se = max(sandwich_se * math.sqrt(len(analysis_set) / df), math.sqrt((1 + correlation**2 / 2) / df))
        # A perfect sample correlation is treated as one with a single exchange of adjacent ranks.
        limit = 1 - 12 / (len(analysis_set) ** 3 - len(analysis_set))
        return WaldInterval(FISHER_SCALE, math.atanh(min(max(correlation, -limit), limit)), se, df)

    method = _format_method(analysis_set, "Rank correlation")
    return resample_statistic(model, partial(compute_spearman, *ranks), method, Decision("Fisher's z", build_interval))


def _estimate_agreement(model: LockedModel, metric: str) -> BootstrapStatistic:
    sample, (build_statistic, method) = _build_sample(model), _AGREEMENT_STATISTICS[metric]
    if metric in ("r_squared", "ccc") and not np.ptp(sample.value):
        raise NotEstimableError("The measurement is constant in these patients.")
    return resample_mean_statistic(model, build_statistic(sample), method)


def _build_t_result(
    statistic: MeanStatistic, se: float, df: int, method: str, details: Mapping[str, float]
) -> EstimateResult:
    """Return `statistic` with a t interval from `se` and `df`, and with `method` and `details`."""
    estimate = statistic.compute_estimate()
    if se <= RELATIVE_TOLERANCE * abs(estimate):
        reason = "No confidence interval: the residuals are all 0."
        return EstimateResult(estimate, method, details=details, no_interval_reason=reason)
    interval = WaldInterval(IDENTITY_SCALE, estimate, se, df)
    decision = Decision(JACKKNIFE_METHOD, statistic.build_interval)
    return EstimateResult(estimate, f"{method}, Student's t", interval, details=details, decision=decision)


def _estimate_mean_error(model: LockedModel) -> EstimateResult:
    sample = _build_sample(model)
    errors = sample.value - sample.score
    mean, sd = float(errors.mean()), float(errors.std(ddof=1))
    details = {"agreement_lower": mean - AGREEMENT_MULTIPLE * sd, "agreement_upper": mean + AGREEMENT_MULTIPLE * sd}
    se = sd / math.sqrt(len(errors))
    return _build_t_result(sample.build_mean_error(), se, len(errors) - 1, "Observed minus predicted", details)


def _estimate_slope(model: LockedModel) -> EstimateResult:
    sample = _build_sample(model)
    if sample.score.std() <= RELATIVE_TOLERANCE * np.abs(sample.score).max():
        raise NotEstimableError("The score is constant in these patients.")
    statistic, deviations, df = (
        sample.build_calibration_slope(),
        sample.score - sample.score.mean(),
        len(sample.score) - 2,
    )
    residuals = sample.value - sample.value.mean() - statistic.compute_estimate() * deviations
    se = math.sqrt(residuals @ residuals / df / (deviations @ deviations))
    return _build_t_result(statistic, se, df, "Least squares of observed on predicted", {})


@memoize_on_instance
def _compute_residual_sample(analysis_set: AnalysisSet) -> tuple[Sample, int]:
    """Return the residuals of the score and the measurement of `analysis_set` on its covariates and strata.

    Also return the residual degrees of freedom of the regression that includes the score.
    """
    sample = _build_centered_sample(LockedModel(analysis_set))
    design = prepend_strata_columns(analysis_set.compute_strata(), build_covariate_columns(analysis_set)).T
    columns = np.column_stack([sample.score, sample.value])
    coefficients, _, rank, _ = np.linalg.lstsq(design, columns, rcond=RELATIVE_TOLERANCE)
    residuals = columns - design @ coefficients
    for name, is_collinear in zip(
        ("score", "measurement"), residuals.std(axis=0) < 1e-7 * columns.std(axis=0), strict=True
    ):
        if is_collinear:
            raise NotEstimableError(f"The {name} is collinear with the covariates.")
    return Sample.from_values(*residuals.T), len(analysis_set) - int(rank) - 1


def _estimate_partial_r(analysis_set: AnalysisSet) -> EstimateResult:
    return _estimate_correlation(*_compute_residual_sample(analysis_set), "Least squares")


def _run_f_test(analysis_set: AnalysisSet) -> EstimateResult:
    (sample, residual_df), partial_r = _compute_residual_sample(analysis_set), _estimate_partial_r(analysis_set)
    statistic = residual_df * partial_r.estimate**2 / max(1 - partial_r.estimate**2, RELATIVE_TOLERANCE**2)
    # The F test alone is liberal if the error variance grows with the score.
    decision = Decision(
        f"F test and {JACKKNIFE_METHOD.lower()}",
        compute_p=lambda: max(partial_r.p or 0, sample.build_pearson_r().build_interval().compute_p_value(0)),
    )
    details = {"df": 1, "residual_df": residual_df, "is_reversed": partial_r.estimate < 0}
    return EstimateResult(
        statistic, "Least squares", p=partial_r.p, favourable=partial_r.estimate > 0, details=details, decision=decision
    )


def _estimate_delta_r(model: LockedModel, comparator: LockedModel) -> BootstrapStatistic:
    sample = _build_centered_sample(model)
    comparator_sample = sample.replace_score(_build_centered_sample(comparator).score)
    difference = sample.build_pearson_r().subtract(comparator_sample.build_pearson_r())
    return resample_mean_statistic(model, difference, "Paired difference")


def _estimate_delta_mae(model: LockedModel, comparator: LockedModel) -> BootstrapStatistic:
    sample = _build_sample(model)
    difference = sample.build_mae().subtract(sample.replace_score(get_scores(comparator)).build_mae())
    return resample_mean_statistic(model, difference, "Paired difference")
