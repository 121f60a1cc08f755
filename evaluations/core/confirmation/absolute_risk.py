"""Observed risks and censoring weights."""

import numpy as np
from lifelines import KaplanMeierFitter

from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.trace import Trace
from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.base.label_normalization import normalize_label


def compute_observed_risk(patients: PatientSet, trace: Trace) -> float:
    """Return the weighted proportion of cases in `patients`, or their Kaplan-Meier or Aalen-Johansen risk.

    The risk is at the horizon.
    """
    return patients.endpoint_type.confirmation.compute_observed_risk(patients, trace)


def fit_kaplan_meier(
    time: FloatArray, is_observed: BoolArray, weight: FloatArray, trace: Trace, entry: FloatArray | None = None
) -> KaplanMeierFitter:
    # lifelines subtracts cumulative weights. A rounding error can leave fewer at risk than the last events, and it then
    # skips those events. Multiples of this power of 2 add up exactly.
    weight_resolution = np.spacing(2 * weight.sum())
    return trace.call_library(KaplanMeierFitter).fit(
        time, is_observed, entry=entry, weights=np.round(weight / weight_resolution) * weight_resolution
    )


def compute_inverse_censoring(patients: PatientSet, times: FloatArray, trace: Trace) -> FloatArray:
    """Return the inverse probability of censoring weight, 1/G, just before each of `times`.

    G is the probability of remaining uncensored: the reverse Kaplan-Meier curve of `patients`, with events before
    censorings.
    """
    distinct_times = np.unique(patients.time)
    # On this scale an event is at an even step, and a censoring at the same time is at the next odd step.
    steps = 2.0 * np.searchsorted(distinct_times, patients.time) + patients.is_censored
    curve = fit_kaplan_meier(steps, patients.is_censored, patients.weight, trace).survival_function_.iloc[:, 0]
    return 1 / curve.asof(2.0 * np.searchsorted(distinct_times, times)).to_numpy()


def compute_outcome_weights(patients: PatientSet, trace: Trace) -> FloatArray:
    """Return the sampling weights of `patients` times their inverse probability of censoring weights at the horizon."""
    return patients.endpoint_type.confirmation.compute_outcome_weights(patients, trace)


def select_group(patients: PatientSet) -> PatientSet:
    """Return the patients in `patients.where.group`, or all of them if it is not set."""
    if patients.where.group is None:
        return patients
    code = patients.patient_table.inputs.signature.group_labels.index(patients.where.group)
    return patients.select_rows(patients.get_values(patients.patient_table.signature.group) == code)


def compute_risk(patients: PatientSet, trace: Trace) -> float:
    patients = select_group(patients)
    if patients.where.mix is None:
        return compute_observed_risk(patients, trace)
    [(name, target_mix)] = patients.plan.target_mix.items()
    labels = patients.get_values(
        patients.patient_table.variables[name].astype(object).map(normalize_label, na_action="ignore")
    )
    fractions = {label: fraction for label, fraction in target_mix.items() if fraction}
    risks = [
        compute_observed_risk(patients.select_rows(labels == normalize_label(label)), trace) for label in fractions
    ]
    return float(np.average(risks, weights=list(fractions.values())))


def compute_survival(patients: PatientSet, trace: Trace) -> float:
    return 1 - compute_risk(patients, trace)


def compute_risk_difference(patients: PatientSet, trace: Trace) -> float:
    return compute_risk(patients.select_arm("treated"), trace) - compute_risk(patients.select_arm("control"), trace)
