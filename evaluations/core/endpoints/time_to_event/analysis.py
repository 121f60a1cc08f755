"""Kaplan-Meier and Aalen-Johansen risks, Cox regression, and regression on pseudo-values."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from evaluations.core.analyses.absolute_risk import ObservedRisk
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints.components import EndpointAnalysis
from evaluations.core.endpoints.time_to_event.survival_curves import build_survival_curve
from evaluations.core.inference.estimate_tasks import EstimateResult
from evaluations.core.inference.resampled_predictions import get_observed_weights
from evaluations.core.results import Curve
from evaluations.core.stats.intervals import COMPLEMENTARY_LOG_LOG_SCALE, LOG_LOG_SCALE, ClopperPearson, WaldInterval
from evaluations.core.stats.left_truncation import build_cox_likelihood
from evaluations.core.stats.likelihoods import Likelihood, PseudoValues
from evaluations.core.stats.regression import Regression
from evaluations.core.stats.survival import compute_incidence_influence, compute_ipcw_weights, merge_near_ties
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import MISSING, Outcome
from registry.core.specs.duration import Duration
from registry.core.specs.plan import Plan


class TimeToEventAnalysis(EndpointAnalysis):
    auc_method = "Cumulative/dynamic AUC"

    def compute_follow_up_years(self, outcome: Outcome, plan: Plan) -> FloatArray:
        years, is_observed = np.zeros(len(outcome.status)), outcome.status != MISSING
        landmarks = [time.years for time in (*plan.horizons, plan.censor_at) if isinstance(time, Duration)]
        years[is_observed] = merge_near_ties(outcome.get_years()[is_observed], landmarks)
        return years

    def require_both_classes(self, analysis_set: AnalysisSet) -> None:
        if not analysis_set.case.any():
            raise NotEstimableError("None of these patients had the event by the horizon.")
        if not analysis_set.control.any():
            raise NotEstimableError("All of these patients had the event or were censored.")

    def require_events(self, analysis_set: AnalysisSet) -> None:
        if not analysis_set.event.any():
            raise NotEstimableError("None of these patients had the event before the censoring time.")

    def compute_outcome_weights(self, analysis_set: AnalysisSet, weights: FloatArray) -> FloatArray:
        """Return `weights` multiplied by the inverse probability of censoring weights of `analysis_set`.

        A row is NaN if the risk at the horizon is undefined.

        An event by the horizon weighs 1/G(T−), a patient followed beyond it 1/G(horizon), and one censored earlier 0.
        The cases' weight fraction is the Kaplan-Meier or Aalen-Johansen risk.
        """
        analysis_set.require_entry_at_origin()
        total_weight = weights.sum(axis=1)
        event_weights = compute_ipcw_weights(analysis_set.censored, weights) * analysis_set.has_any_event_by_horizon
        survivor_weights = weights * analysis_set.is_followed_past_horizon
        remaining_weight = total_weight - event_weights.sum(axis=1)
        scale_factor = np.where(
            remaining_weight > 1e-9 * total_weight, remaining_weight / survivor_weights.sum(axis=1), 0
        )
        return event_weights + survivor_weights * scale_factor[:, None]

    def estimate_probability(
        self, analysis_set: AnalysisSet, observed: ObservedRisk, *, is_event_probability: bool
    ) -> EstimateResult:
        probability = observed.risk if is_event_probability else 1 - observed.risk
        name = "Aalen-Johansen" if analysis_set.endpoint.has_competing_events else "Kaplan-Meier"
        scale = COMPLEMENTARY_LOG_LOG_SCALE if is_event_probability else LOG_LOG_SCALE
        if interval := WaldInterval.from_estimate(probability, observed.se, scale):
            return EstimateResult(probability, f"{name}, log-log", interval)
        exact_interval = ClopperPearson(probability, observed.known_count)
        return EstimateResult(probability, f"{name}, Clopper-Pearson on those followed to the horizon", exact_interval)

    def count_effective_trials(self, analysis_set: AnalysisSet, observed: ObservedRisk) -> tuple[float, float]:
        """Return the effective sample size of the risk `observed` in `analysis_set`, and the weight of one more event.

        That is the weight of a patient who is followed to the horizon, as in the beta product procedure (Fay, Brittain
        and Proschan 2013).
        """
        if not 0 < observed.risk < 1:
            return float(observed.known_count), 1.0
        trials = observed.risk * (1 - observed.risk) / observed.se**2
        max_weight = float(get_observed_weights(analysis_set).ipcw_weights[0].max())
        return trials, max(trials * max_weight / len(analysis_set), 1.0)

    def apply_link(self, risk: FloatArray) -> FloatArray:
        return np.log(-np.log1p(-risk))

    def build_risk_likelihood(self, analysis_set: AnalysisSet, stratum: IntArray, weights: FloatArray) -> Likelihood:
        if not analysis_set.endpoint.has_competing_events:
            return build_cox_likelihood(analysis_set.entry, analysis_set.years, analysis_set.case, stratum, weights)
        analysis_set.require_entry_at_origin()
        analysis_set.require_both_classes()
        observed_weights = get_observed_weights(analysis_set)
        influence = compute_incidence_influence(
            analysis_set.case, analysis_set.has_any_event_by_horizon, analysis_set.weights
        )
        return PseudoValues(observed_weights.observed + observed_weights.total * influence, weights)

    def describe_calibration_model(self, analysis_set: AnalysisSet) -> str:
        name = "Pseudo-value" if analysis_set.endpoint.has_competing_events else "Cox"
        return f"{name} regression on cloglog(risk)" + " with delayed entry" * analysis_set.has_delayed_entry

    def fit_effect_model(
        self, analysis_set: AnalysisSet, columns: Sequence[FloatArray], stratum: IntArray, weights: FloatArray
    ) -> tuple[Regression, str]:
        design = np.reshape(columns, (len(columns), len(analysis_set)))
        likelihood = build_cox_likelihood(analysis_set.entry, analysis_set.years, analysis_set.event, stratum, weights)
        name = "Cause-specific Cox" if analysis_set.endpoint.has_competing_events else "Cox"
        qualifiers = " and delayed entry" * analysis_set.has_delayed_entry + ", stratified" * bool(stratum.any())
        return Regression(likelihood, design), f"{name} regression with Efron's ties{qualifiers}"

    def build_null_model(
        self, analysis_set: AnalysisSet, stratum: IntArray, weights: FloatArray
    ) -> tuple[Likelihood, FloatArray]:
        likelihood = build_cox_likelihood(analysis_set.entry, analysis_set.years, analysis_set.event, stratum, weights)
        return likelihood, np.zeros(len(analysis_set))

    def iter_curve_builders(self, analysis_set: AnalysisSet) -> Iterator[Callable[[], Curve]]:
        """Yield the survival curve of each group in `analysis_set`, overall and by arm.

        Further horizons share the main one's curves.
        """
        if analysis_set.where.horizon is None:
            groups = list(analysis_set.split_by_group()) or [analysis_set]
            for subset in (*groups, *(arm for group in groups for arm in group.split_by_arm())):
                yield partial(build_survival_curve, subset)
