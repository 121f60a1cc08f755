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
from audits.core.rules.phrases import format_estimate, format_list, format_with_interval, serialize_estimate
from evaluations.core.results import Estimate, Verdict
from registry.core.specs.plan import Hypothesis

GROUP_INDEX_BY_METRIC = {"npv": 0, "ppv": -1}
"""The index of the group whose risk defines each predictive value."""


@declare_rule("The conclusion depends on the case mix", value_sources=["risk", "survival", "npv", "ppv"])
def case_mix(context: RuleContext) -> RuleResult:
    """A hypothesis on a group's risk, survival or predictive value is met overall, but the estimate is on the wrong
    side of its criterion under the plan's target mix, or within a subgroup whose interval excludes the overall one.

    Why it matters: The criterion was met because of this cohort's case mix. In a population with a different case mix,
    the same group's risk would not be as low, or as high, as claimed.

    What to do: State the claim for each subgroup, or for the target population, and not for everyone.

    Source: Riley et al. (2016), BMJ 353:i3140.
    """
    hypothesis_ids = {hypothesis.id for hypothesis in context.plan.hypotheses if _is_group_risk_hypothesis(hypothesis)}
    if not hypothesis_ids:
        return make_not_applicable_result("No hypothesis is about a group's overall risk.")
    if not context.plan.subgroups and not context.plan.target_mix:
        return make_not_checked_result(
            "The plan specifies no other case mix.", "Set `subgroups` or `target_mix` in the plan."
        )
    met_verdicts = [
        hypothesis
        for hypothesis in context.require_evaluation().hypotheses
        if hypothesis.id in hypothesis_ids and hypothesis.verdict == "met"
    ]
    if not met_verdicts:
        return make_not_applicable_result("No hypothesis on a group's risk was met.")
    contrasts = [(verdict, *contrast) for verdict in met_verdicts for contrast in _list_contrasts(context, verdict)]
    failures = [
        (one_sided, overall_estimate, alternative)
        for verdict, overall_estimate, alternative in contrasts
        for one_sided in verdict.split_by_bound()
        if _is_verdict_reversed(one_sided, overall_estimate, alternative)
    ]
    if not failures:
        return _build_unflagged_result(met_verdicts, tested_ids={verdict.id for verdict, *_ in contrasts})
    return make_flagged_result(
        " ".join(_describe_reversal(*failure) for failure in failures[:3]),
        {
            "failures": [
                {"id": verdict.id, "where": alternative.where.model_dump()} | serialize_estimate(alternative)
                for verdict, _, alternative in failures
            ]
        },
        quotes=[estimate.where for _, *estimates in failures for estimate in estimates],
    )


def _build_unflagged_result(met_verdicts: list[Verdict], tested_ids: set[str]) -> RuleResult:
    if not (untested_verdicts := [verdict for verdict in met_verdicts if verdict.id not in tested_ids]):
        return make_passed_result(
            f"The estimate of {format_list(hypothesis.id for hypothesis in met_verdicts)} is not shown to fail under "
            "another mix."
        )
    summary = (
        f"The estimate of {format_list(hypothesis.id for hypothesis in untested_verdicts)} could not be "
        "computed under another "
        "mix."
    )
    if any(verdict.where.arm or verdict.where.site or verdict.where.cohort for verdict in untested_verdicts):
        return make_not_checked_result(
            f"{summary} A risk within one arm, site or cohort is not split by subgroup.",
            "Compare the subgroups' risks, which are over all the patients, with the criterion.",
        )
    return make_not_checked_result(summary, "Supply more patients.")


def _is_group_risk_hypothesis(hypothesis: Hypothesis) -> bool:
    where = hypothesis.where
    if where.subgroup or where.mix or where.class_:
        return False
    return (
        where.threshold is None
        if hypothesis.metric in GROUP_INDEX_BY_METRIC
        else hypothesis.metric in ("risk", "survival") and bool(where.group)
    )


def _list_contrasts(context: RuleContext, verdict: Verdict) -> list[tuple[Estimate, Estimate]]:
    metric, where = context.plan.build_estimate_key(verdict.metric, verdict.where)
    overall_estimate = context.find_estimate(metric, where)
    assert overall_estimate
    if metric in GROUP_INDEX_BY_METRIC:
        metric, where = (
            "risk",
            where.replace_fields(group=context.signature.group_labels[GROUP_INDEX_BY_METRIC[metric]]),
        )
    alternatives = [
        alternative
        for key in ("mix", "subgroup")
        for alternative in context.list_computed_across(key, metric, where.replace_fields(pooled=None))
    ]
    return [
        (overall_estimate, _compute_complement(alternative) if verdict.metric == "npv" else alternative)
        for alternative in alternatives
    ]


def _compute_complement(risk: Estimate) -> Estimate:
    swapped_values = {"estimate": risk.estimate, "lower": risk.upper, "upper": risk.lower}
    return risk.model_copy(
        update={name: 1 - probability for name, probability in swapped_values.items() if probability is not None}
    )


def _is_verdict_reversed(verdict: Verdict, overall_estimate: Estimate, alternative: Estimate) -> bool:
    is_too_low = verdict.above is not None and get_estimate_value(alternative) <= verdict.above
    is_too_high = verdict.below is not None and get_estimate_value(alternative) >= verdict.below
    # A small subgroup often crosses the criterion by chance.
    excludes_overall = has_interval(alternative) and not (alternative.lower or 0) <= get_estimate_value(
        overall_estimate
    ) <= (alternative.upper or 1)
    return (is_too_low or is_too_high) and (alternative.where.mix is not None or excludes_overall)


def _describe_reversal(verdict: Verdict, overall_estimate: Estimate, alternative: Estimate) -> str:
    criterion = f"above {verdict.above:g}" if verdict.above is not None else f"below {verdict.below:g}"
    population_text = "under the target mix" if alternative.where.mix else f"where {alternative.where.subgroup}"
    metric_text = (
        verdict.metric.upper()
        if verdict.metric in GROUP_INDEX_BY_METRIC
        else f"{verdict.metric} of the group '{verdict.where.group}'"
    )
    return (
        f"{verdict.id} needs the {metric_text} to be {criterion}: it is "
        f"{format_estimate(overall_estimate)} overall, but {format_with_interval(alternative)} {population_text}."
    )
