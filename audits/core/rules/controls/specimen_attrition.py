from audits.core.formatting import format_count, format_p_statement
from audits.core.rules.alpha_allocation import ALPHA
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.contrasts import MIN_PATIENTS

MIN_RELEVANT_DIFFERENCE = 0.3
MIN_ATTRITION_FRACTION = 0.05
MIN_DEPOSITED_FRACTION = 2 / 3


@declare_rule("Analysed and excluded patients differ", diagnostic="attrition", value_sources=["attrition"])
def specimen_attrition(context: RuleContext) -> RuleResult:
    """At least 5% of the eligible patients could not be analysed, and they differ from the others by 0.3 SD or more
    in a covariate, the site, the arm or the outcome.

    Why it matters: Assays tend to fail on small or poorly stored specimens. If those patients differ, the result
    describes a selected group, and not everyone who would be offered the test.

    What to do: Report who was excluded and why, and limit the claim to patients like those who were analysed.

    Source: Simon, Paik and Hayes (2009), J Natl Cancer Inst 101:1446.
    """
    patient_flow = context.flow
    affected_cohorts = [
        cohort
        for cohort in context.probes.attrition
        if cohort.lost >= MIN_ATTRITION_FRACTION * (cohort.lost + cohort.analysed)
    ]
    tests = [(cohort, difference) for cohort in affected_cohorts for difference in cohort.differences]
    material_differences = [
        (cohort, test)
        for cohort, test in tests
        if test.p < ALPHA / len(tests) and test.difference >= MIN_RELEVANT_DIFFERENCE
    ]
    if material_differences:
        cohort, largest_difference = max(material_differences, key=lambda pair: pair[1].difference)
        return make_flagged_result(
            f"In {cohort.cohort}, the {format_count(cohort.lost, 'patient')} who could not be analysed differ from the "
            f"other {cohort.analysed:,} in {largest_difference.variable}, by {largest_difference.difference:.2f} SD "
            f"({format_p_statement(largest_difference.p)}).",
            {
                "differences": [
                    {"cohort": cohort.cohort} | difference.model_dump() for cohort, difference in material_differences
                ]
            },
        )
    is_sampled_by_design = any(cohort.sampling for cohort in context.cohorts)
    if patient_flow.deposited < MIN_DEPOSITED_FRACTION * patient_flow.enrolled and not is_sampled_by_design:
        return make_not_checked_result(
            f"Only {patient_flow.deposited:,} of {patient_flow.enrolled:,} enrolled patients were deposited, so the "
            "rest cannot be compared.",
            "Deposit a row for every enrolled patient, with or without a specimen.",
        )
    analysed_text = f"{patient_flow.analysed / patient_flow.eligible:.0%} of the eligible patients were analysed"
    if tests:
        return make_passed_result(f"{analysed_text}, and the rest are not shown to differ from them.")
    if any(cohort.lost >= MIN_PATIENTS for cohort in affected_cohorts):
        return make_not_checked_result(
            f"{analysed_text}, and the others have no data to compare.",
            "Have the cohort declare clinical covariates (`covariates` in cohort.yaml).",
        )
    return make_passed_result(f"{analysed_text}.")
