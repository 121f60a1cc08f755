from audits.core.rules.alpha_allocation import ALPHA
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_not_applicable_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.eventless_checks import check_site_errors
from audits.core.rules.heterogeneity_tests import (
    MIN_GROUP_SIZE,
    check_risk_shift,
    compute_risk_heterogeneity,
    list_group_risks,
)


@declare_rule("A group's risk differs between sites", value_sources=["risk", "mean_error"])
def absolute_risk_shift(context: RuleContext) -> RuleResult:
    """One of the signature's groups has significantly different absolute risks in different sites or cohorts, and the
    true risks have an SD of at least 5 percentage points or, for a rare event, of 40% of their mean. The groups are
    tested both one by one and together. For predicted values of a continuous endpoint, the mean error differs
    significantly, and its true values have an SD of at least a fifth of the RMSE.

    Why it matters: Treatment is decided on absolute risk. The hazard ratios may agree everywhere while "low risk"
    means a risk that is safe to leave untreated in one hospital and not in another.

    What to do: Report each site's risks, and not one pooled risk for the group. Recalibrate before use elsewhere.

    Source: Riley et al. (2016), BMJ 353:i3140.
    """
    if not context.has_multiple_sites_or_cohorts:
        return make_not_applicable_result("There is one cohort, with no site column.")
    if not context.endpoint_type.has_events:
        return check_site_errors(context)
    if not context.signature.group_labels:
        return make_not_applicable_result("The signature has no groups.")
    if (
        any(cohort.design == "case-control" and not cohort.sampling for cohort in context.cohorts)
        or context.has_unweighted_matching
    ):
        return make_not_checked_result(
            "In a case-control sample, a site's event rate shows only where the cases were collected.",
            "Supply a cohort whose patients were not chosen by their outcome.",
        )
    results_by_key = {
        key: results
        for key in ("site", "cohort")
        if (results := compute_risk_heterogeneity(context, key, list_group_risks(context, key)))
    }
    if not results_by_key:
        return make_not_checked_result(
            "No group has a risk that can be estimated in two sites or cohorts.",
            f"Supply at least {MIN_GROUP_SIZE} patients of a group from each, followed to the horizon.",
        )
    for key, results in results_by_key.items():
        if flagged_result := check_risk_shift(results, key, ALPHA / len(results_by_key)):
            return flagged_result
    return make_passed_result("No group's risk is shown to differ materially between sites or cohorts.")
