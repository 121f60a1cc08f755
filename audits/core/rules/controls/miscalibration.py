import math
from typing import NamedTuple

from audits.core.rules.alpha_allocation import ALPHA
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.contrasts import Transform, compute_p_against_reference, get_estimate_value
from audits.core.rules.eventless_checks import check_calibration
from audits.core.rules.phrases import format_list, format_with_interval, serialize_estimate
from evaluations.core.results import Estimate
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter


class CalibrationMetric(NamedTuple):
    name: str
    ideal: float
    acceptable_range: tuple[float, float]
    scale: Transform
    descriptions: tuple[str, str]
    """How the predicted risks are described if the metric is below, and if it is above, its acceptable range."""


CALIBRATION_METRICS = {
    "oe_ratio": CalibrationMetric("observed/expected ratio", 1, (1 / 1.2, 1.2), math.sqrt, ("too high", "too low")),
    "calibration_intercept": CalibrationMetric("calibration intercept", 0, (-0.5, 0.5), float, ("too high", "too low")),
    "calibration_slope": CalibrationMetric(
        "calibration slope", 1, (0.75, 4 / 3), float, ("too extreme", "too moderate")
    ),
}


@declare_rule(
    "Miscalibration of predicted risks",
    value_sources=["oe_ratio", "calibration_slope", "calibration_intercept", "mean_error"],
)
def miscalibration(context: RuleContext) -> RuleResult:
    """The predicted risks differ significantly from the observed ones, and materially: an observed/expected
    ratio beyond 0.83 to 1.2, an intercept beyond ±0.5, or a slope beyond 0.75 to 1.33. In a trial it is enough that
    they hold in one arm, since an effective treatment changes the other. Otherwise the ratio of each cohort must be
    in range too, since errors in opposite directions cancel. Class probabilities are judged class by class. Predicted
    values are judged by their slope, and by a mean error of over 0.3 times the RMSE.

    Why it matters: Patients and doctors act on the risk itself. A signature can rank patients well and still put
    many of them on the wrong side of a treatment threshold.

    What to do: Do not use its predicted risks for this population. Recalibrate it, and validate that as a new
    signature.

    Source: Van Calster et al. (2019), BMC Med 17:230.
    """
    if not context.endpoint_type.has_events:
        return check_calibration(context)
    if context.signature.risk is None:
        return make_not_applicable_result("The signature gives no risk.")
    by_arm = [_find_calibration_estimates(context, EstimateFilter(arm=arm)) for arm in ("control", "treated")]
    candidates = [estimates for estimates in by_arm if estimates] or [_find_calibration_estimates(context, NO_FILTER)]
    estimates = min(candidates, key=lambda estimates: bool(_list_deviations(context, estimates)))
    deviations = _list_deviations(context, estimates)
    if not deviations and not any(estimate.metric == "oe_ratio" for estimate in estimates):
        return _explain_missing_ratio(context)
    if not deviations and not estimates[0].where.arm:
        ratios = context.list_computed_across("cohort", "oe_ratio")
        if miscalibrated_ratios := [
            ratio for ratio in ratios if _list_deviations(context, [ratio], cohort_count=len(ratios))
        ]:
            estimates, deviations = miscalibrated_ratios[:1], _list_deviations(context, miscalibrated_ratios[:1])
    where = estimates[0].where
    estimates_text = format_list(
        f"{CALIBRATION_METRICS[estimate.metric].name} {format_with_interval(estimate)}" for estimate in estimates
    )
    estimates_text += (
        f", in the {where.arm} arm" if where.arm else f", in the cohort '{where.cohort}'" if where.cohort else ""
    )
    # A slope's p-value tests against 0, and would be misread as a test of perfect calibration.
    evidence = {estimate.metric: serialize_estimate(estimate.model_copy(update={"p": None})) for estimate in estimates}
    quoted_filters = [where] if where != NO_FILTER else []
    if deviations:
        return make_flagged_result(
            f"The predicted risks are {format_list(deviations)}: {estimates_text}.", evidence, quotes=quoted_filters
        )
    return make_passed_result(
        f"The predicted risks are not shown to be materially miscalibrated: {estimates_text}.",
        evidence,
        quotes=quoted_filters,
    )


def _explain_missing_ratio(context: RuleContext) -> RuleResult:
    if context.has_unweighted_matching:
        return make_not_checked_result(
            "Matched sets without sampling weights give no observed risk.",
            "Have the custodian supply the weights (`sampling.weight` in cohort.yaml).",
        )
    if context.has_delayed_entry:
        return make_not_checked_result(
            "With delayed entry there is no observed/expected ratio, so only the calibration slope could be checked.",
            "Compare predicted with observed risks in the calibration plot.",
        )
    return make_not_checked_result(
        "The predicted risks could not be compared with the observed ones.",
        "Give the signature's risk at the main horizon and, for a case-control cohort, the plan's `prevalence`.",
    )


def _find_calibration_estimates(context: RuleContext, where: EstimateFilter) -> list[Estimate]:
    return [estimate for metric in CALIBRATION_METRICS if (estimate := context.find_estimate(metric, where))]


def _list_deviations(context: RuleContext, estimates: list[Estimate], cohort_count: int = 1) -> list[str]:
    deviations = []
    for estimate in estimates:
        calibration_metric = CALIBRATION_METRICS[estimate.metric]
        minimum, maximum = calibration_metric.acceptable_range
        is_significant = (
            compute_p_against_reference(context, estimate, calibration_metric.ideal, calibration_metric.scale)
            < ALPHA / len(estimates) / cohort_count
        )
        if is_significant and not minimum <= get_estimate_value(estimate) <= maximum:
            deviations.append(calibration_metric.descriptions[get_estimate_value(estimate) > maximum])
    return list(dict.fromkeys(deviations))
