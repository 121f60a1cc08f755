from audits.core.formatting import format_count
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.data_overlap import MISSING_DEVELOPMENT_COHORT_ADVICE


@declare_rule("Patient identifiers in both data sets", severity="critical", diagnostic="overlaps", value_sources=[])
def shared_identifiers(context: RuleContext) -> RuleResult:
    """Specimens or patients are named in both the development and the validation data. Names that are only
    numbers (1, 2, 3; S1, S2; a centre's 1001, 1002) collide by chance, so they count only where the fingerprints match,
    or the clinical records agree more often than those of unrelated patients. A GEO or TCGA name counts with any
    suffix. Patients who are named in two validation cohorts are a major finding.

    Why it matters: A signature fits the patients it was built on better than it will ever fit new ones. Each shared
    patient makes the validation look better, or more precise, than it is.

    What to do: Check the listed ids with the custodian. If they are the same patients, validate without them.

    Source: McShane et al. (2013), Nature 502:317.
    """
    overlaps = context.probes.overlaps
    if matching_overlaps := [overlap for overlap in overlaps if overlap.counted]:
        return make_flagged_result(
            " ".join(
                f"{overlap.first} and {overlap.second} name {format_count(overlap.counted, 'patient')} in common"
                + (f", {overlap.agreeing} of them by serial numbers whose records agree." if overlap.agreeing else ".")
                for overlap in matching_overlaps
            ),
            {
                "patients": sum(overlap.counted for overlap in matching_overlaps),
                "identifiers": [identifier for overlap in matching_overlaps for identifier in overlap.identifiers],
            },
            severity=None if any(overlap.with_development for overlap in matching_overlaps) else "major",
            confidential=["identifiers"],
        )
    if same_name_pairs := [pair for pair in context.probes.duplicates.pairs if pair.specimens[0] == pair.specimens[1]]:
        development_name = context.development_cohort and context.development_cohort.name
        return make_flagged_result(
            f"Two cohorts have {format_count(len(same_name_pairs), 'specimen')} with the same name and the same "
            "molecular "
            "fingerprint.",
            {"patients": len(same_name_pairs), "identifiers": [pair.specimens[0] for pair in same_name_pairs]},
            severity=None if any(development_name in pair.cohorts for pair in same_name_pairs) else "major",
            confidential=["identifiers"],
        )
    if context.development_cohort is None:
        return make_not_checked_result(
            "There is no development cohort with which to compare names.", MISSING_DEVELOPMENT_COHORT_ADVICE
        )
    serial_overlaps = [overlap for overlap in overlaps if overlap.serial and overlap.with_development]
    collision_count_text = format_count(sum(overlap.serial for overlap in serial_overlaps), "serial number")
    if any(not overlap.compared for overlap in serial_overlaps):
        return make_not_checked_result(
            f"The cohorts have {collision_count_text} in common, and no records from which to determine whether "
            "that is chance.",
            "List the same clinical covariates in both cohorts, or use ids that are unique across studies.",
        )
    if serial_overlaps:
        return make_passed_result(
            f"The cohorts have {collision_count_text} in common, but the records differ: the names collide by chance."
        )
    return make_passed_result("No specimen or patient is named in both the development and the validation data.")
