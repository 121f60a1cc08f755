from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_identifier, format_list
from registry.core.specs.cohort import CohortSpec

ASSAY_ROLES = {"run_date", "reagent_lot", "batch"}


@declare_rule("No record of how specimens were assayed", severity="minor", diagnostic="batches", value_sources=[])
def missing_provenance(context: RuleContext) -> RuleResult:
    """An assayed cohort records no run date, reagent lot or batch, or has them for fewer than half of its patients.
    A cohort is assayed if it has a matrix, or if the signature names an assay or is a laboratory's reported result.

    Why it matters: Without these, nobody can check whether the outcome is confounded with the way that specimens were
    processed, which is among the most common causes of a spurious signature.

    What to do: Recover the site, run date and reagent lot from the laboratory's records or the raw files, and have the
    cohort declare those columns (`provenance` in cohort.yaml).

    Source: McShane et al. (2013), Nature 502:317.
    """
    has_named_assay = bool(context.signature.assay) or context.signature.is_declared
    roles_by_cohort = {
        cohort.name: _get_recorded_roles(context, cohort)
        for cohort in context.cohorts
        if cohort.features or has_named_assay
    }
    if not roles_by_cohort:
        return make_not_applicable_result("No cohort has a matrix, and the signature names no assay.")
    missing_roles = {
        name: sorted({"site", "run_date", "reagent_lot"} - roles) for name, roles in roles_by_cohort.items()
    }
    unrecorded_cohorts = [name for name, roles in roles_by_cohort.items() if not roles & ASSAY_ROLES]
    missing_role_names = sorted(
        {format_identifier(role) for name in unrecorded_cohorts or missing_roles for role in missing_roles[name]}
    )
    if unrecorded_cohorts:
        return make_flagged_result(
            f"Not recorded for {format_list(unrecorded_cohorts)}: {format_list(missing_role_names)}.",
            {"missing": missing_roles},
        )
    if missing_role_names:
        return make_passed_result(
            f"Batches can be distinguished. Not recorded: {format_list(missing_role_names)}.",
            {"missing": missing_roles},
        )
    return make_passed_result("Site, run date and reagent lot are recorded.")


def _get_recorded_roles(context: RuleContext, cohort: CohortSpec) -> set[str]:
    return {
        variable.role
        for batches in context.probes.batches
        for variable in batches.variables
        if batches.cohort == cohort.name and not batches.development and variable.missing < batches.patients / 2
    } | ({"site"} if cohort.sites else set())
