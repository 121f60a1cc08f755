import math

from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.contrasts import MIN_PATIENTS

MIN_FOLLOWED_FRACTION = 0.2


@declare_rule(
    "Few patients followed to the horizon", severity="minor", diagnostic="follow_up", value_sources=["follow_up"]
)
def short_follow_up(context: RuleContext) -> RuleResult:
    """At a horizon, fewer than ten patients are still at risk, or fewer than a fifth of those who have had no event.
    Before unblinding, a cohort's median follow-up is under two thirds of the longest horizon.

    Why it matters: The risks at that horizon are based on few patients, and on the assumption that those who were
    censored earlier would have had the same outcomes.

    What to do: Use an earlier horizon, or wait for longer follow-up.
    """
    if not context.endpoint_type.has_censoring:
        return make_not_applicable_result("The main endpoint is not time-to-event.")
    if context.has_unweighted_matching:
        return make_not_applicable_result("No risk at a horizon is estimated from matched sets without weights.")
    if context.evaluation is None and (preflight_result := _check_median_follow_up(context)):
        return preflight_result
    context.require_evaluation()
    follow_up = min(context.probes.follow_up, key=lambda summary: summary.at_risk)
    followed_fraction = follow_up.at_risk / max(follow_up.at_risk + follow_up.censored_before, 1)
    if follow_up.at_risk < MIN_PATIENTS:
        return make_flagged_result(
            f"Fewer than {MIN_PATIENTS} patients are still at risk at {follow_up.horizon}.",
            {"horizon": follow_up.horizon},
        )
    summary = (
        f"At {follow_up.horizon}, {follow_up.at_risk:,} patients are still at risk: {followed_fraction:.0%} of those "
        "with no event by then."
    )
    evidence = {"horizon": follow_up.horizon, "at_risk": follow_up.at_risk, "share": followed_fraction}
    return (
        make_flagged_result(summary, evidence)
        if followed_fraction < MIN_FOLLOWED_FRACTION
        else make_passed_result(summary, evidence)
    )


def _check_median_follow_up(context: RuleContext) -> RuleResult | None:
    horizon = max(context.plan.horizons, key=lambda horizon: horizon.years)
    # With delayed entry, follow-up counts from entry and the horizon from the time origin.
    if context.has_delayed_entry:
        return None
    medians = [totals.endpoints[context.plan.endpoints[0]].median_follow_up for totals in context.totals]
    max_median = max(math.inf if median is None else median for median in medians)
    if max_median >= horizon.years * 2 / 3:
        return None
    return make_flagged_result(
        f"The median follow-up is {max_median:.1f} years, much shorter than the horizon of {horizon}.",
        {"horizon": horizon, "median_follow_up": max_median},
    )
