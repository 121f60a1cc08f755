"""Screening of a cohort's covariates, arm, features and provenance against its endpoints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evaluations.core.endpoints import get_outcome_type
from evaluations.core.screening import OutcomeCopy
from evaluations.core.screening.detection import (
    DIAGNOSTIC_ACCURACY_LIMIT,
    EXACT_LIMIT,
    MAX_DISCRETE_VALUES,
    PROGNOSTIC_ACCURACY_LIMIT,
    is_outcome_copy,
)
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import EVENT, MISSING, Cohort, Outcome
from registry.core.formula.namespace import BLOCK_CELLS, Column
from registry.core.scoring.input_resolution import convert_to_column

SHORTLIST_SIZE = 3
MAX_SHORTLIST_EVENTS = 300
MASKED_LEVEL = "(masked)"


class CohortScreen:
    """Tests columns, which have a row per specimen, on the first specimen of each patient of `cohort`."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self._patient_index = pd.factorize(cohort.patients)[0]
        self._rows = np.unique(self._patient_index, return_index=True)[1]
        self._outcomes = [
            (name, screened_outcome)
            for name, outcome in cohort.outcomes.items()
            for screened_outcome in get_outcome_type(outcome).outcomes.list_screened_outcomes(
                outcome.select_rows(self._rows)
            )
        ]

    def find_endpoint(self, column: Column, *, binary_limit: float) -> str | None:
        """Return the name of the first endpoint of which `column` is a copy, or None.

        `binary_limit` is the balanced accuracy from which a column counts as a copy of an endpoint that can be a
        diagnosis. Other endpoints use `PROGNOSTIC_ACCURACY_LIMIT`.
        """
        first_values = np.asarray(pd.Series(column.values).groupby(self._patient_index).first(), dtype=np.float64)
        for name, outcome in self._outcomes:
            accuracy_limit = (
                binary_limit
                if get_outcome_type(self.cohort.outcomes[name]).can_be_diagnostic
                else PROGNOSTIC_ACCURACY_LIMIT
            )
            if is_outcome_copy(Column(first_values, column.labels), outcome, accuracy_limit):
                return name
        return None

    def find_arm_endpoint(self) -> str | None:
        """Return the name of the first endpoint that the treatment arm column determines, or None if there is none."""
        if (arm := self.cohort.arm) is None:
            return None
        return self.find_endpoint(Column(np.where(arm == MISSING, np.nan, arm)), binary_limit=DIAGNOSTIC_ACCURACY_LIMIT)

    def find_covariate_copies(self, covariates: pd.DataFrame, *, binary_limit: float) -> dict[str, str]:
        """Return the copied endpoint by name, for each of `covariates` that is an outcome copy.

        Pairwise differences of the remaining covariates are also screened. `binary_limit` is the balanced accuracy
        threshold that is passed to `find_endpoint`.
        """
        copies = {
            str(name): endpoint
            for name, covariate in covariates.items()
            if (endpoint := self.find_endpoint(convert_to_column(covariate), binary_limit=binary_limit))
        }
        return copies | self._find_difference_copies(covariates.drop(columns=list(copies)))

    def _find_difference_copies(self, covariates: pd.DataFrame) -> dict[str, str]:
        """Return the endpoint whose time each difference of two numeric `covariates` copies, by the name `a - b`.

        An example is age at last contact minus age at diagnosis, of which neither is a copy alone.
        """
        numeric_covariates = covariates.select_dtypes("number")
        column_values, copies = numeric_covariates.to_numpy(dtype=np.float64)[self._rows], dict[str, str]()
        pair_count = math.comb(numeric_covariates.shape[1], 2)
        for name, outcome in self._outcomes:
            for left_column, right_column in _shortlist_differences(column_values, outcome):
                difference = Column(column_values[:, left_column] - column_values[:, right_column])
                if is_outcome_copy(
                    difference, _keep_event_times(outcome), PROGNOSTIC_ACCURACY_LIMIT, comparison_count=pair_count
                ):
                    copies.setdefault(
                        f"{numeric_covariates.columns[left_column]} - {numeric_covariates.columns[right_column]}", name
                    )
        return copies

    def find_feature_copies(self, indices: Sequence[int]) -> dict[int, str]:
        """Return the copied endpoint of each matrix column in `indices` that is an outcome copy.

        A continuous measurement can separate two diagnoses perfectly, so only a discrete feature counts as a copy of
        a status.
        """
        copies: dict[int, str] = {}
        if self.cohort.matrix is None or not len(indices):
            return copies
        matrix = self.cohort.matrix.values
        for name, outcome in self._outcomes:
            for index in _shortlist_features(matrix, self._rows, np.asarray(indices), outcome):
                feature_values = matrix[self._rows, index]
                is_discrete = len(np.unique(feature_values)) <= MAX_DISCRETE_VALUES
                tested_outcome = outcome if is_discrete else _keep_event_times(outcome)
                if is_outcome_copy(Column(feature_values), tested_outcome, EXACT_LIMIT, comparison_count=len(indices)):
                    copies.setdefault(index, name)
        return copies


def _keep_event_times(outcome: Outcome) -> Outcome:
    return replace(outcome, status=np.where(outcome.status == EVENT, EVENT, MISSING))


def _shortlist_features(matrix: FloatArray, rows: IntArray, indices: IntArray, outcome: Outcome) -> list[int]:
    """Return the `indices` of `matrix` most correlated with the status of `outcome`, and with its event time rank.

    `rows` holds each patient's row in `matrix`.
    """
    is_known, is_event = outcome.status != MISSING, outcome.status == EVENT
    targets = [(rows[is_known], is_event[is_known].astype(float))]
    targets += [
        (rows[is_event], pd.Series(years[is_event]).rank().to_numpy()) for years in outcome.measurements.values()
    ]
    shortlist: list[int] = []
    for target_rows, target in targets:
        if len(target):
            blocks = np.array_split(indices, 1 + len(indices) * len(target) // BLOCK_CELLS)
            scores = [_compute_correlations(matrix[np.ix_(target_rows, block)], target) for block in blocks]
            shortlist += indices[np.argsort(-np.concatenate(scores), kind="stable")[:SHORTLIST_SIZE]].tolist()
    return shortlist


def _shortlist_differences(column_values: FloatArray, outcome: Outcome) -> list[tuple[int, int]]:
    """Return the index pairs of `column_values` whose differences correlate most with the event time of `outcome`."""
    rows, column_count = np.flatnonzero(outcome.status == EVENT)[:MAX_SHORTLIST_EVENTS], column_values.shape[1]
    if not len(rows) or column_count < 2:
        return []
    event_values, pairs = column_values[rows], np.transpose(np.triu_indices(column_count, 1))
    shortlist: list[tuple[int, int]] = []
    for years in outcome.measurements.values():
        scores = [
            _compute_correlations(event_values[:, [left_column]] - event_values[:, left_column + 1 :], years[rows])
            for left_column in range(column_count - 1)
        ]
        shortlist += map(tuple, pairs[np.argsort(-np.concatenate(scores), kind="stable")[:SHORTLIST_SIZE]].tolist())
    return shortlist


@np.errstate(all="ignore")
def _compute_correlations(column_values: FloatArray, target: FloatArray) -> FloatArray:
    """Return values proportional to each column's absolute correlation with `target`. It overwrites `column_values`."""
    is_missing = ~np.isfinite(column_values)
    column_values[is_missing] = 0
    column_values -= column_values.sum(axis=0) / np.sum(~is_missing, axis=0)
    column_values[is_missing] = 0
    return np.nan_to_num(np.abs((target - target.mean()) @ column_values) / np.linalg.norm(column_values, axis=0))


def require_no_outcome_copies(cohort: Cohort, spec_path: str) -> None:
    """Raise InputError if a covariate, the arm or a feature of `cohort` is a copy of one of its outcomes.

    `spec_path` is the file that the error names.
    """
    if problems := [
        Problem(
            "outcome-copy",
            f"'{name}' determines the endpoint '{endpoint}' almost exactly, so a plan could read the outcome through "
            "it before unblinding.",
            _ADVICE[key],
            spec_path,
            key=key,
        )
        for key, name, endpoint in _iter_copies(cohort)
    ]:
        raise InputError(*problems)


_ADVICE = {
    "covariates": "Remove it from `covariates`. If it is a measurement made without knowledge of the outcome, move it "
    "to the `features` matrix.",
    "treatment": "Name the column of the arm that was assigned at baseline, or remove `treatment`.",
    "features": "Remove it from the matrix.",
}


def _iter_copies(cohort: Cohort) -> Iterator[OutcomeCopy]:
    cohort_screen = CohortScreen(cohort)
    for name, endpoint in cohort_screen.find_covariate_copies(
        cohort.covariates, binary_limit=DIAGNOSTIC_ACCURACY_LIMIT
    ).items():
        yield OutcomeCopy("covariates", name, endpoint)
    if cohort.spec.treatment and (arm_endpoint := cohort_screen.find_arm_endpoint()):
        yield OutcomeCopy("treatment", cohort.spec.treatment.column, arm_endpoint)
    features = cohort.matrix.features if cohort.matrix else ()
    for index, endpoint in cohort_screen.find_feature_copies(range(len(features))).items():
        yield OutcomeCopy("features", features[index], endpoint)


def find_confounded_roles(cohort: Cohort) -> list[str]:
    """Return the provenance roles of `cohort` that determine an outcome.

    They are not rejected: the custodian would remove the column, and with it the evidence for `batch-confounding`.
    """
    return _find_copies_in(cohort.provenance, CohortScreen(cohort))


def _find_copies_in(table: pd.DataFrame, cohort_screen: CohortScreen) -> list[str]:
    return [
        str(name)
        for name, column in table.items()
        if cohort_screen.find_endpoint(convert_to_column(column), binary_limit=PROGNOSTIC_ACCURACY_LIMIT)
    ]


def mask_outcome_copies(cohort: Cohort, retained_covariates: Sequence[str]) -> Cohort:
    """Return `cohort` without the covariates and provenance levels from which a preflight could infer outcomes.

    `retained_covariates` are neither screened nor removed.
    """
    unused_covariates = cohort.covariates.drop(columns=list(retained_covariates))
    roles = find_confounded_roles(cohort)
    notes = [
        f"In '{cohort.spec.name}', the {role.replace('_', ' ')} almost determines an outcome, so the preflight treats "
        "it as constant. The audit will test it for confounding."
        for role in roles
    ]
    return replace(
        cohort,
        covariates=cohort.covariates.drop(columns=_find_copies_in(unused_covariates, CohortScreen(cohort))),
        provenance=cohort.provenance.assign(**{role: pd.Categorical([MASKED_LEVEL] * len(cohort)) for role in roles}),
        notes=(*cohort.notes, *notes),
    )
