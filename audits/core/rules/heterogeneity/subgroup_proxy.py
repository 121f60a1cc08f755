import math
from statistics import fmean

from scipy.special import ndtri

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
from audits.core.rules.contrasts import (
    compute_p_against_reference,
    compute_standard_error,
    convert_to_concordance,
    get_estimate_value,
    group_by_subgroup_variable,
    has_interval,
    transform_arcsine,
)
from audits.core.rules.phrases import format_estimate, format_identifier
from evaluations.core.results import Estimate


@declare_rule("The score is a proxy for a known factor", value_sources=["auc", "harrell_c", "pearson_r", "kappa"])
def subgroup_proxy(context: RuleContext) -> RuleResult:
    """The score discriminates significantly over all patients, but within the values of one of the plan's subgroups
    it loses more than half of its discrimination and the rest is not significant, or it loses more than two thirds.

    Why it matters: The signature separates patients mainly by distinguishing the subgroups, which the clinic can do
    already. Within a subgroup it adds little.

    What to do: Report the performance within subgroups as the main result.
    """
    if not context.plan.subgroups:
        return make_not_checked_result(
            "The plan names no subgroups.", "List the known prognostic factors under `subgroups`."
        )
    pooled_estimate = context.find_estimate(context.discrimination_metric)
    subgroups = group_by_subgroup_variable(
        filter(has_interval, context.list_computed_across("subgroup", context.discrimination_metric))
    )
    if pooled_estimate is None or not subgroups:
        return make_not_checked_result(
            "Discrimination could not be estimated within subgroups.", "Supply more events in each."
        )
    concordance, chance = convert_to_concordance(context, pooled_estimate), context.endpoint_type.chance_level
    if (
        get_estimate_value(concordance) <= 0.5
        or compute_p_against_reference(context, concordance, 0.5, transform_arcsine) >= context.plan.alpha
    ):
        return make_not_applicable_result("There is no pooled discrimination to explain.")
    means_by_covariate = {
        covariate: _compute_mean_concordance(context, estimates) for covariate, estimates in subgroups.items()
    }
    covariate = min(means_by_covariate, key=lambda covariate: means_by_covariate[covariate][0])
    mean, mean_se = means_by_covariate[covariate]
    retained_fraction = (mean - 0.5) / (get_estimate_value(concordance) - 0.5)
    within_value = chance + (mean - 0.5) * 2 * (1 - chance)
    summary = (
        f"{format_identifier(pooled_estimate.metric)} is {format_estimate(pooled_estimate)} over all patients, "
        f"and {within_value:.2f} within "
        "the values of "
        f"{covariate}."
    )
    evidence = {"subgroup": covariate, "pooled": pooled_estimate.estimate, "within": within_value}
    if retained_fraction >= (0.5 if mean - 0.5 < ndtri(1 - ALPHA) * mean_se else 1 / 3):
        return make_passed_result(summary, evidence)
    if compute_p_against_reference(context, concordance, 0.5, transform_arcsine) < ALPHA:
        return make_flagged_result(summary, evidence)
    return make_not_checked_result(
        f"{summary} The overall estimate is too imprecise to confirm a loss.", "Supply more events."
    )


def _compute_mean_concordance(context: RuleContext, estimates: list[Estimate]) -> tuple[float, float]:
    """Return the inverse-variance weighted mean concordance of `estimates`, and its standard error."""
    estimates = [convert_to_concordance(context, estimate) for estimate in estimates]
    weights = [compute_standard_error(context, estimate, transform_arcsine) ** -2 for estimate in estimates]
    angle = fmean([transform_arcsine(get_estimate_value(estimate)) for estimate in estimates], weights)
    return math.sin(angle) ** 2, math.sin(2 * angle) / math.sqrt(sum(weights))
