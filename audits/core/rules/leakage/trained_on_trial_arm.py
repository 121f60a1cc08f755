from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.data_overlap import find_reused_patients, find_shared_sources, get_development_sources
from audits.core.rules.phrases import format_list

MIN_SINGLE_ARM_FRACTION = 0.9


@declare_rule("Trained on one arm of its own trial", severity="critical", basis="declared", value_sources=[])
def trained_on_trial_arm(context: RuleContext) -> RuleResult:
    """The signature was trained on one arm of the same trial in which its treatment interaction is tested. Either the
    authors declare the arm and the trial is among the development data, or at least ten development patients are
    found in the trial and nine in ten of them are in one arm.

    Why it matters: The signature fits the arm that it was trained on better than the other. That difference looks
    exactly like a difference in benefit, even if the treatment works equally for everyone.

    What to do: Test the interaction in a trial that was not used in development.
    """
    if context.signature.purpose != "predictive" or not any(cohort.treatment for cohort in context.cohorts):
        return make_not_applicable_result("No treatment interaction is tested.")
    arm = context.development.trained_on_arm
    for patient_reuse in find_reused_patients(context):
        if patient_reuse.main_arm and (arm or patient_reuse.main_arm_share >= MIN_SINGLE_ARM_FRACTION):
            return make_flagged_result(
                f"{patient_reuse.share:.0%} of the patients of {patient_reuse.cohort} are development patients, and "
                f"the signature was trained on its {arm or patient_reuse.main_arm} arm.",
                {"arm": arm or patient_reuse.main_arm, "share": patient_reuse.share},
                basis="verified",
            )
    trials = find_shared_sources(context, trials_only=True)
    if arm and trials:
        return make_flagged_result(
            f"The signature was trained on the {arm} arm of {format_list(trials)}, in which its interaction is tested.",
            {"arm": arm, "sources": trials},
        )
    if trials and not context.development_cohort:
        return make_not_checked_result(
            f"The signature was developed on {format_list(trials)} too, and does not say on which of its patients.",
            "Have the signature name its development cohort and, if it was trained on one arm, that arm "
            "(`development.cohort` and `development.trained_on_arm` in signature.yaml).",
        )
    has_declared_sources = get_development_sources(context) and all(
        cohort.sources for cohort in context.cohorts if cohort.treatment
    )
    if has_declared_sources or (context.development_cohort and not arm):
        return make_passed_result("Nothing shows that the signature was trained on one arm of this trial.")
    return make_not_checked_result(
        "It is not known whether this trial was used in the signature's development.",
        "List the accessions or trial ids of the development data (`development.sources` in signature.yaml) and of the "
        "cohort (`sources` in cohort.yaml).",
    )
