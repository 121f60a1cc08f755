from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_list
from evaluations.core.sampling import get_sampling_design


@declare_rule("Absolute risks from an unrepresentative sample", basis="declared", value_sources=[])
def sampled_prevalence(context: RuleContext) -> RuleResult:
    """Predictive values, group risks or calibration would come from a convenience sample, or from a case-control
    sample with no `prevalence` to which it can be weighted.

    Why it matters: These values depend on how common the event is, and in such a sample the investigators chose
    that. A positive predictive value of 90% among equal numbers of cases and controls can be 8% in a population where
    one in a hundred has the disease.

    What to do: Report only sensitivity, specificity and discrimination. For a case-control study, give the population's
    `prevalence` in the plan.
    """
    if context.signature.risk is None and not context.signature.group_labels:
        return make_not_applicable_result("The signature gives neither risks nor groups.")
    designs_by_cohort = {
        cohort.name: cohort.design
        for cohort in context.cohorts
        if cohort.design == "convenience"
        or not (cohort.sampling or get_sampling_design(cohort).has_known_weights(context.plan))
    }
    if designs_by_cohort:
        designs_text = format_list(f"{name} is a {design} sample" for name, design in designs_by_cohort.items())
        return make_flagged_result(
            f"{designs_text}, so its event rate is not that of any population.", {"designs": designs_by_cohort}
        )
    if samplings := [cohort.sampling for cohort in context.cohorts if cohort.sampling]:
        if all(sampling.has_weights for sampling in samplings):
            return make_passed_result("Absolute risks use the declared sampling weights.")
        return make_passed_result("No absolute risk is estimated from matched sets that have no sampling weights.")
    if context.has_outcome_dependent_sampling:
        return make_passed_result(
            f"Absolute risks are weighted to the plan's prevalence of {context.plan.prevalence:g}."
        )
    return make_passed_result("Patients were not sampled by their outcome.")
