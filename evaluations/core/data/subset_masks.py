"""Resolution of a `SubsetKey` to rows of the patient table."""

import numpy as np

from evaluations.core.data.analysis_sets import ARM_NAMES
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.plan_validation import SITE_VARIABLE
from evaluations.core.data.subsets import SubsetKey
from registry.core.base.array_types import BoolArray


def build_subset_mask(patient_table: PatientTable, key: SubsetKey) -> BoolArray:
    """Return a mask over `patient_table` of the usable patients in `key`, whether or not their outcome is known."""
    mask = patient_table.usable
    if key.group is not None:
        mask = mask & (patient_table.signature.group == patient_table.inputs.signature.group_labels.index(key.group))
    if key.arm is not None:
        mask = mask & (patient_table.arm == ARM_NAMES.index(key.arm))
    if key.subgroup is not None:
        mask = mask & (patient_table.variables[key.subgroup.covariate] == key.subgroup.label).to_numpy()
    if key.site is not None:
        mask = mask & (patient_table.provenance[SITE_VARIABLE] == key.site).to_numpy()
    if key.cohort is not None:
        mask = (
            mask
            & np.array([cohort.spec.name == key.cohort for cohort in patient_table.inputs.cohorts])[
                patient_table.cohort
            ]
        )
    return mask
