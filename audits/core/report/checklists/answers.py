"""Functions that answer checklist items from a report context. Most are shared by several checklists."""

from audits.core.formatting import format_count, format_list, format_sentence, truncate_middle
from audits.core.report.checklists.items import (
    ChecklistAnswer,
    build_declared_answer,
    make_audit_check,
    make_constant_check,
    make_estimate_check,
)
from audits.core.report.context import ReportContext
from audits.core.report.missing_values import describe_missing_values
from audits.core.report.selection import describe_eligibility, list_imputations
from audits.core.report.study_design import format_design
from registry.core.base.power_format import format_power

check_patient_flow = make_constant_check("verified", "Counted at every stage; see Patients.")
check_methods = make_constant_check("verified", "Each estimate names its method; see also Methods.")
check_complete_reporting = make_constant_check(
    "verified", "Every analysis that applies to the plan was run, and is reported."
)
check_independence = make_audit_check(
    "shared-identifiers", "duplicate-samples", "shared-source", "trained-on-trial-arm"
)
check_artefacts = make_audit_check("batch-confounding", "batch-effect", "missing-provenance")
check_reproducibility = make_audit_check("assay-reproducibility")
check_internal_validation = make_audit_check("resubstitution", "selection-outside-cv")
check_adjusted_effect = make_estimate_check(
    "adjusted_hazard_ratio",
    "adjusted_odds_ratio",
    "adjusted_hazard_ratio_per_sd",
    "adjusted_odds_ratio_per_sd",
    "partial_r",
    text="See Added value, under Results.",
    fallback_text="No model with the established factors was fitted.",
)


def describe_population(context: ReportContext) -> ChecklistAnswer:
    signature = context.signature
    return ChecklistAnswer(
        "declared", f"{signature.purpose.capitalize()}. {format_sentence(truncate_middle(signature.population, 140))}"
    )


def describe_rationale(context: ReportContext) -> ChecklistAnswer:
    return build_declared_answer(context.signature.rationale, "rationale")


def describe_assay(context: ReportContext) -> ChecklistAnswer:
    return build_declared_answer(context.signature.assay, "assay")


def describe_specimen(context: ReportContext) -> ChecklistAnswer:
    return build_declared_answer(context.signature.specimen, "specimen")


def check_plan_lock(context: ReportContext) -> ChecklistAnswer:
    if not context.registration:
        return ChecklistAnswer("missing", "A rehearsal is not locked.")
    if context.post_hoc:
        return ChecklistAnswer("for the reviewer", "Post hoc: locked after the outcomes had been unblinded.")
    return ChecklistAnswer("verified", "The signature and the plan were locked before unblinding.")


def check_registration(context: ReportContext) -> ChecklistAnswer:
    if not context.registration:
        return ChecklistAnswer("missing", "A rehearsal is not registered.")
    return ChecklistAnswer("verified", f"{context.registration.study}{', post hoc' if context.post_hoc else ''}.")


def check_protocol(context: ReportContext) -> ChecklistAnswer:
    return ChecklistAnswer("verified" if context.registration else "declared", "The plan is printed in this report.")


def check_blinding(context: ReportContext) -> ChecklistAnswer:
    if not context.registration:
        return ChecklistAnswer("missing", "In a rehearsal the investigators have access to the outcomes.")
    return make_audit_check("not-prespecified", "prior-access", "repeated-looks")(context)


def describe_design(context: ReportContext) -> ChecklistAnswer:
    designs = format_list(dict.fromkeys(format_design(cohort, context.plan) for cohort in context.cohorts))
    sources = format_list(dict.fromkeys(source for cohort in context.cohorts for source in cohort.sources), max_items=4)
    return ChecklistAnswer(
        "declared", truncate_middle(f"Design: {designs}." + (f" From {sources}." if sources else ""), 200)
    )


def check_eligibility(context: ReportContext) -> ChecklistAnswer:
    criterion_note = "" if context.plan.include else " The plan has no inclusion criterion."
    caveat = "The signature's intended population is not a criterion, and was not checked."
    return ChecklistAnswer("verified", f"Eligible: {describe_eligibility(context, 80)}.{criterion_note} {caveat}")


def describe_missing_data(context: ReportContext) -> ChecklistAnswer:
    exclusion_note = "Patients with no score or no outcome are excluded and counted; see Patients."
    sentences = [*(imputation.sentence for imputation in list_imputations(context)), *describe_missing_values(context)]
    return ChecklistAnswer("for the reviewer" if sentences else "verified", " ".join([*sentences, exclusion_note]))


def describe_updating(context: ReportContext) -> ChecklistAnswer:
    if context.plan.recalibrate:
        return ChecklistAnswer("verified", "The signature was evaluated as specified, then recalibrated; see Results.")
    return ChecklistAnswer("verified", "The signature was applied as specified, with no refitting.")


def check_characteristics(context: ReportContext) -> ChecklistAnswer:
    if any(characteristic.kind == "covariate" for characteristic in context.results.characteristics):
        return ChecklistAnswer("verified", "The plan's covariates and the score; see Patients.")
    return ChecklistAnswer("missing", "No covariate or subgroup is summarised.")


def check_sites(context: ReportContext) -> ChecklistAnswer:
    if all(cohort.provenance.site or cohort.sites for cohort in context.cohorts):
        return ChecklistAnswer("declared", "See Provenance.")
    return ChecklistAnswer("missing", "A cohort names no site.")


def describe_treatment(context: ReportContext) -> ChecklistAnswer:
    treatments = [cohort.treatment for cohort in context.cohorts if cohort.treatment]
    if not treatments:
        return ChecklistAnswer("missing", "No treatment arms are declared.")
    return ChecklistAnswer(
        "declared", f"Two arms, {'' if all(assignment.randomised for assignment in treatments) else 'not '}randomised."
    )


def describe_endpoints(context: ReportContext) -> ChecklistAnswer:
    return ChecklistAnswer(
        "declared", f"Main endpoint: {truncate_middle(context.describe_outcome(), 80)}; see Provenance."
    )


def describe_variables(context: ReportContext) -> ChecklistAnswer:
    inputs, covariates = (
        format_count(len(context.signature.inputs), "input"),
        format_count(len(context.plan.covariates), "covariate"),
    )
    return ChecklistAnswer("declared", f"{inputs} and {covariates}; see The plan.")


def check_sample_size(context: ReportContext) -> ChecklistAnswer:
    primary_ids = {hypothesis.id for hypothesis in context.plan.hypotheses if hypothesis.role == "primary"}
    powers = [
        f"{format_power(analysis.power)} for {analysis.id}"
        for analysis in context.results.power
        if analysis.id in primary_ids and analysis.power is not None
    ]
    audit_answer = make_audit_check("underpowered")(context)
    unknown_note = " It is not known for the other primary hypotheses." * (len(powers) < len(primary_ids))
    return (
        ChecklistAnswer(audit_answer.status, f"Power: {format_list(powers, max_items=4)}.{unknown_note}")
        if powers
        else audit_answer
    )


def check_score_computation(context: ReportContext) -> ChecklistAnswer:
    if context.signature.is_declared:
        return ChecklistAnswer("declared", "The score is a laboratory's reported result, and was not recomputed.")
    if any(finding.rule == "cohort-dependent-score" for finding in context.list_flagged_findings()):
        return ChecklistAnswer("for the reviewer", "Flagged: cohort-dependent-score.")
    return ChecklistAnswer("verified", "Computed from the signature's steps and cut points; see The plan.")


def check_performance(context: ReportContext) -> ChecklistAnswer:
    metrics_by_kind = {
        "discrimination": ("auc", "harrell_c", "pearson_r", "kappa"),
        "calibration": ("oe_ratio", "calibration_slope"),
        "net benefit": ("net_benefit",),
    }
    if not context.get_endpoint_type().has_events:
        del metrics_by_kind["net benefit"]
    if missing_names := [
        kind for kind, metrics in metrics_by_kind.items() if not context.list_computed_estimates(*metrics)
    ]:
        return ChecklistAnswer("missing", f"No estimate of {' or '.join(missing_names)}.")
    return ChecklistAnswer("verified", f"{format_list(metrics_by_kind).capitalize()}; see Results.")


def check_heterogeneity(context: ReportContext) -> ChecklistAnswer:
    if any(estimate.where.pooled and estimate.estimate is not None for estimate in context.results.estimates):
        return ChecklistAnswer("verified", "Estimated by site or cohort, and pooled; see Results.")
    return ChecklistAnswer("missing", "There are not enough sites or cohorts to pool.")


def describe_other_validations(context: ReportContext) -> ChecklistAnswer:
    if not context.registration:
        return ChecklistAnswer("for the reviewer")
    validation_count_text = format_count(len(context.registration.validations), "other validation")
    return ChecklistAnswer("for the reviewer", f"The registry held {validation_count_text} of this signature.")


def check_disclosures(context: ReportContext) -> ChecklistAnswer:
    disclosures = context.plan.disclosures
    if missing_names := [name for name in ("code", "data", "preprocessing") if not getattr(disclosures, name)]:
        return ChecklistAnswer("missing", f"There is no disclosure for {format_list(missing_names)}.")
    return ChecklistAnswer("declared", "Code, data and preprocessing; see Disclosures.")
