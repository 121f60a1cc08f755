"""The variables that a plan names, read from every cohort and aligned by patient."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evaluations.core.data.plan_validation import SITE_VARIABLE
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import Cohort
from registry.core.formula.namespace import Column
from registry.core.scoring.input_resolution import resolve_inputs
from registry.core.specs.plan import PLAN_FILE_NAME, Plan

MAX_LEVELS = 200


def get_category_codes(category: "pd.Series[Any]") -> IntArray:
    """Return the level index of each value in `category`, or -1 where it is missing."""
    return np.asarray(category.cat.codes, dtype=np.int64)


def join_categories(cohort_columns: Sequence[tuple[IntArray, Sequence[str]]]) -> pd.Categorical:
    """Concatenate the (codes, labels) pairs in `cohort_columns`, merging labels that are equal after normalization."""
    spellings: dict[str, str] = {}
    for _, labels in cohort_columns:
        spellings |= {normalize_label(label): spellings.get(normalize_label(label), label) for label in labels}
    index_by_key = {key: index for index, key in enumerate(spellings)}
    codes = [
        np.array([*(index_by_key[normalize_label(label)] for label in labels), -1])[cohort_codes]
        for cohort_codes, labels in cohort_columns
    ]
    return pd.Categorical.from_codes(np.concatenate(codes), pd.Index(list(spellings.values()), dtype=object))  # type: ignore[arg-type]


def build_provenance_table(cohorts: Sequence[Cohort], first_rows: Sequence[IntArray]) -> pd.DataFrame:
    """Return the provenance of each patient's first specimen, at `first_rows` of `cohorts`.

    A cohort with one declared site and no site column uses that site.
    """
    columns = {}
    for role in dict.fromkeys([SITE_VARIABLE, *(role for cohort in cohorts for role in cohort.provenance)]):
        cohort_columns = []
        for cohort, rows in zip(cohorts, first_rows, strict=True):
            if role in cohort.provenance:
                cohort_columns.append(
                    (get_category_codes(cohort.provenance[role])[rows], list(cohort.provenance[role].cat.categories))
                )
            elif role == SITE_VARIABLE and len(cohort.spec.sites) == 1:
                cohort_columns.append((np.zeros(len(rows), dtype=int), list(cohort.spec.sites)))
            else:
                cohort_columns.append((np.full(len(rows), -1), []))
        columns[str(role)] = join_categories(cohort_columns)
    return pd.DataFrame(columns)


def build_variable_table(
    plan: Plan, cohorts: Sequence[Cohort], patient_indices: Sequence[IntArray], site: pd.Categorical
) -> pd.DataFrame:
    """Return a column for each name in `covariates`, `strata`, `subgroups` and `target_mix`, named as in `plan`.

    `patient_indices` maps the specimens of each of `cohorts` to patients. `site` is each patient's provenance site,
    which is used unless every cohort has a covariate of that name.
    """
    problems = ProblemCollector()
    columns: dict[str, FloatArray | pd.Categorical] = {}
    for key in ("covariates", "strata", "subgroups", "target_mix"):
        for name in getattr(plan, key):
            try:
                is_site = name == SITE_VARIABLE and not all(SITE_VARIABLE in cohort.covariates for cohort in cohorts)
                columns[name] = (
                    _require_sites(site) if is_site else read_variable([name] * len(cohorts), cohorts, patient_indices)
                )
                _validate_variable(name, columns[name], plan, key)
            except InputError as error:
                problems.add(*(replace(problem, file=PLAN_FILE_NAME, key=key) for problem in error.problems))
    problems.raise_if_any()
    return pd.DataFrame(columns, index=range(len(site)))


def _require_sites(site: pd.Categorical) -> pd.Categorical:
    if not len(site.categories):
        hint = "Use a cohort that declares a site column (`provenance.site` in cohort.yaml)."
        raise InputError(Problem("no-site", "No cohort records its patients' sites.", hint))
    return site


def read_variable(
    names: Sequence[str], cohorts: Sequence[Cohort], patient_indices: Sequence[IntArray]
) -> FloatArray | pd.Categorical:
    """Return each patient's value of one variable, given its name and `patient_indices` in each of `cohorts`."""
    cohort_columns = [
        _aggregate_by_patient(
            resolve_inputs([name], cohort.matrix, cohort.covariates).namespace[name], cohort, patient_index
        )
        for name, cohort, patient_index in zip(names, cohorts, patient_indices, strict=True)
    ]
    if all(column.labels is None for column in cohort_columns):
        return np.concatenate([column.values for column in cohort_columns])
    if any(column.labels is None for column in cohort_columns):
        message = f"'{names[0]}' is numeric in one cohort and categorical in another."
        raise InputError(Problem("mixed-covariate", message, "Give it the same type in every cohort."))
    return join_categories(
        [(np.nan_to_num(column.values, nan=-1).astype(int), column.labels or ()) for column in cohort_columns]
    )


def _aggregate_by_patient(column: Column, cohort: Cohort, patient_index: IntArray) -> Column:
    """Return each patient's mean of a numeric `column`, or first non-missing label in specimen id order.

    `patient_index` maps each specimen of `cohort` to its patient.
    """
    variable_values = pd.Series(column.values)
    if column.labels is not None and cohort.spec.patient:
        variable_values = variable_values.iloc[np.argsort(cohort.ids)]
    values_by_patient = variable_values.groupby(patient_index[variable_values.index])
    patient_values = values_by_patient.mean() if column.labels is None else values_by_patient.first()
    return Column(np.asarray(patient_values, dtype=np.float64), column.labels)


def _validate_variable(name: str, column: FloatArray | pd.Categorical, plan: Plan, key: str) -> None:
    if not isinstance(column, pd.Categorical):
        if key != "covariates":
            message = f"'{name}' is numeric, but a categorical variable is required."
            raise InputError(Problem("number-as-category", message, "Declare it a category in the cohort."))
    elif len(column.categories) > MAX_LEVELS and key != "strata":
        message = f"'{name}' has more than {MAX_LEVELS} distinct values."
        raise InputError(Problem("too-many-levels", message, "Declare it a number, or merge its values."))
    elif key == "target_mix" and (
        unknown_labels := [
            label
            for label in plan.target_mix[name]
            if normalize_label(label) not in map(normalize_label, column.categories)
        ]
    ):
        message = f"'{unknown_labels[0]}' never occurs in '{name}'."
        detail = f"Its levels include {', '.join(column.categories[:10])}."
        raise InputError(Problem("label-never-occurs", message, "Use the cohort's own labels.", detail=detail))
