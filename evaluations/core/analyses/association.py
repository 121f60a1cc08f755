"""The association of the score, and of the groups, with the outcome."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.design_matrices import build_indicators
from evaluations.core.inference.effect_estimates import EffectModel
from evaluations.core.inference.estimate_tasks import Decision, EstimateResult, EstimateTask, declare_estimate
from evaluations.core.inference.resampled_predictions import memoize_on_instance
from evaluations.core.stats import rank_tests
from evaluations.core.stats.intervals import MAX_LOG_VALUE, compute_chi_squared_p
from evaluations.core.stats.left_truncation import build_cox_likelihood
from evaluations.core.stats.likelihoods import Cox
from evaluations.core.stats.newton import compute_linear_predictor
from evaluations.core.stats.product_limit import ProductLimit
from evaluations.core.stats.regression import Regression
from evaluations.core.stats.signed_root import compute_excess_p
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import EVENT


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    signature, is_stratified = analysis_set.patient_table.inputs.signature, analysis_set.stratified
    yield from declare_per_sd_estimates(analysis_set)
    for code, label in list(enumerate(signature.group_labels))[1:]:
        yield declare_estimate(
            analysis_set.endpoint.type.ratio_metric, is_stratified, estimate_group_ratio, code, group=label
        )
    if signature.group_labels:
        yield declare_estimate("logrank", is_stratified, _estimate_logrank)
    if signature.group_labels and analysis_set.endpoint.has_competing_events:
        yield declare_estimate("gray", analysis_set, _estimate_gray)
    yield declare_estimate("proportional_hazards", is_stratified, _check_proportional_hazards)


def declare_per_sd_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    if not analysis_set.patient_table.inputs.signature.is_declared:
        yield declare_estimate(
            f"{analysis_set.endpoint.type.ratio_metric}_per_sd",
            analysis_set.stratified,
            lambda subset: _fit_score_model(subset).estimate_ratio(0),
        )


@memoize_on_instance
def _fit_score_model(analysis_set: AnalysisSet) -> EffectModel:
    return EffectModel(analysis_set, [analysis_set.standardized_score])


def estimate_group_ratio(analysis_set: AnalysisSet, code: int, covariates: Sequence[FloatArray] = ()) -> EstimateResult:
    """Return the hazard or odds ratio of the risk group with index `code` against the lowest group.

    The model is fitted to `analysis_set`, with all groups and the design columns `covariates`.
    """
    group = analysis_set.group
    for required_code in (0, code):
        if required_code not in group:
            raise NotEstimableError(
                "No patient is in the group "
                f"'{analysis_set.patient_table.inputs.signature.group_labels[required_code]}'."
            )
    column = len(covariates) + len(np.unique(group[group < code])) - 1
    return EffectModel(analysis_set, [*covariates, *build_indicators(group)]).estimate_ratio(column)


def _compare_groups(
    analysis_set: AnalysisSet, run_test: Callable[[BoolArray], rank_tests.RankTest], method: str
) -> EstimateResult:
    """Return the result of the rank test `run_test` between the groups of `analysis_set`, labelled `method`.

    The statistic is from all patients, and the direction from the top and bottom groups.
    """
    statistic, df = run_test(np.ones(len(analysis_set), dtype=bool)).compute_chi_squared()
    if not df:
        raise NotEstimableError("No two groups were at risk at the time of an event.")
    extreme_groups_test = run_test(np.isin(analysis_set.group, [analysis_set.group.min(), analysis_set.group.max()]))
    is_favourable = bool(extreme_groups_test.excess[-1] > 1e-9)
    p_value, observed_events = compute_chi_squared_p(statistic, df), extreme_groups_test.observed[-1]
    # An intermediate group can make the omnibus test significant regardless of the top-versus-bottom direction.
    contrast_p = compute_excess_p(
        observed_events,
        observed_events - extreme_groups_test.excess[-1],
        extreme_groups_test.observed.sum(),
        extreme_groups_test.variance[-1, -1],
    )
    decision = Decision(
        "Modified signed root, top group against bottom group", compute_p=lambda: max(p_value, contrast_p)
    )
    return EstimateResult(statistic, method, p=p_value, favourable=is_favourable, details={"df": df}, decision=decision)


def _estimate_logrank(analysis_set: AnalysisSet) -> EstimateResult:
    analysis_set.require_events()
    if analysis_set.sampling.needs_weights:
        return _compare_weighted_groups(analysis_set)
    stratum = analysis_set.compute_strata()

    def run_test(mask: BoolArray) -> rank_tests.RankTest:
        return rank_tests.run_logrank_test(
            analysis_set.entry[mask],
            analysis_set.years[mask],
            analysis_set.event[mask],
            analysis_set.group[mask],
            stratum[mask],
        )

    method = "Cause-specific log-rank" if analysis_set.endpoint.has_competing_events else "Log-rank"
    return _compare_groups(
        analysis_set,
        run_test,
        method + " with delayed entry" * analysis_set.has_delayed_entry + ", stratified" * bool(stratum.any()),
    )


def _compare_weighted_groups(analysis_set: AnalysisSet) -> EstimateResult:
    """Return the test of the groups in a weighted or conditional model of `analysis_set`, for the log-rank test."""
    effects = EffectModel(analysis_set, build_indicators(analysis_set.group))
    statistic, df, p_value = effects.compare_with_reduced_model(EffectModel(analysis_set, []))
    is_favourable = effects.estimate_ratio(effects.last).estimate > 1
    decision = Decision(
        f"{'Jackknife' if effects.weighted else 'Modified signed root'}, top group against bottom group",
        compute_p=lambda: max(p_value, effects.compute_p(effects.last)),
    )
    method = f"{effects.model}, " + (f"{effects.weighted.method} Wald test" if effects.weighted else "likelihood ratio")
    return EstimateResult(statistic, method, p=p_value, favourable=is_favourable, details={"df": df}, decision=decision)


def _estimate_gray(analysis_set: AnalysisSet) -> EstimateResult:
    analysis_set.sampling.require_unweighted("Gray's test")
    analysis_set.require_patients()

    def run_test(mask: BoolArray) -> rank_tests.RankTest:
        return rank_tests.run_gray_test(
            analysis_set.years[mask],
            analysis_set.status[mask] == EVENT,
            analysis_set.has_competing_event[mask],
            analysis_set.group[mask],
        )

    return _compare_groups(analysis_set, run_test, "Gray's test, on uncut follow-up")


def _check_proportional_hazards(analysis_set: AnalysisSet) -> EstimateResult:
    """Return the score test on `analysis_set` for adding score × g(t), where g is 1 − Kaplan-Meier just before t."""
    analysis_set.sampling.require_unweighted("The test of proportional hazards")
    fit = _fit_score_model(analysis_set).fit
    if not fit.is_identified(0) or not fit.is_finite(0):
        raise NotEstimableError("The score has no finite hazard ratio.")
    assert isinstance(fit.likelihood, Cox)
    event = analysis_set.event
    product_limit = ProductLimit(analysis_set.entry, analysis_set.years, event, event, fit.counts[0])
    time_transform = product_limit.compute_risk(np.nextafter(analysis_set.years, -np.inf))
    time_transform -= time_transform[analysis_set.event].mean()
    predictor = compute_linear_predictor(fit.design, fit.maximum.coefficients)
    order_0, order_1, order_2 = (
        replace(fit.likelihood, time_multipliers=time_transform**power).compute_derivatives(
            fit.design, predictor, fit.counts
        )
        for power in range(3)
    )
    variance = (order_2.information - order_1.information**2 / order_0.information).item()
    if not variance > 1e-9:
        raise NotEstimableError("There are too few distinct event times.")
    statistic = order_1.score.item() ** 2 / variance
    details = {"df": 1, **_estimate_period_ratios(analysis_set, fit.likelihood.stratum, fit.design[0])}
    p_value, method = compute_chi_squared_p(statistic, 1), "Score test on the Kaplan-Meier time scale"
    # Without this small-sample factor, the test rejects about 2.8% of true nulls at 2.5% when there are 12 events.
    corrected_p = compute_chi_squared_p(statistic * (1 - 1 / int(analysis_set.event.sum())), 1)
    decision = Decision.for_one_sided_test("Score test with a small-sample correction", lambda: corrected_p)
    return EstimateResult(statistic, method, p=p_value, details=details, decision=decision)


def _estimate_period_ratios(analysis_set: AnalysisSet, stratum: IntArray, design: FloatArray) -> dict[str, float]:
    """Return the hazard ratio per SD in `analysis_set` up to the median event time (`early`) and after it (`late`).

    Each is from a Cox model of `design` within `stratum`. A period with no finite ratio is omitted.
    """
    is_early = analysis_set.years <= np.median(analysis_set.years[analysis_set.event])
    fits = {
        name: Regression(
            build_cox_likelihood(
                analysis_set.entry,
                analysis_set.years,
                analysis_set.event & in_period,
                stratum,
                np.ones(len(analysis_set)),
            ),
            design,
        )
        for name, in_period in (("early", is_early), ("late", ~is_early))
    }
    coefficients = {
        name: fit.get_coefficient(0) for name, fit in fits.items() if fit.retained_columns and fit.is_finite(0)
    }
    return {name: float(np.exp(value)) for name, value in coefficients.items() if value < MAX_LOG_VALUE}
