"""Conversion of exact results to the document that a registry publishes, for a registered run and its preview."""

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from audits.core.overlap.guard import OverlapGuard
from audits.core.overlap.plan_check import require_minimum_size
from audits.core.overlap.released_sets import build_blind_patient_table
from audits.core.results import Results
from evaluations.core.data.cohort_totals import compute_public_totals
from evaluations.core.data.patient_table import PatientTable, build_patient_table
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.studies.inputs import StudyInputs


def build_released_results(
    results: Results,
    patient_table: PatientTable,
    *,
    min_cell_size: int,
    guard: OverlapGuard | None,
    custodian: bool = False,
) -> Results:
    """Return `results`, computed from `patient_table`, after disclosure control at `min_cell_size`.

    A `guard` also suppresses the sets that overlap other releases. If `custodian` is true, specimen ids are retained.
    """
    if guard is None:
        return apply_disclosure_control(results, patient_table, min_cell_size=min_cell_size, custodian=custodian)
    guard.reserve_analysed_set()
    guard.reserve_hypothesis_sets()
    released_results = apply_disclosure_control(
        results, patient_table, min_cell_size=min_cell_size, custodian=custodian, admit_set=guard.admit_set
    )
    return guard.withhold_development_counts(released_results)


def can_overlap_itself(inputs: StudyInputs) -> bool:
    """Return whether `inputs` need an `OverlapGuard` even if their cohorts have no earlier release.

    A development cohort can contain the same patients, and a public cohort's events can be subtracted from any set.
    """
    return inputs.development is not None or len({cohort.spec.public for cohort in inputs.cohorts}) > 1


def preview_publication(
    inputs: StudyInputs, *, min_cell_size: int, progress: ProgressCallback = ignore_progress, confirm: bool = False
) -> Results:
    """Return what a registry would publish for `inputs` if this were the first study on their cohorts.

    If `confirm` is true, the hypotheses' estimates are recomputed. Raise InputError if the plan cannot run, or analyses
    fewer patients than `min_cell_size`.
    """
    require_minimum_size(build_blind_patient_table(inputs), min_cell_size)
    patient_table, totals = (
        build_patient_table(inputs),
        [compute_public_totals(cohort, min_cell_size) for cohort in inputs.cohorts],
    )
    results = assess(inputs, progress=progress, totals=totals, confirm=confirm, patient_table=patient_table)
    return build_released_results(
        results, patient_table, min_cell_size=min_cell_size, guard=build_first_study_guard(inputs, min_cell_size)
    )


def build_first_study_guard(inputs: StudyInputs, min_cell_size: int) -> OverlapGuard | None:
    """Return the `OverlapGuard` for `inputs` with no earlier releases, or None if they need none."""
    if not can_overlap_itself(inputs):
        return None
    cohorts = {f"cohort-{index}": cohort for index, cohort in enumerate(inputs.cohorts)}
    return OverlapGuard(
        inputs,
        cohorts | ({"development": inputs.development} if inputs.development else {}),
        cohort_ids=list(cohorts),
        development_id="development" if inputs.development else None,
        releases=(),
        duplicate_deposits={},
        min_cell_size=min_cell_size,
        secret=b"",
    )
