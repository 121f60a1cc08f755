"""The training dataset: a cohort, which may be pooled, converted to one numeric row per patient."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evaluations.core.endpoints import EndpointType, get_outcome_type
from evaluations.core.training.candidates import CandidatePool, find_candidates
from evaluations.core.training.covariates import Term, encode_covariates, find_covariates, list_terms
from registry.core.base import rowwise
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import EVENT, MISSING, Cohort, Matrix, Outcome
from registry.core.cohorts.pooling import get_member_indices, list_members
from registry.core.scoring.standardization import standardize_columns
from registry.core.specs.duration import Duration
from registry.core.specs.recipe import Recipe, StandardizationMethod

ARM_CODES = {"control": 0, "treated": 1}


@dataclass(frozen=True)
class Dataset:
    values: FloatArray
    """Candidate values (patients by candidates). Replicates are averaged so that they cannot span folds."""
    pool: CandidatePool
    candidates: IntArray
    """Indices of the columns of `values` that are eligible for selection."""
    covariates: FloatArray
    terms: tuple[Term, ...]
    outcomes: Mapping[str, Outcome]
    endpoint: str
    horizon: Duration | None
    blocks: IntArray
    """Each patient's zero-based site, batch or cohort code in grouped cross-validation; otherwise all 0."""
    cohorts: IntArray
    """Each patient's index in `cohort_names`."""
    cohort_names: tuple[str, ...]
    standardize: StandardizationMethod | None
    """The method by which each feature was standardized within its cohort, if any."""
    seed: int
    specimens: IntArray
    """Row indices of the included specimens in the cohort."""
    excluded: dict[str, int]
    """The number of excluded patients, by reason."""
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def all_rows(self) -> IntArray:
        return np.arange(len(self))

    @property
    def endpoint_type(self) -> EndpointType:
        return get_outcome_type(self.outcome)

    @property
    def outcome(self) -> Outcome:
        return self.outcomes[self.endpoint]

    @property
    def event_count(self) -> int | None:
        return int(np.count_nonzero(self.outcome.status == EVENT)) if self.endpoint_type.has_events else None

    @property
    def block_count(self) -> int:
        return int(self.blocks.max(initial=0)) + 1

    def split_by_cohort(self, rows: IntArray) -> list[IntArray]:
        """Return the indices into `rows` of the patients of each cohort that has any."""
        cohorts = self.cohorts[rows]
        return [np.flatnonzero(cohorts == cohort) for cohort in np.flatnonzero(np.bincount(cohorts))]

    def permute_outcomes(self, permutation: IntArray) -> "Dataset":
        return replace(
            self, outcomes={name: outcome.select_rows(permutation) for name, outcome in self.outcomes.items()}
        )

    def replace_specimens(self, matrix: FloatArray, covariates: pd.DataFrame) -> "Dataset":
        """Return a copy with the `matrix` and `covariates` of other specimens, for scoring.

        `matrix` has the cohort's columns, and its specimens are one cohort.
        """
        values = self.pool.compute_values(_standardize_cohorts(matrix, [len(matrix)], self.standardize))
        return replace(self, values=values, covariates=encode_covariates(self.terms, covariates))


def get_feature_matrix(cohort: Cohort) -> Matrix:
    return cohort.matrix or Matrix((), np.empty((len(cohort), 0)))


def build_dataset(
    recipe: Recipe, cohort: Cohort, endpoint: str, arm: str | None = None, is_duplicate: BoolArray | None = None
) -> Dataset:
    """Build the dataset of `cohort` for `recipe` and `endpoint`.

    It is restricted to `arm` if that is set, and excludes the specimens in the mask `is_duplicate`. Patients are sorted
    by id, so that fold assignment does not depend on the row order of the input files.
    """
    matrix, members = get_feature_matrix(cohort), list_members(cohort)
    pool = find_candidates(recipe, matrix, list(cohort.covariates.columns))
    feature_values = pool.compute_values(
        _standardize_cohorts(matrix.values, [len(member) for member in members], recipe.standardize)
    )
    covariates = find_covariates(recipe.covariates, cohort.covariates)
    group_by = recipe.validation.by
    block_codes = _get_block_codes(cohort, group_by)
    patient_codes = pd.factorize(cohort.patients, sort=True)[0]
    is_usable, exclusion_counts = _apply_requirements(
        patient_codes,
        other_arm=_build_arm_mask(cohort, arm),
        assay_failed=cohort.assayed,
        missing_input=_has_any_value(feature_values) if feature_values.size else cohort.assayed,
        missing_data_type=np.all(
            [cohort.assayed, *(_has_any_value(feature_values[:, columns]) for columns in pool.data_types.values())],
            axis=0,
        ),
        missing_outcome=cohort.outcomes[endpoint].status != MISSING,
        missing_covariates=covariates.notna().all(axis=1).to_numpy(),
        **{f"missing_{group_by}": block_codes >= 0},
        duplicate=np.ones(len(cohort), dtype=bool) if is_duplicate is None else ~is_duplicate,
    )
    rows = np.lexsort((pd.factorize(cohort.ids, sort=True)[0], block_codes, patient_codes))
    rows, notes = _drop_cross_block_replicates(rows[is_usable[rows]], patient_codes, block_codes, group_by)
    _, start_indices = np.unique(patient_codes[rows], return_index=True)
    terms = list_terms(covariates.iloc[rows])
    return Dataset(
        values=_average_replicates(feature_values, rows, start_indices),
        pool=pool,
        candidates=np.arange(feature_values.shape[1]),
        covariates=_average_replicates(encode_covariates(terms, covariates), rows, start_indices),
        terms=terms,
        outcomes={name: outcome.select_rows(rows[start_indices]) for name, outcome in cohort.outcomes.items()},
        endpoint=endpoint,
        horizon=recipe.horizon,
        blocks=np.unique(block_codes[rows[start_indices]], return_inverse=True)[1],
        cohorts=get_member_indices(cohort)[rows[start_indices]],
        cohort_names=tuple(member.spec.name for member in members),
        standardize=recipe.standardize,
        seed=recipe.validation.seed,
        specimens=rows,
        excluded=exclusion_counts,
        notes=(*cohort.notes, *pool.notes, *notes),
    )


def _standardize_cohorts(
    matrix: FloatArray, specimen_counts: list[int], method: StandardizationMethod | None
) -> FloatArray:
    """Return `matrix` with each feature standardized by `method` within each cohort, or unchanged if it is None.

    The cohorts are consecutive row ranges, with lengths `specimen_counts`.
    """
    if method is None:
        return matrix
    standardized_matrix = matrix.copy()
    for cohort_values in np.split(standardized_matrix, np.cumsum(specimen_counts)[:-1]):
        standardize_columns(cohort_values, method)
    return standardized_matrix


def _get_block_codes(cohort: Cohort, group_by: str) -> IntArray:
    """Return the code of the unit `group_by` for each specimen of `cohort`. It is negative if the unit is missing."""
    if group_by == "cohort":
        return get_member_indices(cohort)
    codes = np.zeros(len(cohort)) if group_by == "patient" else cohort.provenance[group_by].cat.codes
    return np.array(codes, dtype=np.int64)


def _has_any_value(feature_values: FloatArray) -> BoolArray:
    return ~np.isnan(np.fmax.reduce(feature_values, axis=1))


def _build_arm_mask(cohort: Cohort, arm: str | None) -> BoolArray:
    if cohort.arm is None:
        return np.ones(len(cohort), dtype=bool)
    return cohort.arm == ARM_CODES[arm] if arm else cohort.arm != MISSING


def _apply_requirements(patient_codes: IntArray, **requirements: BoolArray) -> tuple[BoolArray, dict[str, int]]:
    """Return the mask of specimens that meet all `requirements`, and the number of patients excluded by each.

    `patient_codes` holds each specimen's patient. Requirements are applied in order. A patient is excluded when none of
    their specimens remains.
    """
    is_usable = np.ones(len(patient_codes), dtype=bool)
    exclusion_counts = {}
    for reason, is_met in requirements.items():
        if excluded_count := len(np.setdiff1d(patient_codes[is_usable], patient_codes[is_usable & is_met])):
            exclusion_counts[reason] = excluded_count
        is_usable &= is_met
    return is_usable, exclusion_counts


def _drop_cross_block_replicates(
    rows: IntArray, patient_codes: IntArray, block_codes: IntArray, group_by: str
) -> tuple[IntArray, list[str]]:
    """Return `rows` restricted to each patient's first block, and a note if any replicate was dropped.

    `patient_codes` and `block_codes` have one entry per specimen, and `group_by` names the kind of block. A replicate
    from a second site or batch would leak that block into training while it is held out.
    """
    _, start_indices, patient_indices = np.unique(patient_codes[rows], return_index=True, return_inverse=True)
    retained_rows = rows[block_codes[rows] == block_codes[rows[start_indices]][patient_indices]]
    excluded_count = len(rows) - len(retained_rows)
    note = f"{excluded_count:,} replicates were excluded, because their patient is assigned to another {group_by}."
    return retained_rows, [note] if len(retained_rows) < len(rows) else []


def _average_replicates(feature_values: FloatArray, rows: IntArray, start_indices: IntArray) -> FloatArray:
    """Return the mean of `feature_values` over each segment of `rows`. The segments begin at `start_indices`."""
    means = feature_values.take(rows[start_indices], axis=0)
    end_indices = np.append(start_indices[1:], len(rows))
    for index in np.flatnonzero(end_indices - start_indices > 1):
        means[index] = rowwise.average_rows(feature_values[rows[start_indices[index] : end_indices[index]]].T)
    return means
