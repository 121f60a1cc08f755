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
    convert_to_concordance,
    get_estimate_value,
    transform_arcsine,
)
from audits.core.rules.phrases import format_identifier, format_with_interval, serialize_estimate


@declare_rule("The signature's direction is reversed", value_sources=["auc", "harrell_c", "pearson_r", "kappa"])
def reversed_direction(context: RuleContext) -> RuleResult:
    """Patients with higher scores have significantly fewer events, where the signature says that they should have
    more. For a continuous or multi-class endpoint, Pearson's r or kappa is significantly below 0.

    Why it matters: A signature rarely fails this way by chance. Usually two labels have been swapped, in development or
    here, or the weights have the wrong sign. Acting on it would give each patient the wrong advice.

    What to do: Trace the outcome's coding and the score's sign back to their sources. Do not simply flip the score:
    that is a new signature, chosen after seeing the outcomes.
    """
    if context.signature.purpose == "predictive":
        return make_not_applicable_result(
            "A predictive signature's direction is judged by its interaction with treatment."
        )
    estimate = context.find_estimate(context.discrimination_metric)
    if estimate is None:
        return make_not_checked_result(
            "Discrimination could not be estimated.", "Supply patients whose outcomes differ."
        )
    chance_text = f"where chance gives {context.endpoint_type.chance_level:g}"
    details = f"{format_identifier(estimate.metric)} is {format_with_interval(estimate)}, {chance_text}"
    concordance = convert_to_concordance(context, estimate)
    if (
        get_estimate_value(concordance) < 0.5
        and compute_p_against_reference(context, concordance, 0.5, transform_arcsine) < 2 * ALPHA
    ):
        reversal = (
            "Higher scores are associated with fewer events"
            if context.endpoint_type.has_events
            else "The predictions are worse than chance"
        )
        return make_flagged_result(f"{reversal}: {details}.", serialize_estimate(estimate))
    return make_passed_result(
        f"The score's direction is not shown to be reversed: {details}.", serialize_estimate(estimate)
    )
