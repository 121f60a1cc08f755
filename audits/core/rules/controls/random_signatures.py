from audits.core.formatting import format_p_statement, format_rounded
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.minimum_effect import MIN_RELEVANT_RATIO_PER_SD, assess_precision
from audits.core.rules.phrases import serialize_estimate
from audits.core.supported_precision import get_p_decimals


@declare_rule("No better than random features", severity="minor", value_sources=["random_signatures"])
def random_signatures(context: RuleContext) -> RuleResult:
    """The signature's features are no more associated with the outcome, at the plan's `alpha`, than random sets of as
    many features, when each set is scored by its first principal component.

    Why it matters: In many cancers so much of the genome is correlated with proliferation that almost any gene list
    predicts the outcome. The prediction may still hold, but it is no evidence that these features matter.

    What to do: Draw no biological conclusion from the choice of features.

    Source: Venet, Dumont and Detours (2011), PLoS Comput Biol 7:e1002240.
    """
    if context.signature.is_declared or not any(cohort.features for cohort in context.cohorts):
        return make_not_applicable_result("The score is not computed from a matrix of features.")
    if context.signature.purpose == "predictive":
        return make_not_applicable_result(
            "Random sets are judged on prognosis, which a predictive signature does not claim."
        )
    test = context.find_estimate("random_signatures")
    if test is None or test.p is None:
        return make_not_checked_result(
            "Random sets could not be drawn: the matrix needs many more features than the signature.",
            "Deposit the whole matrix, and not only the signature's features.",
        )
    percentage = format_rounded(100 * test.p, get_p_decimals(test.p, context.plan.alpha) - 2)
    summary = (
        f"{percentage}% of random feature sets of its size do as well as the signature's "
        f"({format_p_statement(test.p, context.plan.alpha)})."
    )
    if test.p <= context.plan.alpha:
        return make_passed_result(f"Only {summary}", serialize_estimate(test))
    if not context.endpoint_type.has_events:
        return make_flagged_result(summary, serialize_estimate(test))
    effect = context.find_estimate(context.effect_per_sd_metric)
    if effect and effect.lower is not None and effect.lower > 1:
        return make_flagged_result(
            f"The score is prognostic, but {summary}", serialize_estimate(test) | {"too_small_to_tell": False}
        )
    precision = assess_precision(effect, MIN_RELEVANT_RATIO_PER_SD)
    return make_flagged_result(
        f"{summary} {precision.sentence}", serialize_estimate(test) | {"too_small_to_tell": precision.is_inconclusive}
    )
