"""A uniform representation of a study's development and validation cohorts, as input to the diagnostics."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evaluations.core.data.analysis_sets import ARM_NAMES
from evaluations.core.data.patient_table import PatientTable, find_first_specimens
from evaluations.core.diagnostics.profile_normalization import Measurements
from evaluations.core.diagnostics.schemas import Reuse
from evaluations.core.endpoints import get_endpoint_type
from evaluations.core.stats.survival import TIE_TOLERANCE
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.base.errors import InputError
from registry.core.cohorts.cohort import MISSING, Cohort, Outcome
from registry.core.cohorts.pooling import PooledCohort
from registry.core.scoring import compute_prediction, run_steps
from registry.core.specs.duration import Duration
from registry.core.studies.inputs import StudyInputs

MIN_PATIENTS_FOR_ARM_SHARE = 10


@dataclass(frozen=True, eq=False)
class DiagnosticCohort:
    """A cohort with per-patient arrays such as `eligible` and `score`, sorted by patient id."""

    cohort: Cohort
    is_development: bool
    endpoint: str
    representative_rows: IntArray
    """The row index of each patient's representative specimen."""
    eligible: BoolArray
    analysed: BoolArray
    score: FloatArray
    truncation_years: float = math.inf
    """The time in years at which the plan truncates follow-up for concordance."""
    class_scores: FloatArray | None = None
    """The score for each contrast of the outcome, indexed (patient, contrast), if there are several."""

    @property
    def name(self) -> str:
        return self.cohort.spec.name

    @cached_property
    def patient_indices(self) -> IntArray:
        """The patient index of each specimen."""
        return pd.factorize(self.cohort.patients, sort=True)[0]

    @property
    def rows(self) -> IntArray:
        """The row indices of the analyzed patients' representative specimens."""
        return self.representative_rows[self.analysed]

    def get_outcome(self, rows: IntArray) -> Outcome | None:
        """Return the primary endpoint for the specimens at `rows`, or None before unblinding."""
        outcome = self.cohort.outcomes.get(self.endpoint)
        return outcome and outcome.select_rows(rows)

    @cached_property
    def measurements(self) -> Measurements:
        """The feature matrix or, if the cohort has none, its numeric covariates, which may hold the assay."""
        cohort = self.cohort
        rows = np.argsort(cohort.ids, kind="stable")
        if cohort.matrix:
            columns = {name: column for column, name in enumerate(cohort.matrix.features)}
            return Measurements(cohort.matrix.values, rows[cohort.assayed[rows]], columns)
        numeric_covariates = cohort.covariates.select_dtypes("number")
        return Measurements(
            numeric_covariates.to_numpy(float),
            rows,
            {name: column for column, name in enumerate(numeric_covariates.columns)},
        )

    def summarize_reuse(self, specimens: IntArray) -> Reuse | None:
        """Summarize the analyzed patients with any of `specimens`, which are development specimens.

        Return None if there are none.
        """
        patients = np.unique(self.patient_indices[specimens])
        rows = self.representative_rows[patients[self.analysed[patients]]]
        if not len(rows):
            return None
        patient_reuse = Reuse(cohort=self.name, share=len(rows) / self.analysed.sum())
        if self.cohort.arm is None or len(rows) < MIN_PATIENTS_FOR_ARM_SHARE:
            return patient_reuse
        counts = np.bincount(self.cohort.arm[rows], minlength=2)
        return patient_reuse.model_copy(
            update={"main_arm": ARM_NAMES[counts.argmax()], "main_arm_share": float(counts.max() / len(rows))}
        )


def build_diagnostic_cohorts(patient_table: PatientTable) -> list[DiagnosticCohort]:
    """Return the development cohort of `patient_table`, if there is one, followed by the validation cohorts."""
    inputs = patient_table.inputs
    cohort_inputs = [build_development_cohort(inputs, inputs.development)] if inputs.development else []
    plan = inputs.plan
    censor_at = next(iter(plan.horizons), None) if plan.censor_at == "horizon" else plan.censor_at
    truncation_years = censor_at.years * (1 + TIE_TOLERANCE) if isinstance(censor_at, Duration) else math.inf
    is_eligible, is_analysed = patient_table.eligible, patient_table.analysed
    main_type = get_endpoint_type(inputs.cohorts[0].spec.endpoints[plan.endpoints[0]])
    class_scores = main_type.outcomes.build_contrast_scores(patient_table) if patient_table.outcomes else None
    for index, (cohort, specimens) in enumerate(zip(inputs.cohorts, patient_table.specimens, strict=True)):
        is_in_cohort = patient_table.cohort == index
        endpoint, score = plan.endpoints[0], patient_table.signature.score[is_in_cohort]
        cohort_inputs.append(
            DiagnosticCohort(
                cohort,
                False,
                endpoint,
                specimens.first,
                is_eligible[is_in_cohort],
                is_analysed[is_in_cohort],
                score,
                truncation_years,
                None if class_scores is None else class_scores[is_in_cohort],
            )
        )
    return cohort_inputs


def split_pooled_cohort(inputs: StudyInputs, cohort_inputs: list[DiagnosticCohort]) -> list[DiagnosticCohort]:
    """Return `cohort_inputs` with the development cohort of `inputs`, if it is pooled, replaced by its members.

    The differences between pooled cohorts would hide duplicate profiles, and pooling renames colliding ids.
    """
    if not isinstance(inputs.development, PooledCohort):
        return cohort_inputs
    return [*(build_development_cohort(inputs, member) for member in inputs.development.members), *cohort_inputs[1:]]


def build_development_cohort(inputs: StudyInputs, cohort: Cohort) -> DiagnosticCohort:
    development_record = inputs.signature.development
    endpoint = (development_record and development_record.endpoint) or inputs.plan.endpoints[0]
    first_rows = find_first_specimens(cohort, pd.factorize(cohort.patients, sort=True)[0], cohort.assayed)
    score = np.full(len(first_rows), np.nan)
    # A development cohort that lacks some of the signature's inputs is still searched for duplicates.
    with suppress(InputError):
        score = (
            compute_prediction(inputs.signature, run_steps(inputs.signature, cohort).values, None)
            .score[first_rows]
            .astype(float)
        )
    is_analysed = cohort.assayed[first_rows]
    if endpoint in cohort.outcomes:
        is_analysed &= cohort.outcomes[endpoint].status[first_rows] != MISSING
    return DiagnosticCohort(
        cohort, True, endpoint, first_rows, np.ones(len(first_rows), dtype=bool), is_analysed, score
    )
