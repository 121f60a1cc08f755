"""The forms of several rules for a main endpoint without events, which has no risks and no ratios."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from audits.core.formatting import format_p_statement
from audits.core.rules.alpha_allocation import ALPHA
from audits.core.rules.base import (
    RuleResult,
    make_flagged_result,
    make_not_applicable_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.contrasts import (
    Transform,
    compute_p_against_reference,
    get_estimate_value,
    group_by_subgroup_variable,
)
from audits.core.rules.heterogeneity_tests import Heterogeneity, compute_concordance_heterogeneity, get_min_relevant_sd
from audits.core.rules.minimum_effect import assess_precision
from audits.core.rules.phrases import format_identifier, format_list, format_with_interval, serialize_estimate
from evaluations.core.results import Estimate
from registry.core.specs.estimate_key import NO_FILTER

MAX_MEAN_ERROR = 0.3
"""The largest immaterial mean error, as a fraction of the RMSE."""
MAX_MEAN_ERROR_SD = 0.2
"""The largest immaterial SD of the mean error between subsets, as a fraction of the RMSE."""
MIN_RELEVANT_PARTIAL_R = 0.15
SLOPE_RANGE, OE_RATIO_RANGE = (0.75, 4 / 3), (1 / 1.2, 1.2)


class _Tolerance(NamedTuple):
    estimate: Estimate
    ideal: float
    acceptable_range: tuple[float, float]
    scale: Transform = float


def _iter_tolerances(context: RuleContext) -> Iterator[_Tolerance]:
    mean_error, rmse = context.find_estimate("mean_error"), context.find_estimate("rmse")
    if mean_error and rmse:
        limit = MAX_MEAN_ERROR * get_estimate_value(rmse)
        yield _Tolerance(mean_error, 0, (-limit, limit))
    for slope in (
        *filter(None, [context.find_estimate("calibration_slope")]),
        *context.list_computed_across("class_", "calibration_slope"),
    ):
        yield _Tolerance(slope, 1, SLOPE_RANGE)
    for ratio in context.list_computed_across("class_", "oe_ratio"):
        yield _Tolerance(ratio, 1, OE_RATIO_RANGE, math.sqrt)


def _describe_calibration(estimate: Estimate) -> str:
    name = "observed/expected ratio" if estimate.metric == "oe_ratio" else format_identifier(estimate.metric)
    class_text = f" for the class '{estimate.where.class_}'" if estimate.where.class_ else ""
    return f"{name} {format_with_interval(estimate)}{class_text}"


def check_calibration(context: RuleContext) -> RuleResult:
    if not (context.signature.predicts or context.signature.class_probabilities):
        return make_not_applicable_result("The signature gives neither predicted values nor class probabilities.")
    tolerances = list(_iter_tolerances(context))
    if not tolerances:
        return make_not_checked_result(
            "The predictions could not be compared with the outcomes.", "Supply more patients."
        )
    deviations = [
        estimate
        for estimate, ideal, (minimum, maximum), scale in tolerances
        if not minimum <= get_estimate_value(estimate) <= maximum
        and compute_p_against_reference(context, estimate, ideal, scale) < ALPHA / len(tolerances)
    ]
    if not deviations:
        return make_passed_result("The predictions are not shown to be materially miscalibrated.")
    # A slope's p-value tests against 0, and would be misread as a test of perfect calibration.
    evidence = [
        {"metric": estimate.metric, "where": estimate.where.model_dump()}
        | serialize_estimate(estimate.model_copy(update={"p": None}))
        for estimate in deviations
    ]
    return make_flagged_result(
        f"The predictions are miscalibrated: {format_list(map(_describe_calibration, deviations))}.",
        {"deviations": evidence},
        quotes=[estimate.where for estimate in deviations if estimate.where != NO_FILTER],
    )


def check_added_value(context: RuleContext) -> RuleResult:
    metric, covariates = context.endpoint_type.added_value_test, format_list(context.plan.covariates)
    test = context.require_evaluation().find_estimate(metric)
    if test and (test.reason or "").startswith("The score is collinear"):
        summary = f"Among these patients the score is collinear with {covariates}, so it can add nothing."
        return make_flagged_result(summary, {"too_small_to_tell": False})
    if test is None or test.p is None:
        return make_not_checked_result(
            "The added value could not be estimated.", "Supply more patients, or fewer covariates."
        )
    details, evidence = format_p_statement(test.p, context.plan.alpha), {metric: serialize_estimate(test)}
    if correlation := context.find_estimate("partial_r"):
        details += f"; partial correlation {format_with_interval(correlation)}"
        evidence[correlation.metric] = serialize_estimate(correlation)
    if test.p >= context.plan.alpha:
        precision = assess_precision(correlation, MIN_RELEVANT_PARTIAL_R, null=0)
        summary = f"The signature is not shown to add to {covariates} ({details}). {precision.sentence}"
        return make_flagged_result(summary, {**evidence, "too_small_to_tell": precision.is_inconclusive})
    if test.details["is_reversed"]:
        return make_flagged_result(
            f"Adjusted for {covariates}, the signature's effect is reversed ({details}).", evidence
        )
    return make_passed_result(f"The signature adds to {covariates} ({details}).", evidence)


class _Comparison(NamedTuple):
    key: str
    heterogeneity: Heterogeneity
    min_relevant_sd: float


def _compare_subsets(context: RuleContext, key: str, metric: str, subsets: Sequence[Estimate]) -> Iterator[_Comparison]:
    """Yield the comparison of `subsets`, the estimates of `metric` by the filter `key`, if there is one."""
    overall_estimate, rmse = context.find_estimate(metric), context.find_estimate("rmse")
    if overall_estimate and (heterogeneity := compute_concordance_heterogeneity(context, overall_estimate, subsets)):
        is_error = metric == "mean_error" and rmse is not None
        yield _Comparison(
            key,
            heterogeneity,
            MAX_MEAN_ERROR_SD * get_estimate_value(rmse) if rmse and is_error else get_min_relevant_sd(context),
        )


def _flag_difference(comparisons: Sequence[_Comparison]) -> RuleResult | None:
    """Return a flagged result for the most significant of `comparisons` that is material, or None."""
    for key, heterogeneity, min_relevant_sd in sorted(comparisons, key=lambda comparison: comparison.heterogeneity.p):
        if heterogeneity.p < ALPHA / len(comparisons) and heterogeneity.sd >= min_relevant_sd:
            name = format_identifier(heterogeneity.lowest.metric)
            summary = f"{name[0].upper()}{name[1:]} {heterogeneity.describe_range(key)}."
            return make_flagged_result(summary, heterogeneity.to_evidence(), quotes=heterogeneity.quotes)
    return None


def check_site_errors(context: RuleContext) -> RuleResult:
    if not context.signature.predicts or "mean_error" in context.endpoint_type.inapplicable_metrics:
        return make_not_applicable_result("The signature gives neither group risks nor predicted values.")
    comparisons = [
        comparison
        for key in ("site", "cohort")
        for comparison in _compare_subsets(context, key, "mean_error", context.list_computed_across(key, "mean_error"))
    ]
    if not comparisons:
        return make_not_checked_result(
            "Fewer than two sites or cohorts have enough patients.", "Supply more from each."
        )
    summary = "The mean error is not shown to differ materially between sites or cohorts."
    return _flag_difference(comparisons) or make_passed_result(summary)


def check_subgroup_performance(context: RuleContext) -> RuleResult:
    comparisons = [
        comparison
        for metric in (context.discrimination_metric, "mean_error")
        for subsets in group_by_subgroup_variable(context.list_computed_across("subgroup", metric)).values()
        for comparison in _compare_subsets(context, "subgroup", metric, subsets)
    ]
    if not comparisons:
        return make_not_checked_result("No two subgroups could be compared.", "Supply more patients in each subgroup.")
    summary = f"Performance is not shown to differ materially by {format_list(context.plan.subgroups)}."
    return _flag_difference(comparisons) or make_passed_result(summary)
