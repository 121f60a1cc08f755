"""Disclosure control: rounding and suppression of exact results before they leave a worker. See docs/release.md."""

from typing import Any

from audits.core.disclosure_control.allowlist import filter_allowed_fields
from audits.core.disclosure_control.characteristics import release_characteristics, release_group_characteristics
from audits.core.disclosure_control.complete_cases import CompleteCaseRelease
from audits.core.disclosure_control.confirmations import release_confirmations
from audits.core.disclosure_control.covariate_effects import release_covariate_effects
from audits.core.disclosure_control.curves import release_curves
from audits.core.disclosure_control.diagnostics import (
    find_changed_diagnostics,
    release_development_diagnostics,
    release_diagnostics,
)
from audits.core.disclosure_control.endpoint_patients import SetAdmission
from audits.core.disclosure_control.estimates import Decisions, omit_rare_labels, release_estimates, release_verdicts
from audits.core.disclosure_control.event_counts import decide_event_counts
from audits.core.disclosure_control.findings import release_findings
from audits.core.disclosure_control.imputation import suppress_small_imputation_counts
from audits.core.disclosure_control.preflight import release_preflight
from audits.core.disclosure_control.rounding import (
    round_estimates,
    round_evidence,
    round_remaining_floats,
    round_verdicts,
)
from audits.core.results import Results
from evaluations.core.data.patient_table import PatientTable
from registry.core.specs.estimate_key import EstimateKey

__all__ = ["apply_disclosure_control", "release_preflight"]

_SUPPRESSED_SUMMARY = "The figures behind this finding are withheld: they could help to reveal a patient's outcome."


def apply_disclosure_control(
    results: Results,
    patient_table: PatientTable,
    *,
    min_cell_size: int,
    custodian: bool = False,
    admit_set: SetAdmission | None = None,
) -> Results:
    """Return `results` with disclosive sets suppressed and all numbers rounded. Verdicts and statuses are unchanged.

    `results` must have been computed from `patient_table`, with the deposits' public totals. No set of fewer than
    `min_cell_size` patients is described. With `custodian`, specimen ids are kept. `admit_set` can reject the event
    count of any set. If every validation cohort is public, the estimates and curves stay exact.
    """
    is_public = all(cohort.spec.public for cohort in patient_table.inputs.cohorts)
    update: dict[str, Any] = {}
    suppressed_keys: set[EstimateKey] = set()
    diagnostics, is_fully_suppressed = results.probes, False
    if not is_public:
        results = suppress_small_imputation_counts(results, min_cell_size)
        decisions = decide_event_counts(results, patient_table, min_cell_size, admit_set)
        update, suppressed_keys = _release_evaluation(results, decisions)
        diagnostics = release_diagnostics(diagnostics, results.findings, decisions[None])
        # These come last, so that their patient sets cannot displace any other result.
        update["covariate_effects"] = release_covariate_effects(results, update["estimates"], decisions[None])
        is_fully_suppressed = decisions[None].is_fully_suppressed
    diagnostics = release_development_diagnostics(diagnostics, patient_table, min_cell_size)
    findings = release_findings(
        results.findings,
        suppressed_keys=suppressed_keys,
        changed_diagnostics=find_changed_diagnostics(results.probes, diagnostics),
        is_below_minimum=is_fully_suppressed,
        replacement_summary=_SUPPRESSED_SUMMARY,
        keep_confidential=custodian,
    )
    update["findings"] = findings if is_public else round_evidence(findings, results, update["estimates"])
    update["probes"] = diagnostics if custodian else diagnostics.remove_identifiers()
    # Rebuilding from the listed fields also drops whatever the exact results had cached.
    released_results = filter_allowed_fields(results.model_copy(update=update))
    return released_results if is_public else round_remaining_floats(released_results)


def _release_evaluation(results: Results, decisions: Decisions) -> tuple[dict[str, Any], set[EstimateKey]]:
    """Return the released `Evaluation` fields of `results`, and the keys of the suppressed estimates.

    `decisions` holds the event count decisions by endpoint, with None for the main endpoint.
    """
    main_decisions = decisions[None]
    estimates, suppressed_keys = release_estimates(results, decisions)
    listed_estimates = omit_rare_labels(estimates, results, decisions)
    min_cell_size = main_decisions.patients.min_cell_size
    note = f"Sites and subgroups of fewer than {min_cell_size} patients are left out of the results, with their names."
    complete_cases = CompleteCaseRelease(results, decisions) if results.complete_cases else None
    has_complete_case_curves = complete_cases and main_decisions.patients.patient_table.has_imputed_scores
    update = {
        "complete_cases": complete_cases.release_estimates(listed_estimates) if complete_cases else [],
        "flow": results.flow.model_copy(update={"events": None} if main_decisions.is_fully_suppressed else {}),
        "estimates": round_estimates(listed_estimates, results),
        "notes": [*results.notes, note] if len(listed_estimates) < len(estimates) else results.notes,
        "hypotheses": round_verdicts(release_verdicts(results.hypotheses, suppressed_keys), results),
        "confirmations": release_confirmations(results.confirmations, listed_estimates),
        "curves": complete_cases.release_curves()
        if complete_cases and has_complete_case_curves
        else release_curves(results, decisions),
        "characteristics": release_characteristics(results.characteristics, main_decisions),
        "group_characteristics": release_group_characteristics(results, main_decisions),
    }
    return update, suppressed_keys
