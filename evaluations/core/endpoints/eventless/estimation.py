"""The intervals, pooling and controls that the continuous and multi-class types share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evaluations.core.analyses import heterogeneity, random_signatures, replicates
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError, SamplingDesignError
from evaluations.core.endpoints.components import Analysis, EndpointEstimation
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    Decision,
    DerivedEstimate,
    EstimateResult,
    EstimateTask,
    TaskOutput,
    build_decision_interval,
)
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.stats.intervals import Envelope, Interval, Percentile
from evaluations.core.stats.mean_statistics import MeanStatistic
from registry.core.base.array_types import FloatArray, IntArray

MIN_PATIENTS = 4
MIN_RESAMPLED_PATIENTS = 10
JACKKNIFE_METHOD = "Jackknife empirical likelihood"
POOLED_METHOD = "Random effects, and the same patients without pooling"


class EventlessEstimation(EndpointEstimation):
    """A subclass gives the estimates on all patients, and the columns that represent its outcome."""

    @abstractmethod
    def declare_overall_estimates(self, analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
        """Yield the estimates on all patients of `analysis_set`, including those of added value."""

    @abstractmethod
    def build_outcome_columns(self, analysis_set: AnalysisSet) -> FloatArray:
        """Return the outcome of `analysis_set` as regression terms, indexed (term, patient)."""

    def list_analyses(self) -> Sequence[Analysis]:
        return (
            self.declare_overall_estimates,
            self._declare_heterogeneity_estimates,
            random_signatures.declare_estimates,
            replicates.declare_estimates,
        )

    def _declare_heterogeneity_estimates(self, analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
        for task in heterogeneity.declare_estimates(analysis_set):
            yield replace(task, compute=partial(self._derive_pooled_estimate, task)) if task.key.where.pooled else task

    def _derive_pooled_estimate(self, task: EstimateTask) -> DerivedEstimate:
        """Return the pooled estimate of `task`, with a verdict that also needs the same patients' unpooled interval.

        An estimate from a small site is biased, and pooling many sites narrows the interval but keeps the bias.
        """
        require_random_sample(task.analysis_set)
        pooled_estimate = task.compute()
        assert isinstance(pooled_estimate, DerivedEstimate)

        def build_interval(pooled_result: EstimateResult) -> Interval:
            subset_tasks = self.declare_subset_estimates(task.analysis_set)
            unpooled_task = next(candidate for candidate in subset_tasks if candidate.key.metric == task.key.metric)
            results = pooled_result, compute_without_resampling(unpooled_task.compute())
            return Envelope(tuple(filter(None, map(build_decision_interval, results))))

        def combine_results(results: list[EstimateResult]) -> EstimateResult:
            pooled_result = pooled_estimate.combine_results(results)
            return replace(pooled_result, decision=Decision(POOLED_METHOD, partial(build_interval, pooled_result)))

        return replace(pooled_estimate, combine_results=combine_results)

    def build_score_test(self, analysis_set: AnalysisSet) -> Callable[[FloatArray], FloatArray]:
        """Return a function from predictor rows to √(n R²), from their regression on the outcome within strata.

        The result has the sign of the correlation if the outcome is one column.
        """
        require_random_sample(analysis_set)
        stratum = analysis_set.compute_strata()
        responses = np.array(
            [center_within_groups(column, stratum) for column in self.build_outcome_columns(analysis_set)]
        )
        precision = np.linalg.pinv(responses @ responses.T, rcond=1e-10, hermitian=True)

        def compute_z(predictor_rows: FloatArray) -> FloatArray:
            centered_rows = np.array([center_within_groups(row, stratum) for row in predictor_rows])
            products = centered_rows @ responses.T
            variances = np.maximum(np.mean(centered_rows**2, axis=1), 1e-12)
            z_scores = np.sqrt(np.abs(np.vecdot(products @ precision, products)) / variances)
            return np.asarray(z_scores * (np.sign(products[:, 0]) if len(responses) == 1 else 1))

        return compute_z


def center_within_groups(patient_values: FloatArray, codes: IntArray) -> FloatArray:
    """Return `patient_values` minus the mean of the patients who have the same entry in `codes`."""
    return patient_values - (np.bincount(codes, patient_values) / np.maximum(np.bincount(codes), 1))[codes]


def require_random_sample(analysis_set: AnalysisSet) -> None:
    """Raise NotEstimableError if `analysis_set` was sampled by outcome, or has fewer than `MIN_PATIENTS` patients."""
    if analysis_set.sampling.is_outcome_dependent:
        raise SamplingDesignError(
            f"Prespec has no weighted form of this estimate, which a {analysis_set.endpoint.type.name} endpoint needs "
            "if patients were sampled by outcome.",
            "Use a cohort whose patients were not sampled by outcome.",
        )
    if len(analysis_set) < MIN_PATIENTS:
        raise NotEstimableError(f"The analysis set has fewer than {MIN_PATIENTS} patients.")


def select_compared_models(analysis_set: AnalysisSet) -> tuple[LockedModel, LockedModel] | None:
    """Return the signature and the comparator on the patients of `analysis_set` with both scores, if there are two."""
    if (comparator := analysis_set.patient_table.comparator) is None:
        return None
    paired_set = analysis_set.select_patients(~np.isnan(comparator.score))
    return LockedModel(paired_set), LockedModel(paired_set, "comparator")


def resample_statistic(
    model: LockedModel,
    compute_values: Callable[[FloatArray], FloatArray],
    method: str,
    decision: Decision,
    value_range: tuple[float, float] | None = None,
) -> BootstrapStatistic:
    """Return a statistic of `model` with a percentile interval, whose hypotheses `decision` decides.

    `compute_values` maps counts that are indexed (resample, patient) to a value for each resample. `method` names the
    statistic, and `value_range` overrides the range of its metric.
    """
    patient_count, alpha = len(model.analysis_set), model.analysis_set.patient_table.inputs.plan.alpha

    def summarize(resampled_values: FloatArray) -> EstimateResult:
        finite_values = np.sort(resampled_values[np.isfinite(resampled_values)])
        estimate = float(compute_values(np.ones((1, patient_count)))[0])
        result = EstimateResult(estimate, method, value_range=value_range)
        if patient_count < MIN_RESAMPLED_PATIENTS:
            return replace(result, no_interval_reason="No confidence interval: there are too few patients to resample.")
        if 2 * len(finite_values) > len(resampled_values):
            interval = Percentile(finite_values)
            if np.ptp(interval.compute_limits(alpha)) > 1e-9 * abs(estimate):
                details = {"failed_resamples": len(resampled_values) - len(finite_values)}
                percentile_method = f"{method}, percentile bootstrap"
                return replace(result, method=percentile_method, interval=interval, details=details, decision=decision)
        assert decision.build_interval is not None
        fallback_interval = decision.build_interval()
        if not np.ptp(fallback_interval.compute_limits(alpha)) > 1e-9 * abs(estimate):
            return replace(result, no_interval_reason="No confidence interval: the statistic has no variance.")
        return replace(result, method=f"{method}; interval: {decision.method}", interval=fallback_interval)

    return BootstrapStatistic(
        lambda predictions: compute_values(predictions.weighted.counts), (model,), method, summarize=summarize
    )


def resample_mean_statistic(
    model: LockedModel, statistic: MeanStatistic, method: str, value_range: tuple[float, float] | None = None
) -> BootstrapStatistic:
    """Return `resample_statistic` of `model` for `statistic`, with `method` and `value_range`."""
    decision = Decision(JACKKNIFE_METHOD, statistic.build_interval)
    return resample_statistic(model, statistic.compute_values, method, decision, value_range)


def compute_without_resampling(output: TaskOutput) -> EstimateResult:
    """Return the result of `output`. A resampled statistic gets its decision interval as its interval."""
    if isinstance(output, BootstrapStatistic) and output.summarize:
        return output.summarize(np.empty(0))
    assert isinstance(output, EstimateResult)
    return output
