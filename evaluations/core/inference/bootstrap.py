"""Bootstrap resampling and bootstrap confidence intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet, EndpointData
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, Decision, EstimateResult
from evaluations.core.inference.resampled_predictions import ResampleBatch, get_apparent_predictions
from evaluations.core.metrics import Metric
from evaluations.core.sampling.resampling import draw_two_phase_resamples
from evaluations.core.stats.empirical_likelihood import EMPIRICAL_LIKELIHOOD_METHOD, EmpiricalLikelihood
from evaluations.core.stats.intervals import (
    IDENTITY_SCALE,
    LOGIT_SCALE,
    ClopperPearson,
    Envelope,
    Interval,
    Percentile,
    WaldInterval,
)
from evaluations.core.stats.jackknife import JackknifeInterval
from evaluations.core.stats.meta_analysis import linearize_concordance
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.concurrency import map_in_threads
from registry.core.base.progress import ProgressCallback, ignore_progress

CELLS_PER_BATCH = 2**17
"""Resamples times patients: large enough to amortize interpreter overhead, small enough to fit the CPU cache."""
MIN_CLASS_SIZE = 5
"""With fewer events, or fewer non-events, resamples cannot estimate the variance."""


def draw_resamples(strata: Sequence[IntArray], resamples: int, rng: np.random.Generator) -> FloatArray:
    """Return `resamples` bootstrap resamples, as a matrix of counts indexed (resample, patient).

    Patients are drawn with replacement within each of `strata`, which are arrays of patient indices.
    """
    patient_count = sum(map(len, strata))
    drawn_indices = np.hstack([rows[rng.integers(len(rows), size=(resamples, len(rows)))] for rows in strata])
    drawn_indices += patient_count * np.arange(resamples)[:, None]
    return (
        np.bincount(drawn_indices.ravel(), minlength=resamples * patient_count)
        .reshape(resamples, patient_count)
        .astype(float)
    )


def _build_resampler(endpoint: EndpointData) -> Callable[[int, np.random.Generator], FloatArray]:
    """Return a function that draws a number of resamples of `endpoint` as its cohorts were sampled."""
    if endpoint.sampling.is_declared:
        return partial(draw_two_phase_resamples, endpoint.two_phase_strata)
    stratum = endpoint.sampling_stratum[endpoint.rows]
    return partial(draw_resamples, [np.flatnonzero(stratum == value) for value in np.unique(stratum)])


def evaluate_on_batch(statistic: BootstrapStatistic, batch: ResampleBatch) -> FloatArray:
    """Return `statistic` on each resample of `batch`.

    For fitted models, return its optimism: the value on the resample minus the value on the original data.
    """
    resampled_values = statistic.statistic(*map(batch.predict_on_resamples, statistic.models))
    if any(model.is_fitted for model in statistic.models):
        resampled_values = resampled_values - statistic.statistic(*map(batch.predict_on_original, statistic.models))
    return np.broadcast_to(resampled_values, len(batch.counts))


def run_bootstrap(
    endpoint: EndpointData,
    statistics: Sequence[BootstrapStatistic],
    resamples: int,
    progress: ProgressCallback = ignore_progress,
) -> FloatArray:
    """Return a row of values for each of `statistics`, on the same `resamples` bootstrap resamples of `endpoint`.

    The values are independent of the thread count.
    """
    draw_counts = _build_resampler(endpoint)
    batch_size = min(max(CELLS_PER_BATCH // len(endpoint.rows), 2), 250)

    @np.errstate(all="ignore")
    def evaluate_batch(start: int) -> FloatArray:
        rng = np.random.default_rng([endpoint.patient_table.inputs.plan.seed, start])
        batch = ResampleBatch(draw_counts(min(batch_size, resamples - start), rng))
        return np.array([evaluate_on_batch(statistic, batch) for statistic in statistics])

    def report_progress(batches: Iterator[FloatArray]) -> Iterator[FloatArray]:
        for completed_count, resampled_values in enumerate(batches, 1):
            progress("Resampling", min(completed_count * batch_size, resamples), resamples)
            yield resampled_values

    return np.hstack(list(report_progress(map_in_threads(evaluate_batch, range(0, resamples, batch_size)))))


def compute_apparent_value(statistic: BootstrapStatistic) -> float:
    value = float(statistic.statistic(*map(get_apparent_predictions, statistic.models))[0])
    if not np.isfinite(value):
        raise NotEstimableError("The estimate is undefined: too few patients, or too short a follow-up.")
    return value


def count_smaller_class(analysis_set: AnalysisSet, metric: Metric) -> int:
    """Return the event count of `analysis_set`, or its non-event count if smaller and `metric` is at the horizon."""
    classes = (analysis_set.case, analysis_set.control) if metric.at_horizon else (analysis_set.event,)
    return min(int(class_mask.sum()) for class_mask in classes)


def summarize_resamples(statistic: BootstrapStatistic, resampled_values: FloatArray, metric: Metric) -> EstimateResult:
    """Return the estimate and interval of `statistic`, which measures `metric`, from its `resampled_values`."""
    if statistic.summarize:
        return statistic.summarize(resampled_values)
    result = _build_resample_result(statistic, resampled_values, metric)
    if statistic.pooling_weight is None:
        return result
    se = float(np.nanstd(resampled_values))
    return replace(result, linearization=linearize_concordance(result.estimate, se, statistic.pooling_weight))


def _build_resample_result(
    statistic: BootstrapStatistic, resampled_values: FloatArray, metric: Metric
) -> EstimateResult:
    analysis_set, is_fitted = statistic.models[0].analysis_set, any(model.is_fitted for model in statistic.models)
    estimate, finite_values = compute_apparent_value(statistic), resampled_values[np.isfinite(resampled_values)]
    details = {**statistic.details, "failed_resamples": len(resampled_values) - len(finite_values)}
    method, has_enough_resamples, optimism = (
        f"{statistic.method}, percentile bootstrap",
        2 * len(finite_values) > len(resampled_values),
        0.0,
    )
    if is_fitted:
        if not has_enough_resamples:
            raise NotEstimableError("The model cannot be refitted in most resamples, so its optimism is unknown.")
        # The bootstrap distribution of the optimism approximates that of the apparent value minus the true value.
        optimism = float(finite_values.mean())
        details |= {"apparent": estimate, "optimism": optimism}
        method = f"{statistic.method}, corrected for optimism by the bootstrap"
        estimate, finite_values = (
            float(np.clip(estimate - optimism, *metric.range)),
            np.clip(estimate - finite_values, *metric.range),
        )
    result = EstimateResult(estimate, method, details=details, reverses_score=statistic.reverses_score)

    class_size = count_smaller_class(analysis_set, metric)
    if class_size < MIN_CLASS_SIZE:
        no_interval_reason = "No confidence interval: there are too few events or non-events to resample."
        method = statistic.method + ", corrected for optimism" * is_fitted
        return _add_exact_interval(result, statistic, method) or replace(
            result, method=method, no_interval_reason=no_interval_reason
        )
    if not has_enough_resamples:
        return replace(
            result, no_interval_reason="No confidence interval: the statistic is undefined in most resamples."
        )
    percentile_interval = Percentile(np.sort(finite_values))
    lower_limit, upper_limit = percentile_interval.compute_limits(analysis_set.patient_table.inputs.plan.alpha)
    if upper_limit - lower_limit <= 1e-9:
        no_interval_reason = "No confidence interval: the statistic is the same in nearly every resample."
        return _add_exact_interval(result, statistic, statistic.method) or replace(
            result, no_interval_reason=no_interval_reason
        )

    centers = [estimate, compute_apparent_value(statistic)] if is_fitted else [estimate]
    decision = _build_decision(statistic, centers, float(finite_values.std(ddof=1)), class_size)
    result = replace(result, interval=percentile_interval, decision=decision, class_size=class_size)
    if is_fitted:
        return replace(result, interval=_widen_by_optimism(percentile_interval, estimate, optimism, metric))
    # The bootstrap variance shrinks as an estimate nears 0 or 1, so a percentile interval would be too narrow.
    if (
        metric.scale == "probability"
        and metric.claim != "none"
        and (normal_approximation := percentile_interval.approximate_normal(estimate, LOGIT_SCALE))
    ):
        return replace(
            result,
            method=f"{statistic.method}, bootstrap standard error on the logit scale",
            interval=normal_approximation,
        )
    if analysis_set.sampling.is_declared and statistic.influence:
        return _correct_for_skewness(result, statistic, float(finite_values.std(ddof=1)))
    return result


def _correct_for_skewness(result: EstimateResult, statistic: BootstrapStatistic, se: float) -> EstimateResult:
    """Return `result` with a Student's t interval from `se`, extended by the skewness of the influence of `statistic`.

    In a sampled cohort a few heavily weighted patients give most of the variance, and percentiles cover about 92%.
    """
    assert statistic.influence is not None
    influence = statistic.influence(*map(get_apparent_predictions, statistic.models)).observed
    influence = influence - influence.mean()
    if (norm := float(np.linalg.norm(influence))) < 1e-12:
        return result
    interval = JackknifeInterval(IDENTITY_SCALE, result.estimate, influence * se / norm)
    return replace(
        result, method=f"{statistic.method}, bootstrap standard error, corrected for skewness", interval=interval
    )


def _add_exact_interval(result: EstimateResult, statistic: BootstrapStatistic, method: str) -> EstimateResult | None:
    if not statistic.trials:
        return None
    exact_interval = ClopperPearson(float(np.round(result.estimate, 12)), statistic.trials())
    return replace(result, method=f"{method}, exact bound on independent pairs", interval=exact_interval)


def _widen_by_optimism(interval: Percentile, estimate: float, optimism: float, metric: Metric) -> Percentile:
    """Move the limit of `interval` on the less favourable side of `estimate` outwards by `optimism`.

    The result is clipped to the range of `metric`. A resample treats whatever the model overfitted as real, so the
    bootstrap underestimates large optimism. Without this, nine noise terms on 100 patients often prove an AUC above
    0.5.
    """
    shifted_values = interval.values - optimism * ((interval.values - estimate) * optimism < 0)
    return Percentile(np.clip(shifted_values, *metric.range))


def _build_decision(statistic: BootstrapStatistic, centers: Sequence[float], se: float, class_size: int) -> Decision:
    """Return a decision for `statistic` whose interval contains an interval around each of `centers`.

    `se` is the standard error, and Student's t has `class_size` − 1 degrees of freedom. A fitted model has two centers,
    its corrected and apparent values: the correction for optimism is largest in the samples in which the model already
    looks worst, so it alone would prove too often that the model is poor.
    """

    def build_interval(center: float) -> Interval:
        if statistic.influence:
            influence = statistic.influence(*map(get_apparent_predictions, statistic.models))
            return EmpiricalLikelihood.from_standard_error(center, se, influence)
        if statistic.trials:
            return ClopperPearson(float(np.round(center, 12)), statistic.trials())
        return WaldInterval(IDENTITY_SCALE, center, se, class_size - 1)

    method = "Clopper-Pearson" if statistic.trials else "Student's t on the bootstrap standard error"
    return Decision(
        EMPIRICAL_LIKELIHOOD_METHOD if statistic.influence else method,
        lambda: Envelope(tuple(map(build_interval, centers))),
    )
