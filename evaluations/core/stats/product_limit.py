"""The Aalen-Johansen estimator with delayed entry and sampling weights. Without competing events it is Kaplan-Meier."""

import numpy as np

from registry.core.base.array_types import BoolArray, FloatArray

_MIN_SURVIVAL_FACTOR = 1e-9
"""A smaller factor is the rounding error of a risk set in which every patient had an event."""


def sum_at_risk(entry: FloatArray, years: FloatArray, weights: FloatArray, times: FloatArray) -> FloatArray:
    """Return the total of `weights` over the patients with `entry` < t ≤ `years`, for each t in `times`."""

    def sum_at_or_after(patient_times: FloatArray) -> FloatArray:
        order = np.argsort(patient_times, kind="stable")
        return np.append(np.cumsum(weights[order][::-1])[::-1], 0)[np.searchsorted(patient_times[order], times)]

    return sum_at_or_after(years) - sum_at_or_after(entry)


class ProductLimit:
    """The cumulative incidence of `event`, among patients who are at risk in (`entry`, `years`] with `weights`.

    `any_event` also marks the competing events. If all of `years` are 0 and `any_event` is all true, the incidence at
    time 0 is the weighted proportion of `event`.
    """

    def __init__(
        self, entry: FloatArray, years: FloatArray, event: BoolArray, any_event: BoolArray, weights: FloatArray
    ) -> None:
        self._entry, self._event, self._any_event, self._weights = entry, event, any_event, weights
        self._times, self._time_index = np.unique(years, return_inverse=True)
        self._at_risk = sum_at_risk(entry, years, weights, self._times)
        self._hazards = np.array(
            [np.bincount(self._time_index, weights * mask) / self._at_risk for mask in (event, any_event & ~event)]
        )
        """The hazards of the event and of the competing events, indexed (cause, time)."""
        factors = 1 - self._hazards.sum(axis=0)
        self._survival_factors = np.where(factors > _MIN_SURVIVAL_FACTOR, factors, 0)
        self._lagged_survival = np.cumprod(np.append(1.0, self._survival_factors[:-1]))
        self._incidence = np.cumsum(self._lagged_survival * self._hazards[0])

    @property
    def exhaustion_time(self) -> float:
        """The first time at which everyone at risk had an event while other patients had yet to enter; else infinity.

        The estimate then stays constant, whatever the outcomes of those patients.
        """
        return float(self._times[:-1][self._survival_factors[:-1] == 0].min(initial=np.inf))

    def compute_risk(self, times: FloatArray) -> FloatArray:
        """Return the cumulative incidence at each of `times`."""
        return np.append(0, self._incidence)[np.searchsorted(self._times, times, side="right")].clip(0, 1)

    def _compute_gradients(self, time: float) -> FloatArray:
        """Return the derivative of the incidence at `time` with respect to each hazard, indexed (cause, time)."""
        later_incidence = self.compute_risk(np.array([time]))[0] - self._incidence
        has_survivors = self._survival_factors > 0
        survival_effect = -later_incidence * has_survivors / np.where(has_survivors, self._survival_factors, 1)
        return np.array([self._lagged_survival + survival_effect, survival_effect]) * (self._times <= time)

    def compute_greenwood_variance(self, time: float) -> float:
        """Return the delta-method variance of the incidence at `time`, which is valid only for unit weights."""
        gradients = self._compute_gradients(time)
        variances = np.sum(gradients**2 * self._hazards, axis=0) - np.sum(gradients * self._hazards, axis=0) ** 2
        return max(float(np.sum(variances / self._at_risk)), 0.0)

    def compute_influence(self, time: float) -> FloatArray:
        """Return each patient's weight times the derivative of the incidence at `time` with respect to it."""
        gradients = self._compute_gradients(time) / self._at_risk
        expected = np.append(0, np.cumsum(np.sum(gradients * self._hazards, axis=0)))
        exposure = expected[self._time_index + 1] - expected[np.searchsorted(self._times, self._entry, side="right")]
        observed = self._any_event * gradients[np.where(self._event, 0, 1), self._time_index]
        return self._weights * (observed - exposure)


def compute_unobserved_fraction(entry: FloatArray, years: FloatArray, start: float, horizon: float) -> float:
    """Return the fraction of the time from `start` to `horizon` at which nobody is at risk, in (`entry`, `years`]."""
    boundaries = np.unique(np.clip(np.concatenate([entry, years, [start, horizon]]), start, horizon))
    is_unobserved = sum_at_risk(entry, years, np.ones(len(years)), boundaries[1:]) < 0.5
    return float(np.diff(boundaries)[is_unobserved].sum() / (horizon - start))


def compute_harmonic_at_risk(entry: FloatArray, years: FloatArray, weights: FloatArray, horizon: float) -> float:
    """Return the harmonic mean of the total of `weights` at risk, over the time to `horizon` at which anyone is.

    A patient is at risk in (`entry`, `years`]. Under a constant, low hazard, the Kaplan-Meier risk is as precise as a
    proportion of this many patients.
    """
    boundaries = np.unique(np.clip(np.concatenate([entry, years]), 0, horizon))
    at_risk = sum_at_risk(entry, years, weights, boundaries[1:])
    durations = np.diff(boundaries)[is_observed := at_risk > weights.min() / 2]
    return float(durations.sum() / np.sum(durations / at_risk[is_observed])) if len(durations) else float(weights.sum())
