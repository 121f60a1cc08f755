import math

from scipy.special import bdtr, ndtr

from audits.core.rules.alpha_allocation import ALPHA
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.contrasts import get_estimate_value
from audits.core.rules.phrases import format_list, format_with_interval, serialize_estimate
from evaluations.core.results import Estimate
from registry.core.specs.estimate_key import NO_FILTER

MIN_ACCEPTABLE_RELIABILITY = 0.75
GOOD_ICC = 0.9
GOOD_AGREEMENT = 0.85
MIN_REPLICATED_PATIENTS = 3
METRIC_LABELS = {
    "replicate_icc": "the score's intraclass correlation",
    "replicate_agreement": "the agreement on the group",
}


@declare_rule("Replicates disagree", value_sources=["replicate_icc", "replicate_agreement"])
def assay_reproducibility(context: RuleContext) -> RuleResult:
    """Two specimens of one patient get different results: the score's intraclass correlation is under 0.75 and
    significantly under 0.9, or the group agrees in under 75% of patients and significantly under 85%. With
    more than two groups, more disagreement is allowed.

    Why it matters: A result that changes when the assay is repeated cannot guide one patient's treatment, whatever it
    shows on average.

    What to do: Find the source of the variation, and establish the assay's precision before any clinical use.

    Source: Simon, Paik and Hayes (2009), J Natl Cancer Inst 101:1446.
    """
    advice = "Assay some patients twice, and have the cohort declare its patient ids (`patient` in cohort.yaml)."
    if not context.flow.replicates:
        return make_not_checked_result("No patient has a replicate specimen.", advice)
    estimates = context.evaluation.estimates if context.evaluation else context.blind_estimates
    measures = [
        (estimate, METRIC_LABELS[estimate.metric])
        for estimate in estimates
        if estimate.metric in METRIC_LABELS and estimate.where == NO_FILTER and estimate.estimate is not None
        if (estimate.n or 0) >= MIN_REPLICATED_PATIENTS
    ]
    if not measures:
        return make_not_checked_result("Too few patients have a replicate specimen.", advice)
    p_values = [
        p_value for estimate, _ in measures if (p_value := _compute_poor_reliability_p(context, estimate)) is not None
    ]
    summary, evidence = f"Specimens of one patient {'often get different' if p_values else 'get similar'} results.", {}
    if context.evaluation:
        summary += (
            " Among them, "
            f"{format_list(f'{label} is {format_with_interval(estimate)}' for estimate, label in measures)}."
        )
        evidence = {estimate.metric: serialize_estimate(estimate) for estimate, _ in measures}
    if not p_values:
        return make_passed_result(summary, evidence)
    if min(p_values) < ALPHA / len(measures):
        return make_flagged_result(summary, evidence)
    return make_not_checked_result(f"{summary} But there are too few replicates to be conclusive.", advice)


def _compute_poor_reliability_p(context: RuleContext, estimate: Estimate) -> float | None:
    """Return the one-sided p-value of the reliability `estimate` against the value expected of a good assay.

    Return None unless `estimate` is below the minimum acceptable reliability.
    """
    reliability, patient_count = get_estimate_value(estimate), estimate.n or 0
    if estimate.metric == "replicate_icc":
        fisher_z = math.atanh(min(max(reliability, -0.999), 0.999))
        return (
            float(ndtr((fisher_z - math.atanh(GOOD_ICC)) * math.sqrt(patient_count - 1.5)))
            if reliability < MIN_ACCEPTABLE_RELIABILITY
            else None
        )
    # With more cut points, the same assay noise moves more patients to another group.
    tolerance_factor = math.sqrt(len(context.signature.group_labels) - 1)
    min_agreement, good_agreement = (
        max(1 - tolerance_factor * (1 - agreement), 0) for agreement in (MIN_ACCEPTABLE_RELIABILITY, GOOD_AGREEMENT)
    )
    return (
        float(bdtr(round(reliability * patient_count), patient_count, good_agreement))
        if reliability < min_agreement
        else None
    )
