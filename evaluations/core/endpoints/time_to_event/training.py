"""Training of a signature on a time-to-event endpoint."""

from typing import Any

import numpy as np

from evaluations.core.endpoints.components import EndpointTraining
from evaluations.core.stats.concordance import Pairs, build_competing_pairs, build_survival_pairs
from evaluations.core.stats.survival import compute_ipcw_weights
from evaluations.core.training.learners.linear import compute_median_cut
from evaluations.core.training.likelihood import Cox, Likelihood
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import COMPETING, EVENT, MISSING, NO_EVENT, Outcome
from registry.core.specs.duration import Duration
from registry.core.specs.recipe import ALL_KINDS

TIME_TOLERANCE_FACTOR = 1 + 1e-9


def _get_classification_years(outcome: Outcome, horizon: Duration | None) -> float:
    """Return `horizon` in years or, if it is None, the 75th percentile of the event times in `outcome` (0 if none)."""
    if horizon:
        return horizon.years
    event_times = outcome.get_years()[outcome.status == EVENT]
    return float(np.quantile(event_times, 0.75)) if len(event_times) else 0


class TimeToEventTraining(EndpointTraining):
    test_kinds = ("cox", "t", "logistic")
    supported_kinds = ALL_KINDS

    def build_likelihood(self, outcome: Outcome) -> Likelihood:
        return Cox(outcome)

    def get_required_classes(self, outcome: Outcome) -> dict[str, BoolArray]:
        return {"with the event": outcome.status == EVENT}

    def assign_classes(self, outcome: Outcome, horizon: Duration | None) -> IntArray:
        """Dichotomize `outcome` at `horizon`. A competing event is NO_EVENT, and earlier censoring is MISSING."""
        horizon_years = _get_classification_years(outcome, horizon)
        is_event_free = outcome.get_years() > np.where(
            outcome.status == EVENT, horizon_years * TIME_TOLERANCE_FACTOR, horizon_years / TIME_TOLERANCE_FACTOR
        )
        return np.select(
            [outcome.status == MISSING, is_event_free | (outcome.status == COMPETING), outcome.status == EVENT],
            [MISSING, NO_EVENT, EVENT],
            MISSING,
        )

    def get_reporting_horizon(self, outcome: Outcome, horizon: Duration | None) -> Duration | None:
        return horizon or Duration(f"{max(_get_classification_years(outcome, None), 0.01):.2f} years")

    def compute_class_weights(self, outcome: Outcome, classes: IntArray, horizon: Duration | None) -> FloatArray:
        """Return inverse probability of censoring weights. All are 0 if no patient's follow-up reaches `horizon`.

        A patient of `outcome` counts as censored if their entry in `classes` is MISSING.
        """
        years = outcome.get_years()
        reaches_horizon = years.max() * TIME_TOLERANCE_FACTOR >= _get_classification_years(outcome, horizon)
        weights = np.full(len(classes), float(reaches_horizon))
        order = np.lexsort((classes == MISSING, years))
        weights[order] = compute_ipcw_weights(classes[order] == MISSING, weights[None])[0]
        return weights

    def build_pair_sets(self, outcome: Outcome) -> list[Pairs]:
        years, is_event = outcome.get_years(), outcome.status == EVENT
        return [
            build_survival_pairs(years, is_event, outcome.status == NO_EVENT),
            build_competing_pairs(years, is_event, outcome.status == COMPETING),
        ]

    def compute_threshold(self, training_set: TrainingSet, scores: FloatArray) -> float:
        return compute_median_cut(scores)

    def build_risk_section(
        self, outcome: Outcome, scores: FloatArray, horizon: Duration | None
    ) -> dict[str, Any] | None:
        """Return Breslow's baseline survival of `outcome` at `horizon`, for the linear predictor `scores`.

        Return None if `horizon` is unset or beyond follow-up, or if there are competing events, with which the baseline
        would overestimate the risk.
        """
        years = outcome.get_years()
        if horizon is None or horizon.years > years.max() * TIME_TOLERANCE_FACTOR or COMPETING in outcome.status:
            return None
        hazard = Cox(outcome).compute_baseline_hazard(scores, years <= horizon.years * TIME_TOLERANCE_FACTOR)
        survival = float(np.exp(-hazard))
        return {"kind": "cox", "baseline_survival": {horizon: survival}} if 0 < survival < 1 else None
