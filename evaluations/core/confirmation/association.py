"""Hazard and odds ratios, interactions, and the log-rank and likelihood-ratio tests."""

import math
from collections.abc import Sequence

import numpy as np
from lifelines.statistics import multivariate_logrank_test

from evaluations.core.confirmation.absolute_risk import select_group
from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.regression import (
    Fit,
    build_covariate_columns,
    build_indicators,
    fit_conditional_model,
    fit_outcome_model,
)
from evaluations.core.confirmation.schemas import NotConfirmableError
from evaluations.core.confirmation.trace import Trace
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import MISSING


def _fit_effects(patients: PatientSet, columns: Sequence[FloatArray], trace: Trace, *, by_arm: bool = True) -> Fit:
    if patients.is_matched_without_weights:
        return fit_conditional_model(patients, columns, trace, by_arm=by_arm)
    weight = patients.weight if patients.needs_weights else np.ones(len(patients))
    return fit_outcome_model(patients, columns, weight, trace, by_arm=by_arm)


def _compute_last_ratio(
    patients: PatientSet, columns: Sequence[FloatArray], trace: Trace, *, by_arm: bool = True
) -> float:
    return math.exp(_fit_effects(patients, columns, trace, by_arm=by_arm).get_last_coefficient(trace))


def compute_ratio(patients: PatientSet, trace: Trace, *, adjusted: bool = False) -> float:
    """Return the ratio of `patients.where.group` to the lowest group or, if it is not set, the ratio per SD.

    It is a hazard or odds ratio, adjusted for the plan's covariates if `adjusted` is true.
    """
    patients = patients.select_adjustable_cases() if adjusted else patients.select_complete_cases()
    columns = build_covariate_columns(patients) if adjusted else []
    if patients.where.group is None:
        return _compute_last_ratio(patients, [*columns, patients.standardized_score], trace)
    groups = patients.get_values(patients.patient_table.signature.group)
    target = patients.patient_table.inputs.signature.group_labels.index(patients.where.group)
    codes = [*sorted(set(groups) - {0, target}), target]
    return _compute_last_ratio(patients, [*columns, *(1.0 * (groups == code) for code in codes)], trace)


def _require_unweighted(patients: PatientSet) -> None:
    if patients.needs_weights and not patients.is_matched_without_weights:
        raise NotConfirmableError("Neither lifelines nor scikit-learn implements the weighted jackknife Wald test.")


def compute_likelihood_ratio(patients: PatientSet, trace: Trace) -> float:
    _require_unweighted(patients)
    patients = patients.select_adjustable_cases()
    columns = build_covariate_columns(patients)
    established_model = _fit_effects(patients, columns, trace)
    extended_model = _fit_effects(patients, [*columns, patients.standardized_score], trace)
    trace.is_ill_conditioned |= not (established_model.is_stable and extended_model.is_stable)
    return 2 * (extended_model.log_likelihood - established_model.log_likelihood)


def compute_logrank(patients: PatientSet, trace: Trace) -> float:
    _require_unweighted(patients)
    patients = patients.select_complete_cases()
    if patients.is_matched_without_weights or patients.has_delayed_entry:
        raise NotConfirmableError("lifelines has no log-rank test for matched sets or delayed entry.")
    if patients.get_strata().any():
        raise NotConfirmableError("lifelines has no stratified log-rank test with the same definition.")
    groups = patients.get_values(patients.patient_table.signature.group)
    return float(trace.call_library(multivariate_logrank_test, patients.time, groups, patients.is_event).test_statistic)


def _select_trial_patients(patients: PatientSet) -> tuple[PatientSet, FloatArray]:
    """Return those of `patients` who have an arm and strata, and an indicator of the treated arm."""
    patients = patients.select_rows(patients.get_values(patients.patient_table.arm) != MISSING).select_complete_cases()
    return patients, patients.get_values(patients.patient_table.arm).astype(float)


def compute_treatment_ratio(patients: PatientSet, trace: Trace) -> float:
    patients, is_treated = _select_trial_patients(select_group(patients))
    return _compute_last_ratio(patients, [is_treated], trace, by_arm=False)


def compute_treatment_interaction(patients: PatientSet, trace: Trace, *, per_sd: bool = False) -> float:
    patients, is_treated = _select_trial_patients(patients)
    groups = patients.patient_table.signature.group
    terms = [patients.standardized_score] if per_sd else build_indicators(patients.get_values(groups))
    return _compute_last_ratio(
        patients, [is_treated, *terms, *(is_treated * term for term in terms)], trace, by_arm=False
    )


def compute_subgroup_interaction(patients: PatientSet, trace: Trace) -> float:
    """Return the ratio per SD in the last subgroup of `patients` over that in the first.

    Subgroups with a constant score are ignored.
    """
    name = str(patients.where.subgroup)
    patients = patients.select_complete_cases(name)
    codes, score = patients.get_codes(patients.patient_table.variables[name]), patients.standardized_score
    varying_codes = [code for code in sorted(set(codes)) if len(set(score[codes == code])) > 1]
    interaction_terms = [score * (codes == code) for code in varying_codes[1:]]
    return _compute_last_ratio(patients, [*build_indicators(codes), score, *interaction_terms], trace)
