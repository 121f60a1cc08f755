"""The number of analysed patients for whom each variable was imputed or skipped."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from evaluations.core.results import MissingValueCount
from registry.core.base.array_types import BoolArray

if TYPE_CHECKING:
    from evaluations.core.data.patient_table import PatientTable


def count_missing_values(patient_table: "PatientTable") -> list[MissingValueCount]:
    counts = [*_iter_multiple_imputation_counts(patient_table), *_iter_model_counts(patient_table)]
    return [count for count in counts if count.patients]


def _count_analysed(patient_table: "PatientTable", mask: BoolArray) -> int:
    return int(np.count_nonzero(mask & patient_table.analysed))


def _iter_multiple_imputation_counts(patient_table: "PatientTable") -> Iterator[MissingValueCount]:
    if incomplete := patient_table.incomplete:
        for name, variable in incomplete.variables.items():
            yield MissingValueCount(
                name=str(name),
                role="input" if name in incomplete.missing_inputs else "covariate",
                method="multiple-imputation",
                patients=_count_analysed(patient_table, variable.isna().to_numpy()),
            )


def _iter_model_counts(patient_table: "PatientTable") -> Iterator[MissingValueCount]:
    """Yield a count for each input that a step of a model in `patient_table` replaced or skipped."""
    inputs = patient_table.inputs
    roles: tuple[Literal["signature", "comparator"], ...] = ("signature", "comparator")
    for role in roles:
        model, scores = getattr(inputs, role), getattr(patient_table, role)
        for name, mask in scores.imputed_inputs.items() if scores else ():
            steps = (step for step in model.steps if step.allows_missing(name) and name in step.input_names)
            yield MissingValueCount(
                name=name,
                role=role,
                method="skipped" if next(steps).get_fill_value(name) is None else "locked-value",
                patients=_count_analysed(patient_table, mask),
            )
