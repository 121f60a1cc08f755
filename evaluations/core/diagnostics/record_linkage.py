"""Record linkage: comparison of the clinical fields that two cohorts have in common."""

import math
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort
from evaluations.core.endpoints import get_outcome_type
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import MISSING

FOLLOW_UP_TOLERANCE_YEARS = 2.5 / 365.25
"""The tolerance between follow-up recorded in years to two decimals and the same time recorded in days."""
MIN_PAIRS = 10
MIN_FIELD_AGREEMENT = 0.9


class Field(NamedTuple):
    """One clinical field, with a value for each specimen of both cohorts. NaN is missing."""

    name: str
    left: FloatArray
    right: FloatArray
    tolerance: float = 1e-6


@dataclass(frozen=True)
class ClinicalRecords:
    fields: list[Field]

    def compare_records(self, left: IntArray, right: IntArray) -> BoolArray:
        """Return whether each pair of `left` and `right` rows agrees.

        No field may differ, and at least half of the fields must be observed in both.
        """
        distances = np.array([np.abs(field.left[left] - field.right[right]) / field.tolerance for field in self.fields])
        return ~(distances > 1).any(axis=0) & (np.isfinite(distances).mean(axis=0) >= 0.5)

    def select_consistent_fields(self, left: IntArray, right: IntArray) -> "ClinicalRecords":
        """Return the fields in which nearly all `left` and `right` rows agree.

        If those fields are not the majority, return all fields.

        The other fields are assumed to have been recoded, rounded or updated.
        """
        consistent_fields = [
            field
            for field in self.fields
            if ClinicalRecords([field]).compare_records(left, right).mean() >= MIN_FIELD_AGREEMENT
        ]
        return (
            ClinicalRecords(consistent_fields)
            if len(left) >= MIN_PAIRS and 2 * len(consistent_fields) > len(self.fields)
            else self
        )

    def estimate_chance_agreement(self, left: IntArray, right: IntArray, max_pairs: int) -> float:
        """Estimate the agreement rate of unrelated rows from up to `max_pairs` pairs, excluding (`left`, `right`)."""
        right_count = len(self.fields[0].right)
        pair_count = len(self.fields[0].left) * right_count
        # A coprime stride near the golden ratio samples pairs evenly and without repetition, for any row order.
        step = next(step for step in count(round(0.618 * pair_count)) if math.gcd(step, pair_count) == 1)
        pairs = np.arange(min(max_pairs, pair_count)) * step % pair_count
        left_rows, right_rows = np.divmod(pairs[~pd.Index(pairs).isin(left * right_count + right)], right_count)
        return (int(self.compare_records(left_rows, right_rows).sum()) + 1) / (len(left_rows) + 1)


def build_clinical_records(first_cohort: DiagnosticCohort, second_cohort: DiagnosticCohort) -> list[ClinicalRecords]:
    """Return the covariates that `first_cohort` and `second_cohort` share, both without and with the outcome.

    The outcome can differ because follow-up may have been extended.
    """
    second_columns = {normalize_label(str(name)): column for name, column in second_cohort.cohort.covariates.items()}
    covariates = [
        Field(str(name), *_encode_jointly(column, second_columns[normalize_label(str(name))]))
        for name, column in first_cohort.cohort.covariates.items()
        if normalize_label(str(name)) in second_columns
    ]
    outcome = _build_outcome_fields(first_cohort, second_cohort)
    return [ClinicalRecords(fields) for fields in (covariates, outcome and covariates + outcome) if fields]


def _encode_jointly(first_values: pd.Series, second_values: pd.Series) -> tuple[FloatArray, FloatArray]:
    combined_values = pd.concat([first_values.astype(object), second_values.astype(object)])
    if first_values.dtype != float or second_values.dtype != float:
        combined_values = (
            combined_values.map(lambda label: normalize_label(str(label)), na_action="ignore")
            .astype("category")
            .cat.codes.replace(-1, np.nan)
        )
    numeric_values = combined_values.to_numpy(float)
    return numeric_values[: len(first_values)], numeric_values[len(first_values) :]


def _build_outcome_fields(first_cohort: DiagnosticCohort, second_cohort: DiagnosticCohort) -> list[Field]:
    first_outcome, second_outcome = (
        cohort_input.cohort.outcomes.get(cohort_input.endpoint) for cohort_input in (first_cohort, second_cohort)
    )
    if first_outcome is None or second_outcome is None:
        return []
    if not get_outcome_type(first_outcome).has_events:
        shared_names = sorted(first_outcome.measurements.keys() & second_outcome.measurements.keys())
        return [
            Field("outcome", first_outcome.measurements[name], second_outcome.measurements[name])
            for name in shared_names
        ]
    statuses = [
        np.where(outcome.status == MISSING, np.nan, outcome.status) for outcome in (first_outcome, second_outcome)
    ]
    time_fields = [
        Field(
            "follow-up", first_outcome.measurements[name], second_outcome.measurements[name], FOLLOW_UP_TOLERANCE_YEARS
        )
        for name in first_outcome.measurements
        if name in second_outcome.measurements
    ]
    return [Field("outcome", statuses[0], statuses[1]), *time_fields]
