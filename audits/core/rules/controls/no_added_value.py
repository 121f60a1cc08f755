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
from audits.core.rules.contrasts import get_estimate_value, has_interval
from audits.core.rules.eventless_checks import check_added_value
from audits.core.rules.minimum_effect import MIN_RELEVANT_RATIO_PER_SD, assess_precision
from audits.core.rules.phrases import format_identifier, format_list, format_with_interval, serialize_estimate
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate
from registry.core.specs.plan import Hypothesis, Plan

MIN_RELEVANT_GROUP_RATIO = 1.7
MIN_RELEVANT_GAIN = 0.02


@declare_rule(
    "No added value over established predictors",
    value_sources=[
        "likelihood_ratio",
        "f_test",
        "partial_r",
        "delta_pearson_r",
        "delta_kappa",
        "delta_auc",
        "delta_harrell_c",
        "adjusted_hazard_ratio_per_sd",
        "adjusted_odds_ratio_per_sd",
        "adjusted_hazard_ratio",
        "adjusted_odds_ratio",
    ],
)
def no_added_value(context: RuleContext) -> RuleResult:
    """The likelihood-ratio test does not show, at the plan's `alpha` and in the right direction, that the signature
    adds to the established covariates. With a comparator and no covariates, the signature does not discriminate
    significantly better than the comparator. With both, it is also flagged if the comparator is significantly better.
    A plan that claims non-inferiority or equivalence to the comparator, and not better discrimination, is judged only
    against its covariates. A predictive signature need not be prognostic, so it is judged only if its plan makes that
    claim too. A continuous endpoint has the F test instead.

    Why it matters: A test that adds nothing to the established clinical predictors cannot improve a decision, however
    well it predicts on its own.

    What to do: Do not claim independent value. If the study was underpowered, plan a larger one.

    Source: Vickers, Cronin and Begg (2011), BMC Med Res Methodol 11:13.
    """
    plan = context.plan
    if not plan.covariates and not context.comparator:
        return make_not_applicable_result("The plan has no covariates and no comparator.")
    claims_added_value = any(
        hypothesis.metric == "likelihood_ratio" or hypothesis.where.against for hypothesis in plan.hypotheses
    )
    if context.signature.purpose == "predictive" and not claims_added_value:
        return make_not_applicable_result("The claim is about benefit from treatment, which the interaction tests.")
    gain_estimate = context.find_estimate(f"delta_{context.discrimination_metric}", against="comparator")
    if _claims_only_non_inferiority(plan):
        if not plan.covariates:
            return make_not_applicable_result(
                "The claim is non-inferiority to the comparator, which its verdict decides."
            )
        gain_estimate = None
    is_comparator_better = gain_estimate is not None and gain_estimate.upper is not None and gain_estimate.upper < 0
    if gain_estimate is not None and has_interval(gain_estimate) and (is_comparator_better or not plan.covariates):
        return _check_against_comparator(context, gain_estimate)
    if not context.endpoint_type.has_events:
        return check_added_value(context)
    test = context.find_estimate("likelihood_ratio")
    if test is None and context.find_estimate(context.discrimination_metric, model="established"):
        covariates = format_list(plan.covariates)
        return make_flagged_result(
            f"Among these patients the score is collinear with {covariates}, so it can add nothing.",
            {"too_small_to_tell": False},
        )
    if test is None or test.p is None:
        return make_not_checked_result(
            "The added value could not be estimated.", "Supply more events, or fewer covariates."
        )
    return _check_against_covariates(context, test, test.p)


def _claims_only_non_inferiority(plan: Plan) -> bool:
    """Return whether `plan` has a margin against the comparator, and does not claim to discriminate better than it."""
    comparisons = [hypothesis for hypothesis in plan.hypotheses if hypothesis.where.against == "comparator"]
    return any(map(_has_margin, comparisons)) and all(
        _has_margin(hypothesis) for hypothesis in comparisons if hypothesis.metric in ("delta_auc", "delta_harrell_c")
    )


def _has_margin(hypothesis: Hypothesis) -> bool:
    """Return whether `hypothesis`, which is about a difference between models, allows the signature to be worse."""
    is_lower_better = METRICS[hypothesis.metric].lower_is_better
    return METRICS[hypothesis.metric].null == 0 and any(
        (one_sided.below or 0) > 0 if is_lower_better else (one_sided.above or 0) < 0
        for one_sided in hypothesis.split_by_bound()
    )


def _check_against_covariates(context: RuleContext, test: Estimate, p_value: float) -> RuleResult:
    effect_per_sd = context.find_estimate(f"adjusted_{context.effect_per_sd_metric}")
    highest_group = next(reversed(context.signature.group_labels), None)
    effect = effect_per_sd or context.find_estimate(
        f"adjusted_{context.effect_per_sd_metric.removesuffix('_per_sd')}", group=highest_group
    )
    details = f"likelihood-ratio test, {format_p_statement(p_value, context.plan.alpha)}"
    evidence = {"likelihood_ratio": serialize_estimate(test)}
    if effect:
        details += f"; {format_identifier(effect.metric).replace(' sd', ' SD')} {format_with_interval(effect)}"
        evidence[effect.metric] = serialize_estimate(effect)
    quoted_filters = [effect.where] if effect and not effect_per_sd else []
    covariates = format_list(context.plan.covariates)
    if p_value >= context.plan.alpha:
        precision = assess_precision(effect, MIN_RELEVANT_RATIO_PER_SD if effect_per_sd else MIN_RELEVANT_GROUP_RATIO)
        return make_flagged_result(
            f"The signature is not shown to add to {covariates} ({details}). {precision.sentence}",
            {**evidence, "too_small_to_tell": precision.is_inconclusive},
            quotes=quoted_filters,
        )
    if effect and get_estimate_value(effect) < 1:
        return make_flagged_result(
            f"Adjusted for {covariates}, the signature's effect is reversed ({details}).",
            evidence,
            quotes=quoted_filters,
        )
    return make_passed_result(f"The signature adds to {covariates} ({details}).", evidence, quotes=quoted_filters)


def _check_against_comparator(context: RuleContext, gain_estimate: Estimate) -> RuleResult:
    details = f"difference in {format_identifier(context.discrimination_metric)} {format_with_interval(gain_estimate)}"
    evidence: dict[str, object] = {gain_estimate.metric: serialize_estimate(gain_estimate)}
    if gain_estimate.lower is not None and gain_estimate.lower > 0:
        return make_passed_result(f"The signature discriminates better than the comparator: {details}.", evidence)
    if gain_estimate.upper is not None and gain_estimate.upper < 0:
        return make_flagged_result(
            f"The signature discriminates worse than the comparator: {details}.",
            evidence | {"too_small_to_tell": False},
        )
    precision = assess_precision(gain_estimate, MIN_RELEVANT_GAIN, null=0)
    return make_flagged_result(
        f"The signature does not discriminate better than the comparator: {details}. {precision.sentence}",
        {**evidence, "too_small_to_tell": precision.is_inconclusive},
    )
