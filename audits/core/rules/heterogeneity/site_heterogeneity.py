from audits.core.formatting import format_p_statement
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
from audits.core.rules.heterogeneity_tests import compute_concordance_heterogeneity, get_min_relevant_sd
from audits.core.rules.phrases import format_identifier


@declare_rule("Discrimination differs between sites", value_sources=["auc", "harrell_c", "pearson_r", "kappa"])
def site_heterogeneity(context: RuleContext) -> RuleResult:
    """The AUC or Harrell's C differs significantly between sites or cohorts, and its true values have an SD of at least
    0.04. For Pearson's r or kappa, whose range is twice as wide, it is 0.08.
    Sites with fewer than ten patients or four events are excluded.

    Why it matters: The pooled estimate is an average that may apply to no site. A new hospital cannot know whether it
    will be one of those where the signature works.

    What to do: Report the prediction interval with the pooled estimate, and look for what differs between the sites:
    their patients, their specimens or their assay.

    Source: Riley et al. (2016), BMJ 353:i3140.
    """
    if not context.has_multiple_sites_or_cohorts:
        return make_not_applicable_result("There is one cohort, with no site column.")
    # Cohorts that were analysed separately have no overall estimate. The largest then gives the variance per event.
    overall_estimate = context.find_estimate(context.discrimination_metric) or max(
        context.list_computed_across("cohort", context.discrimination_metric),
        key=lambda estimate: estimate.n or 0,
        default=None,
    )
    results_by_key = {
        key: heterogeneity
        for key in ("site", "cohort")
        if overall_estimate
        and (
            heterogeneity := compute_concordance_heterogeneity(
                context, overall_estimate, context.list_computed_across(key, context.discrimination_metric)
            )
        )
    }
    if not results_by_key:
        return make_not_checked_result(
            "Fewer than two sites or cohorts have enough events.", "Supply more events from each."
        )
    material_results = {
        key: result
        for key, result in results_by_key.items()
        if result.p < ALPHA / len(results_by_key) and result.sd >= get_min_relevant_sd(context)
    }
    key, heterogeneity = min((material_results or results_by_key).items(), key=lambda pair: pair[1].p)
    if material_results:
        summary = f"{format_identifier(context.discrimination_metric)} {heterogeneity.describe_range(key)}."
        return make_flagged_result(summary, heterogeneity.to_evidence(), quotes=heterogeneity.quotes)
    return make_passed_result(
        f"{format_identifier(context.discrimination_metric)} is not shown to differ materially between {key}s "
        f"({format_p_statement(heterogeneity.p)}).",
        {"sd": heterogeneity.sd, "p": heterogeneity.p},
    )
