"""Reject a plan whose main results could not be released. No message depends on which study it overlaps."""

import numpy as np

from audits.core.overlap.estimate_sets import build_analysed_mask
from audits.core.overlap.guard import OverlapGuard
from evaluations.core.data.patient_table import PatientTable
from registry.core.base.errors import InputError, Problem
from registry.core.specs.plan import PLAN_FILE_NAME


def require_minimum_size(patient_table: PatientTable, min_cell_size: int) -> None:
    """Raise InputError if `patient_table` has fewer analysed patients than `min_cell_size`.

    Patients of public cohorts are not counted.
    """
    inputs = patient_table.inputs
    analysed_mask = build_analysed_mask(patient_table, inputs.plan.endpoints[0])
    is_protected = np.array([not cohort.spec.public for cohort in inputs.cohorts])[patient_table.cohort]
    if 0 < np.sum(analysed_mask & is_protected) < min_cell_size or not analysed_mask.any():
        message = (
            f"The plan would analyse fewer than {min_cell_size} patients, the minimum group size, of sequestered "
            "cohorts, so no result could be released."
        )
        hint = "Widen `include`, add a cohort, or choose a main endpoint that is known for more patients."
        raise InputError(Problem("too-few-patients", message, hint, PLAN_FILE_NAME, key="include"))


def check_overlap(guard: OverlapGuard, min_cell_size: int) -> list[str]:
    """Raise InputError if `guard` rejects the analysis set or a primary hypothesis.

    Return notes on the secondary hypotheses that it rejects. The messages quote `min_cell_size`.
    """
    reason = (
        f"differ by fewer than {min_cell_size} patients from a set whose results are released, or from a sum or "
        "difference of such sets. Subtraction would disclose those patients' outcomes."
    )
    if not guard.reserve_analysed_set():
        hint = (
            f"Analyse exactly the same patients, or change `include` so that at least {min_cell_size} differ. "
            "A patient who lacks an input of the signature is not analysed either."
        )
        raise InputError(
            Problem(
                "overlaps-release",
                f"The patients that this plan analyses {reason}",
                hint,
                PLAN_FILE_NAME,
                key="include",
            )
        )
    conflicts = guard.reserve_hypothesis_sets()
    hint = (
        "Change its cut point, threshold or subset, or test a metric of the continuous score such as `auc`. If you "
        "make it secondary, it keeps its verdict and its estimate is withheld."
    )
    problems = [
        Problem(
            "overlaps-release",
            f"The patients in a group or subset that {hypothesis.id} needs {reason}",
            hint,
            PLAN_FILE_NAME,
            key=f"hypotheses, {hypothesis.id}",
        )
        for hypothesis in conflicts
        if hypothesis.role == "primary"
    ]
    if problems:
        raise InputError(*problems)
    return [
        f"The estimate of {hypothesis.id} may be withheld, because together with earlier results on these patients it "
        "could disclose a patient's outcome. Its verdict is still released."
        for hypothesis in conflicts
    ]
