"""Kaplan-Meier and Aalen-Johansen risks and Cox regression from lifelines."""

from collections.abc import Sequence

import numpy as np

from evaluations.core.confirmation.absolute_risk import compute_inverse_censoring, fit_kaplan_meier
from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.regression import Fit, fit_cox
from evaluations.core.confirmation.trace import Trace
from evaluations.core.endpoints.components import EndpointConfirmation
from registry.core.base.array_types import FloatArray, IntArray


class TimeToEventConfirmation(EndpointConfirmation):
    def compute_observed_risk(self, patients: PatientSet, trace: Trace) -> float:
        assert patients.horizon
        time, horizon = patients.time, patients.horizon.years
        entry = None
        if patients.has_delayed_entry:
            # On this scale an exit is at an even step, and an entry at the same time is at the next odd step.
            exits = np.unique(patients.time)
            time = 2 * np.searchsorted(exits, time, side="right").astype(np.float64)
            entry = 2 * np.searchsorted(exits, patients.entry, side="right").astype(np.float64) + 1
            horizon = 2 * float(np.searchsorted(exits, horizon, side="right"))
        all_causes = fit_kaplan_meier(time, ~patients.is_censored, patients.weight, trace, entry)
        if not patients.declares_competing_events:
            return 1 - float(all_causes.predict(horizon))
        # AalenJohansenFitter breaks tied times at random, so the incidence is summed from two Kaplan-Meier fits.
        events = fit_kaplan_meier(time, patients.is_case, patients.weight, trace, entry).event_table
        survival_before = all_causes.survival_function_.iloc[:, 0].shift(fill_value=1)
        return float((survival_before * events["observed"] / events["at_risk"]).sum())

    def compute_outcome_weights(self, patients: PatientSet, trace: Trace) -> FloatArray:
        assert patients.horizon
        end = patients.horizon.years
        is_followed_past_horizon = patients.time > end
        if is_followed_past_horizon.any():
            is_observed = is_followed_past_horizon | ~patients.is_censored
            end = np.nextafter(end, np.inf)
        else:
            is_observed = (patients.time == end) | ~patients.is_censored
        inverse_censoring = compute_inverse_censoring(patients, np.minimum(patients.time, end), trace)
        return np.where(is_observed, patients.weight * inverse_censoring, 0)

    def fit_calibration_model(self, patients: PatientSet, risk: FloatArray, trace: Trace) -> Fit:
        strata = np.zeros(len(patients), dtype=np.int64)
        return fit_cox(
            patients.time, patients.is_case, strata, [np.log(-np.log1p(-risk))], patients.weight, trace, patients.entry
        )

    def fit_outcome_model(
        self, patients: PatientSet, columns: Sequence[FloatArray], strata: IntArray, weight: FloatArray, trace: Trace
    ) -> Fit:
        return fit_cox(patients.time, patients.is_event, strata, columns, weight, trace, patients.entry)

    def build_strata_columns(self, strata: IntArray) -> list[FloatArray]:
        return []

    def compute_fitted_risk(self, fit: Fit, trace: Trace) -> FloatArray | None:
        """Return None for any `fit`: the evaluation uses Efron's baseline hazard, and lifelines has only Breslow's."""
        # A Cox model's scores depend on which of two columns that are collinear within strata is dropped.
        trace.is_ill_conditioned |= not fit.standard_errors.all()
        return None
