"""Rebuild the sets of patients whose event counts an earlier study released."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from audits.core.disclosure_control.covariate_effects import list_level_masks
from audits.core.overlap.cumulative_span import CumulativeSpan
from audits.core.overlap.curve_sets import iter_curve_sets, iter_version_1_roc_candidates
from audits.core.overlap.estimate_sets import build_analysed_mask, iter_counted_sets, iter_prediction_sets
from audits.core.overlap.patient_index import PatientSet
from audits.core.overlap.summaries import ReleaseSummary
from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import PatientTable, build_patient_table
from evaluations.core.diagnostics.batches import get_batch_levels
from evaluations.core.diagnostics.cohort_inputs import (
    DiagnosticCohort,
    build_development_cohort,
    build_diagnostic_cohorts,
)
from evaluations.core.inference.estimate_tasks import EstimateTask
from registry.core.base.array_types import BoolArray
from registry.core.base.errors import InputError
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import MISSING, NO_EVENT, Cohort, Outcome
from registry.core.specs.estimate_key import COMPLETE_CASE, EstimateFilter
from registry.core.steps.onnx import ONNX_ABSENT_CODE
from registry.core.studies.inputs import StudyInputs


def build_blind_patient_table(inputs: StudyInputs) -> PatientTable:
    """Return the patient table of `inputs`, whose outcomes say only whether each patient's outcome is known."""
    patient_table = build_patient_table(inputs.remove_outcomes())
    outcomes = {}
    for endpoint in inputs.plan.endpoints:
        pairs = zip(inputs.cohorts, patient_table.specimens, strict=True)
        status = np.concatenate([cohort.outcomes[endpoint].status[specimens.first] for cohort, specimens in pairs])
        outcomes[endpoint] = Outcome(np.where(status == MISSING, MISSING, NO_EVENT))
    return replace(patient_table, outcomes=outcomes)


def iter_released_sets(
    release: ReleaseSummary, cohorts: Mapping[str, Cohort], duplicate_deposits: Mapping[str, Collection[str]]
) -> Iterator[PatientSet]:
    """Yield the sets of `release`, restricted to the patients of the decrypted deposits `cohorts`.

    Restricting is conservative: it assumes that a reader knows the outcomes of the release's other cohorts. A destroyed
    deposit is replaced by a duplicate from `duplicate_deposits`, which gives approximate sets.
    """
    substitutes = {
        twin_id: cohort_id for cohort_id in reversed(list(cohorts)) for twin_id in duplicate_deposits.get(cohort_id, ())
    }
    substitutes |= {cohort_id: cohort_id for cohort_id in cohorts}
    deposit_ids = {cohort_id: substitutes[cohort_id] for cohort_id in release.cohort_ids if cohort_id in substitutes}
    plan = release.plan.model_copy(update={"prevalence": None, "recalibrate": False})
    inputs = StudyInputs(
        plan, release.signature, tuple(map(cohorts.__getitem__, deposit_ids.values())), release.comparator
    )
    if release.development_id in substitutes:
        development_id = substitutes[release.development_id]
        diagnostic_cohort = build_development_cohort(inputs, cohorts[development_id])
        for members in _iter_released_levels(release, release.development_id, diagnostic_cohort):
            yield PatientSet((development_id,), diagnostic_cohort.endpoint, members)
    if not deposit_ids:
        return
    try:
        patient_table = build_blind_patient_table(inputs)
    except InputError as error:
        if error.problems[0].code == ONNX_ABSENT_CODE:
            raise
        yield from _iter_whole_cohorts(release, deposit_ids, cohorts)
    else:
        yield from _iter_validation_sets(release, deposit_ids, patient_table)


def iter_level_sets(diagnostic_cohort: DiagnosticCohort, role: str, labels: Sequence[str]) -> Iterator[BoolArray]:
    """Yield a mask over `diagnostic_cohort` for each of `labels`, the levels of the provenance variable `role`."""
    levels = get_batch_levels(role, diagnostic_cohort.cohort.provenance[role].iloc[diagnostic_cohort.rows])
    for label in labels:
        members = diagnostic_cohort.analysed.copy()
        members[diagnostic_cohort.analysed] = levels == label
        yield members


def _iter_released_levels(
    release: ReleaseSummary, cohort_id: str, diagnostic_cohort: DiagnosticCohort
) -> Iterator[BoolArray]:
    for levels in release.levels:
        is_same_cohort = (levels.cohort_id, levels.is_development) == (cohort_id, diagnostic_cohort.is_development)
        if is_same_cohort and levels.role in diagnostic_cohort.cohort.provenance:
            yield from iter_level_sets(diagnostic_cohort, levels.role, levels.labels)


def _iter_validation_sets(
    release: ReleaseSummary, deposit_ids: Mapping[str, str], patient_table: PatientTable
) -> Iterator[PatientSet]:
    cohort_ids, main_endpoint = tuple(deposit_ids.values()), release.plan.endpoints[0]
    has_all_cohorts = len(deposit_ids) == len(release.cohort_ids)
    is_approximate = has_all_cohorts and list(cohort_ids) != release.cohort_ids
    sizes = {_build_key(count.metric, count.where): count.patient_count for count in release.counts}
    sets = []
    for key, task in _iter_keyed_tasks(patient_table):
        if key in sizes:
            masks = [*iter_counted_sets(task), *iter_prediction_sets(task, release.minimum)]
            size_error = abs(size - int(masks[0].sum())) if is_approximate and (size := sizes[key]) else 0
            sets += [PatientSet(cohort_ids, task.analysis_set.endpoint.name, mask, size_error) for mask in masks]
    yield from sets

    masks = list(iter_curve_sets(patient_table.complete_cases, release.curves, has_all_cohorts=has_all_cohorts))
    if has_all_cohorts and (candidates := list(iter_version_1_roc_candidates(patient_table, release.curves))):
        released_masks = [
            *masks,
            *(patient_set.members for patient_set in sets if patient_set.endpoint == main_endpoint),
        ]
        span = CumulativeSpan(
            {np.packbits(mask).tobytes() for mask in released_masks}, len(patient_table), release.minimum
        )
        masks += filter(span.try_add, candidates)
    for name in release.covariates:
        is_complete = build_analysed_mask(patient_table, main_endpoint) & patient_table.has_values(
            release.plan.covariates
        )
        masks += list_level_masks(patient_table.get_covariate(name), is_complete)
    yield from (PatientSet(cohort_ids, main_endpoint, mask) for mask in masks)

    for (released_id, cohort_id), diagnostic_cohort in zip(
        deposit_ids.items(), build_diagnostic_cohorts(patient_table), strict=True
    ):
        for members in _iter_released_levels(release, released_id, diagnostic_cohort):
            yield PatientSet((cohort_id,), main_endpoint, members)


def _iter_keyed_tasks(patient_table: PatientTable) -> Iterator[tuple[tuple[str, str], EstimateTask]]:
    """Yield each task of `patient_table` with its normalized key, then those of its complete cases if it imputes."""
    tables: dict[str | None, PatientTable] = {None: patient_table}
    if patient_table.inputs.plan.imputation:
        tables[COMPLETE_CASE] = patient_table.complete_cases
    for analysis, table in tables.items():
        for analysis_set in iter_analysis_sets(table):
            for task in declare_all_estimates(analysis_set):
                yield _build_key(task.key.metric, task.key.where.replace_fields(analysis=analysis)), task


def _build_key(metric: str, where: EstimateFilter) -> tuple[str, str]:
    """Return the key of `metric` and `where` with normalized labels.

    A study takes each label's spelling from its first cohort.
    """
    return metric, normalize_label(str(where))


def _iter_whole_cohorts(
    release: ReleaseSummary, deposit_ids: Mapping[str, str], cohorts: Mapping[str, Cohort]
) -> Iterator[PatientSet]:
    """Yield approximate sets for a `release` whose plan cannot run on `cohorts`: one per cohort and endpoint.

    Each set is the whole cohort, with its difference from the released size. `deposit_ids` maps the release's cohort
    ids to keys of `cohorts`.
    """
    for released_id, cohort_id in deposit_ids.items():
        cohort = cohorts[cohort_id]
        first_specimens = np.unique(cohort.patients, return_index=True)[1]
        if size := release.analysed_counts.get(released_id):
            for endpoint, outcome in cohort.outcomes.items():
                members = outcome.status[first_specimens] != MISSING
                yield PatientSet((cohort_id,), endpoint, members, abs(size - int(members.sum())))
