from audits.core.formatting import format_p_statement, format_rounded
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
from audits.core.rules.phrases import serialize_estimate
from audits.core.supported_precision import get_relative_decimals

MIN_RELEVANT_RATIO = 1.3


@declare_rule("Non-proportional hazards", severity="minor", value_sources=["proportional_hazards"])
def non_proportional_hazards(context: RuleContext) -> RuleResult:
    """The score's hazard ratio changes significantly over follow-up, and materially: per SD, it differs at
    least 1.3-fold between the earlier and the later half of the events.

    Why it matters: A single hazard ratio is then an average that depends on how long patients were followed. The
    signature may predict early events and say little about late ones.

    What to do: Report the risks at each horizon, and not the hazard ratio alone.
    """
    if "proportional_hazards" in context.endpoint_type.inapplicable_metrics:
        return make_not_applicable_result("The main endpoint is not time-to-event.")
    test = context.find_estimate("proportional_hazards")
    if test is None and context.has_outcome_dependent_sampling:
        return make_not_checked_result(
            "The test of proportional hazards is not valid in a sample that depends on the outcome.",
            "Supply the whole cohort.",
        )
    if test is None or test.p is None:
        return make_not_checked_result("The test of proportional hazards could not be computed.", "Supply more events.")
    early_ratio, late_ratio = test.details.get("early"), test.details.get("late")
    details, is_material = format_p_statement(test.p, context.plan.alpha), True
    if isinstance(early_ratio, float) and isinstance(late_ratio, float):
        early_text, late_text = (
            format_rounded(ratio, get_relative_decimals(ratio)) for ratio in (early_ratio, late_ratio)
        )
        details = f"{early_text} per SD over the earlier half of the events and {late_text} over the later, {details}"
        is_material = max(early_ratio, late_ratio) >= MIN_RELEVANT_RATIO * min(early_ratio, late_ratio)
    evidence = serialize_estimate(test) | test.details
    if test.p >= ALPHA:
        return make_passed_result(
            f"The score's hazard ratio is not clearly shown to change over follow-up ({details}).", evidence
        )
    if is_material:
        return make_flagged_result(f"The score's hazard ratio changes over follow-up ({details}).", evidence)
    return make_passed_result(
        f"The score's hazard ratio changes over follow-up, but not materially ({details}).", evidence
    )
