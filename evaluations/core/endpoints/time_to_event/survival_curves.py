"""Survival and cumulative incidence curves, on a fixed grid so that no point discloses a patient's time."""

from fractions import Fraction

import numpy as np

from evaluations.core.analyses.curves import round_curve_values
from evaluations.core.data.analysis_sets import AnalysisSet, EndpointData
from evaluations.core.inference.design_proportions import compute_risk_variance, fit_product_limit
from evaluations.core.results import Curve
from evaluations.core.stats.intervals import compute_critical_z
from evaluations.core.stats.product_limit import sum_at_risk
from evaluations.core.stats.survival import compute_incidence_errors, compute_ipcw_weights
from registry.core.base.array_types import FloatArray
from registry.core.specs.duration import Duration

TIME_STEP_COUNT = 60
MAX_HORIZONS = 6
"""Up to this number of horizons, each one falls on a grid point."""


def _build_time_grid(end: float) -> FloatArray:
    """Return about `TIME_STEP_COUNT` equal steps up to `end`, including each whole year if `end` is a whole month."""
    months = Fraction(end).limit_denominator(12)
    step_multiple = months.numerator if float(months) == end and months.numerator <= TIME_STEP_COUNT else 1
    step_count = step_multiple * round(TIME_STEP_COUNT / step_multiple)
    return np.append(np.round(end * np.arange(step_count) / step_count, 14), end)


def _compute_grid_end(endpoint: EndpointData) -> float:
    """Return the truncation time of `endpoint`, in years.

    With `censor_at: never`, return the multiple of the last horizon nearest the 90th percentile of follow-up.
    """
    plan = endpoint.patient_table.inputs.plan
    last_years = max(time.years for time in (*plan.horizons, plan.censor_at) if isinstance(time, Duration))
    if plan.censor_at != "never":
        return last_years
    return last_years * int(
        np.clip(np.round(np.quantile(endpoint.years[endpoint.rows], 0.9) / last_years), 1, MAX_HORIZONS)
    )


def build_survival_curve(analysis_set: AnalysisSet) -> Curve:
    plan = analysis_set.patient_table.inputs.plan
    analysis_set.require_patients()
    analysis_set.sampling.require_prevalence()
    grid = _build_time_grid(_compute_grid_end(analysis_set.endpoint))
    at_risk = sum_at_risk(analysis_set.entry, analysis_set.years, np.ones(len(analysis_set)), grid).astype(int)
    compute_curve = _compute_design_curve if analysis_set.has_declared_design else _compute_standard_curve
    risk, se = compute_curve(analysis_set, grid)
    risk[at_risk == 0] = np.nan
    kind, probabilities = ("incidence", risk) if analysis_set.endpoint.has_competing_events else ("survival", 1 - risk)
    series = {"x": grid.tolist(), "y": round_curve_values(probabilities), "counts": at_risk.tolist()}
    if se is not None:
        limits = _compute_log_log_limits(1 - risk, se, plan.alpha)
        series["lower"], series["upper"] = map(
            round_curve_values, 1 - limits[::-1] if analysis_set.endpoint.has_competing_events else limits
        )
    return Curve(kind=kind, where=analysis_set.where, n=len(analysis_set), **series)


def _compute_standard_curve(analysis_set: AnalysisSet, grid: FloatArray) -> tuple[FloatArray, FloatArray | None]:
    """Return the risk in `analysis_set` at each time in `grid` and, except in a case-control sample, its SE."""
    event = ~analysis_set.censored & ~analysis_set.has_competing_event
    elapsed_counts = np.searchsorted(analysis_set.years, grid, side="right")
    ipcw_weights = compute_ipcw_weights(analysis_set.censored, analysis_set.weights[None])[0] * event
    risk = np.append(0, np.cumsum(ipcw_weights))[elapsed_counts] / analysis_set.weights.sum()
    if analysis_set.sampling.is_outcome_dependent:
        return risk, None
    return risk, compute_incidence_errors(event, ~analysis_set.censored)[elapsed_counts]


def _compute_design_curve(analysis_set: AnalysisSet, grid: FloatArray) -> tuple[FloatArray, FloatArray | None]:
    """Return the weighted or left-truncated risk in `analysis_set` at each time in `grid`, and its standard error."""
    fit = fit_product_limit(analysis_set)
    risk = np.where(grid < fit.exhaustion_time, fit.compute_risk(grid), np.nan)
    return risk, np.sqrt([compute_risk_variance(analysis_set, years) for years in grid])


def _compute_log_log_limits(survival: FloatArray, se: FloatArray, alpha: float) -> FloatArray:
    """Return the 1 − `alpha` log-log confidence limits of `survival`, whose standard error is `se`.

    The tables use the same method. The limits are NaN before the first event and where `survival` is 0.
    """
    survival = np.where((survival > 1e-12) & (se > 0), survival, np.nan)
    return survival ** np.exp(np.outer([-1, 1], compute_critical_z(alpha) * se / (survival * np.log(survival))))
