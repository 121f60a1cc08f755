"""Check by linear programming whether overall statistics determine the outcomes at the most extreme scores.

The AUC gives the cases' sum of ranks, a logistic slope their sum of scores, and the smoothed calibration curve their
sum of a spline term. Scores are nearly linear in their ranks except in the tails, so the differences between these sums
depend on a few patients, whose outcomes they can determine even after rounding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from audits.core.disclosure_control.endpoint_patients import EndpointPatients
from evaluations.core.data.patient_table import Scores
from evaluations.core.stats.splines import compute_spline_knots, compute_spline_term
from registry.core.base.array_types import FloatArray

SLOPE_METRICS = ("calibration_slope", "odds_ratio_per_sd")
"""The metrics that give the cases' sum of scores."""
MAX_DETERMINED_FRACTION = 0.01
MAX_AUDITED_PATIENTS = 1000
"""The largest study that is checked. Above it, the extreme scores are under `MAX_DETERMINED_FRACTION` of patients."""

# Typical half-widths of the ranges that the rounded results leave, as measured by tests/support/reconstruction.
_AUC_TOLERANCE = 0.005
_STANDARDIZED_SUM_TOLERANCE = 0.05
_SPLINE_SUM_TOLERANCE = 0.2
_MIN_RISK = 1e-9
_INFEASIBLE_STATUS = 2


class _KnownSum(NamedTuple):
    """A linear constraint on the outcomes: the released values determine `weights @ outcomes` to within `tolerance`."""

    weights: FloatArray
    tolerance: float


def has_determined_tails(patients: EndpointPatients, scores: Scores, *, has_smoothed_curve: bool) -> bool:
    """Return whether the slopes of `scores` determine more than `MAX_DETERMINED_FRACTION` of the outcomes.

    Outcomes that the released event counts and the AUC already determine do not count. With censoring, the slopes
    depend on follow-up times that a reader does not know, so they give no sum of scores.

    Only the analysed patients in `patients` are checked. If `has_smoothed_curve` is true, the smoothed calibration
    curve counts as released too.
    """
    rows = np.flatnonzero(patients.analysed & np.isfinite(scores.score))
    if patients.endpoint_type.has_censoring or not 0 < len(rows) <= MAX_AUDITED_PATIENTS:
        return False
    rows = rows[np.argsort(scores.score[rows], kind="stable")]
    score, outcomes = scores.score[rows], patients.has_event[rows].astype(float)
    pair_count = outcomes.sum() * (len(rows) - outcomes.sum())
    baseline_sums = [_KnownSum(mask[rows].astype(np.float64), 0) for mask in patients.get_released_masks()]
    ranks = np.asarray(pd.Series(score).rank(), dtype=np.float64)
    baseline_sums.append(_KnownSum(ranks, _AUC_TOLERANCE * pair_count))
    risk = scores.risks[None][rows] if None in scores.risks else None
    all_sums = [*baseline_sums, *_list_slope_sums(score, risk, has_smoothed_curve=has_smoothed_curve)]

    determined_count = 0
    for indices in (range(len(rows)), reversed(range(len(rows)))):
        for index in indices:
            if not _is_determined(all_sums, outcomes, index) or _is_determined(baseline_sums, outcomes, index):
                break
            determined_count += 1
            if determined_count > MAX_DETERMINED_FRACTION * len(rows):
                return True
    return False


def _list_slope_sums(score: FloatArray, risk: FloatArray | None, *, has_smoothed_curve: bool) -> list[_KnownSum]:
    predictors, sums = [score], []
    if risk is not None:
        log_odds = special.logit(np.clip(risk, _MIN_RISK, 1 - _MIN_RISK))
        predictors.append(log_odds)
        if has_smoothed_curve:
            sums.append(_KnownSum(compute_spline_term(log_odds, compute_spline_knots(log_odds)), _SPLINE_SUM_TOLERANCE))
    standardized_predictors = [
        (predictor - predictor.mean()) / predictor.std() for predictor in predictors if predictor.std() > 0
    ]
    return [*sums, *(_KnownSum(predictor, _STANDARDIZED_SUM_TOLERANCE) for predictor in standardized_predictors)]


def _is_determined(sums: Sequence[_KnownSum], outcomes: FloatArray, index: int) -> bool:
    """Return whether the linear constraints `sums` determine the element `index` of the true `outcomes`.

    They do if no vector with elements in [0, 1] satisfies them and has the opposite outcome at `index`.
    """
    from scipy import optimize  # It is slow to import, and an exact rehearsal does not need it.

    weights, tolerances = map(np.array, zip(*sums, strict=True))
    lower_bounds, upper_bounds = np.zeros(len(outcomes)), np.ones(len(outcomes))
    lower_bounds[index] = upper_bounds[index] = 1 - outcomes[index]
    totals = weights @ outcomes
    solution = optimize.milp(
        np.zeros(len(outcomes)),
        bounds=optimize.Bounds(lower_bounds, upper_bounds),
        constraints=optimize.LinearConstraint(weights, totals - tolerances, totals + tolerances),
    )
    return bool(solution.status == _INFEASIBLE_STATUS)
