"""One index for each distinct patient in several deposits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from registry.core.base.array_types import BoolArray, IntArray
from registry.core.cohorts.cohort import Cohort
from registry.core.cohorts.fingerprints import match_patients

UNPROTECTED_INDEX = -1


@dataclass(frozen=True)
class PatientSet:
    cohort_ids: tuple[str, ...]
    endpoint: str
    members: BoolArray
    """A mask over the patients of `cohort_ids`, in the order of the patient table."""
    size_error: int = 0
    """The absolute difference between the released size and that of `members`, if the set is only approximate."""


class PatientIndex:
    """A numbering of patients that gives each the same index in every duplicate deposit.

    The last `placeholder_count` indices are placeholders that belong to no patient.
    """

    def __init__(
        self,
        cohorts: Mapping[str, Cohort],
        duplicate_deposits: Mapping[str, Collection[str]],
        *,
        unprotected_ids: Collection[str],
        placeholder_count: int,
        secret: bytes,
    ) -> None:
        self._indices: dict[str, IntArray] = {}
        patient_count = 0
        for cohort_id, cohort in cohorts.items():
            indices = np.full(len(set(cohort.patients)), UNPROTECTED_INDEX)
            if cohort_id not in unprotected_ids:
                for twin_id in sorted(
                    self._indices.keys() & set(duplicate_deposits.get(cohort_id, ())) - set(unprotected_ids)
                ):
                    matches = match_patients(cohort, cohorts[twin_id], secret)
                    indices[list(matches)] = self._indices[twin_id][list(matches.values())]
                is_new = indices == UNPROTECTED_INDEX
                indices[is_new] = patient_count + np.arange(is_new.sum())
                patient_count += int(is_new.sum())
            self._indices[cohort_id] = indices
        self._placeholders = np.arange(patient_count, patient_count + placeholder_count)
        self.size = patient_count + placeholder_count

    def build_mask(self, patient_set: PatientSet) -> BoolArray:
        """Return `patient_set` as a mask over this index, without its unprotected patients."""
        indices = np.concatenate([self._indices[cohort_id] for cohort_id in patient_set.cohort_ids])[
            patient_set.members
        ]
        mask = np.zeros(self.size, dtype=bool)
        mask[indices[indices != UNPROTECTED_INDEX]] = True
        # An approximate set differs from the true one by at least `size_error` unidentified patients.
        mask[self._placeholders[: patient_set.size_error]] = True
        return mask
