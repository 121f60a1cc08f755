from audits.core.formatting import format_p_statement
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.contrasts import get_estimate_value
from audits.core.rules.minimum_effect import assess_precision
from audits.core.rules.phrases import format_with_interval, serialize_estimate

MIN_RELEVANT_INTERACTIONS = {"interaction_per_sd": 1.4, "interaction": 2.0}
"""The ratio of ratios that a study must rule out before it shows that there is no useful interaction."""


@declare_rule(
    "Benefit does not depend on the signature",
    value_sources=["interaction", "interaction_per_sd", "qualitative_interaction"],
)
def no_interaction(context: RuleContext) -> RuleResult:
    """The signature is declared predictive, but the test of its interaction with treatment does not support that at
    the plan's `alpha`, in the declared direction. The test is the one that the plan names or, failing that, the one
    on the continuous score.

    Why it matters: If the groups benefit equally, the signature is at most prognostic, and choosing treatment by it
    would deny some patients a benefit. A significant effect in one group and not in another is no evidence of a
    difference.

    What to do: Do not describe the signature as predictive. If the trial was underpowered, plan a larger one.

    Source: Ballman (2015), J Clin Oncol 33:3968.
    """
    if context.signature.purpose != "predictive" or not any(cohort.treatment for cohort in context.cohorts):
        return make_not_applicable_result("No claim of benefit is tested against a control arm.")
    hypotheses = sorted(context.plan.hypotheses, key=lambda hypothesis: hypothesis.role)
    metrics = [hypothesis.metric for hypothesis in hypotheses if hypothesis.metric in MIN_RELEVANT_INTERACTIONS] + list(
        MIN_RELEVANT_INTERACTIONS
    )
    test = next(filter(None, map(context.find_estimate, metrics)), None)
    if test is None or test.p is None:
        return make_not_checked_result(
            "The interaction could not be estimated.", "Supply events in both arms and every group."
        )
    endpoint = context.cohorts[0].endpoints[context.plan.endpoints[0]]
    expects_increase = (context.signature.benefit == "high") == endpoint.desirable
    ratio_name = context.endpoint_type.ratio_metric.replace("_", " ")
    contrast_text = (
        "with each SD of the score" if test.metric == "interaction_per_sd" else "from the lowest group to the highest"
    )
    details = (
        f"its {ratio_name} is multiplied by {format_with_interval(test)} {contrast_text}, "
        f"{format_p_statement(test.p, context.plan.alpha)}"
    )
    evidence = {"metric": test.metric} | serialize_estimate(test)
    if test.p >= context.plan.alpha:
        precision = assess_precision(test, MIN_RELEVANT_INTERACTIONS[test.metric] ** (1 if expects_increase else -1))
        return make_flagged_result(
            f"The treatment's effect is not shown to depend on the signature: {details}. {precision.sentence}",
            evidence | {"too_small_to_tell": precision.is_inconclusive},
        )
    if (get_estimate_value(test) > 1) != expects_increase:
        return make_flagged_result(
            f"The treatment's effect depends on the signature in the opposite direction: {details}.", evidence
        )
    return make_passed_result(f"The treatment's effect depends on the signature as claimed: {details}.", evidence)
