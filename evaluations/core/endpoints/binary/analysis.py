"""Proportions and logistic regression."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import special

from evaluations.core.analyses.absolute_risk import ObservedRisk
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints.components import EndpointAnalysis
from evaluations.core.inference.design_matrices import prepend_strata_columns
from evaluations.core.inference.estimate_tasks import EstimateResult
from evaluations.core.results import Curve
from evaluations.core.stats.intervals import Wilson
from evaluations.core.stats.likelihoods import Likelihood, Logistic
from evaluations.core.stats.regression import Regression
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import Outcome
from registry.core.specs.plan import Plan

MAX_LOG_ODDS = 40


class BinaryAnalysis(EndpointAnalysis):
    auc_method = "AUC"

    def compute_follow_up_years(self, outcome: Outcome, plan: Plan) -> FloatArray:
        return np.zeros(len(outcome.status))

    def require_both_classes(self, analysis_set: AnalysisSet) -> None:
        if not analysis_set.case.any():
            raise NotEstimableError("None of these patients had the event.")
        if not analysis_set.control.any():
            raise NotEstimableError("All of these patients had the event.")

    def require_events(self, analysis_set: AnalysisSet) -> None:
        self.require_both_classes(analysis_set)

    def compute_outcome_weights(self, analysis_set: AnalysisSet, weights: FloatArray) -> FloatArray:
        return weights

    def estimate_probability(
        self, analysis_set: AnalysisSet, observed: ObservedRisk, *, is_event_probability: bool
    ) -> EstimateResult:
        probability = observed.risk if is_event_probability else 1 - observed.risk
        return EstimateResult(probability, "Proportion, Wilson", Wilson(probability, len(analysis_set)))

    def count_effective_trials(self, analysis_set: AnalysisSet, observed: ObservedRisk) -> tuple[float, float]:
        return float(observed.known_count), 1.0

    def apply_link(self, risk: FloatArray) -> FloatArray:
        return np.log(risk / (1 - risk))

    def build_risk_likelihood(self, analysis_set: AnalysisSet, stratum: IntArray, weights: FloatArray) -> Likelihood:
        return Logistic(analysis_set.case, weights)

    def describe_calibration_model(self, analysis_set: AnalysisSet) -> str:
        return "Logistic regression on logit(risk)"

    def fit_effect_model(
        self, analysis_set: AnalysisSet, columns: Sequence[FloatArray], stratum: IntArray, weights: FloatArray
    ) -> tuple[Regression, str]:
        design = prepend_strata_columns(stratum, columns)
        method = "Logistic regression" + ", adjusted for strata" * bool(stratum.any())
        return Regression(Logistic(analysis_set.case, weights), design), method

    def build_null_model(
        self, analysis_set: AnalysisSet, stratum: IntArray, weights: FloatArray
    ) -> tuple[Likelihood, FloatArray]:
        log_odds = special.logit(np.bincount(stratum, analysis_set.case * weights) / np.bincount(stratum, weights))
        predictor = np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)[stratum]
        return Logistic(analysis_set.case, weights), predictor

    def iter_curve_builders(self, analysis_set: AnalysisSet) -> Iterator[Callable[[], Curve]]:
        return iter(())
