"""Detection of patients who occur twice in the development data, and so would leak between training and test folds."""

from dataclasses import replace

import numpy as np

from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort
from evaluations.core.diagnostics.duplicates import find_duplicates
from evaluations.core.diagnostics.identifier_overlap import find_overlaps
from evaluations.core.training.dataset import Dataset
from registry.core.base.array_types import BoolArray
from registry.core.cohorts.cohort import Cohort
from registry.core.cohorts.pooling import get_member_indices, list_members
from registry.core.scoring.input_resolution import format_name_list


def find_duplicate_specimens(cohort: Cohort, dataset: Dataset) -> tuple[BoolArray, list[str]]:
    """Return a mask of the `cohort` specimens whose patient duplicates another patient, and notes that list them.

    A duplicate has the molecular profile of a patient with a lower id or, in a pooled cohort, the identifier of a
    patient of an earlier member. Only the profiles that `dataset` includes are compared.
    """
    members, member_indices = list_members(cohort), get_member_indices(cohort)
    is_included = np.isin(np.arange(len(cohort)), dataset.specimens)
    diagnostic_cohorts = []
    pooled_patient_by_id: dict[tuple[str, str], str] = {}
    for index, member in enumerate(members):
        is_member = member_indices == index
        diagnostic_cohorts.append(_build_diagnostic_cohort(member, is_included[is_member], dataset.endpoint))
        for ids in (member.patients, member.ids):
            keys = ((member.spec.name, name) for name in ids)
            pooled_patient_by_id.update(zip(keys, cohort.patients[is_member], strict=True))
    pairs = sorted(
        {
            tuple(sorted(pooled_patient_by_id[key] for key in zip(pair.cohorts, pair.specimens, strict=True)))
            for pair in find_duplicates(diagnostic_cohorts).pairs
        }
    )
    excluded_patients, notes = [duplicate_id for _, duplicate_id in pairs], []
    if pairs:
        formatted_pairs = format_name_list([" = ".join(pair) for pair in pairs])
        notes.append(
            f"These pairs have matching molecular profiles, so the second of each was excluded: {formatted_pairs}. "
            "If they are replicates, declare `patient` in the cohort, and they will be averaged."
        )
    for overlap in find_overlaps(diagnostic_cohorts):
        if overlap.identifiers:
            excluded_patients += [pooled_patient_by_id[overlap.second, name] for name in overlap.identifiers]
            notes.append(
                f"These patients are also in {overlap.first}, so they were excluded from {overlap.second}: "
                f"{format_name_list(overlap.identifiers)}."
            )
    return np.isin(cohort.patients, excluded_patients), notes


def _build_diagnostic_cohort(cohort: Cohort, is_included: BoolArray, endpoint: str) -> DiagnosticCohort:
    """Return `cohort` as the input of a diagnostic on `endpoint`, with only the specimens in `is_included` assayed."""
    first_rows = np.unique(cohort.patients, return_index=True)[1]
    all_patients_mask = np.ones(len(first_rows), dtype=bool)
    return DiagnosticCohort(
        replace(cohort, assayed=is_included),
        False,
        endpoint,
        first_rows,
        all_patients_mask,
        all_patients_mask,
        np.full(len(first_rows), np.nan),
    )
