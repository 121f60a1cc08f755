from audits.core.formatting import format_p_statement
from audits.core.rules.alpha_allocation import ALPHA
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.contrasts import get_estimate_value, group_by_subgroup_variable
from audits.core.rules.eventless_checks import check_subgroup_performance
from audits.core.rules.heterogeneity_tests import check_risk_shift, compute_risk_heterogeneity, list_group_risks
from audits.core.rules.phrases import format_identifier, format_list, format_with_interval
from evaluations.core.results import Estimate

MIN_RELEVANT_RATIO = 1.3


@declare_rule(
    "Results differ between subgroups",
    value_sources=[
        "risk",
        "hazard_ratio_per_sd",
        "odds_ratio_per_sd",
        "subgroup_interaction",
        "pearson_r",
        "kappa",
        "mean_error",
    ],
)
def subgroup_heterogeneity(context: RuleContext) -> RuleResult:
    """Between the plan's subgroups, the signature's effect differs significantly and at least 1.3-fold per SD, or one
    of its groups has significantly and materially different absolute risks. For a continuous or multi-class
    endpoint, Pearson's r, kappa or the mean error differs by as much as the rules on sites require.

    Why it matters: The pooled result then describes this study's mix of patients, and not any one kind of patient. The
    signature may work in one subgroup only, or its "low risk" may not be low in all.

    What to do: Report each subgroup's results, and limit the claim to those in which it holds.

    Source: Riley et al. (2016), BMJ 353:i3140.
    """
    if not context.plan.subgroups:
        return make_not_checked_result(
            "The plan names no subgroups.", "List the clinically distinct ones under `subgroups`."
        )
    if not context.endpoint_type.has_events:
        return check_subgroup_performance(context)
    interactions = [
        (estimate, estimate.p)
        for estimate in context.list_computed_across("subgroup", "subgroup_interaction")
        if estimate.p is not None
    ]
    risks_by_covariate = group_by_subgroup_variable(list_group_risks(context, "subgroup")).values()
    results_by_covariate = [
        results for risks in risks_by_covariate if (results := compute_risk_heterogeneity(context, "subgroup", risks))
    ]
    if not interactions and not results_by_covariate:
        return make_not_checked_result("No two subgroups could be compared.", "Supply more patients in each subgroup.")
    effects = group_by_subgroup_variable(context.list_computed_across("subgroup", context.effect_per_sd_metric))
    for test, p_value in sorted(interactions, key=lambda pair: pair[1]):
        covariate = str(test.where.subgroup)
        if p_value < ALPHA / 2 / len(interactions) and (
            finding := _check_effect_ratio(covariate, p_value, context.plan.alpha, effects.get(covariate, []))
        ):
            return finding
    for results in sorted(results_by_covariate, key=lambda results: results[0].p):
        if flagged_result := check_risk_shift(results, "subgroup", ALPHA / 2 / len(results_by_covariate)):
            return flagged_result
    return make_passed_result(
        "Neither the effect nor any group's risk is shown to differ materially by "
        f"{format_list(context.plan.subgroups)}."
    )


def _check_effect_ratio(covariate: str, p_value: float, alpha: float, effects: list[Estimate]) -> RuleResult | None:
    if len(effects) < 2:
        return make_flagged_result(
            f"The signature's effect differs by {covariate} ({format_p_statement(p_value, alpha)}).",
            {"subgroup": covariate, "p": p_value},
        )
    extremes = min(effects, key=get_estimate_value), max(effects, key=get_estimate_value)
    if get_estimate_value(extremes[1]) < MIN_RELEVANT_RATIO * get_estimate_value(extremes[0]):
        return None
    lowest_text, highest_text = (
        f"{format_with_interval(estimate)} where {estimate.where.subgroup}" for estimate in extremes
    )
    return make_flagged_result(
        f"The {format_identifier(extremes[0].metric.removesuffix('_per_sd'))} per SD is {lowest_text}, "
        f"and {highest_text} ({format_p_statement(p_value, alpha)}).",
        {"subgroup": covariate, "p": p_value, "lowest": extremes[0].estimate, "highest": extremes[1].estimate},
        quotes=[estimate.where for estimate in extremes],
    )
