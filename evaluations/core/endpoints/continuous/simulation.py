"""Random measurements from a linear model with normal errors."""

import math
from dataclasses import replace

import numpy as np

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.endpoints.components import SimulatedSpecs
from evaluations.core.endpoints.continuous import ASSOCIATION_METRICS
from evaluations.core.endpoints.eventless.simulation import EventlessSimulation, solve_patient_table
from evaluations.core.power.synthetic_cohort import SyntheticCohort
from evaluations.core.simulation.scenario import Scenario
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import NO_EVENT, Outcome
from registry.core.scoring import Prediction
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.signature import Signature

MEAN, SCALE = 50, 10
"""A simulated measurement is `MEAN` + `SCALE` × (the linear predictor + a standard normal error)."""
MAX_EXPLAINED_FRACTION = 0.9
"""Limits the variance that the scores are assumed to explain, so that the power of a calibration claim is below 1."""


def _build_outcome(values: FloatArray) -> Outcome:
    return Outcome(np.full(len(values), NO_EVENT), value=values)


class ContinuousSimulation(EventlessSimulation):
    specs = SimulatedSpecs(
        endpoint={"measurement": "burden"},
        risk={},
        score_offset=MEAN,
        horizons=[],
        endpoint_name="burden",
        score_scale=SCALE,
        signature={"predicts": "value"},
        hypothesis={"above": 0, "assume": 0.68},
        unsupported_flaws=("case-mix",),
    )

    def build_outcome(self, spec: EndpointSpec, status: IntArray, years: FloatArray) -> Outcome:
        return _build_outcome(np.random.default_rng(len(status)).standard_normal(len(status)))

    def get_leaked_values(self, outcome: Outcome) -> FloatArray:
        return 0.5 + (outcome.measurements["value"] - MEAN) / SCALE

    def draw_scenario_outcome(
        self, scenario: Scenario, marker_effect: FloatArray, other_effects: FloatArray, rng: np.random.Generator
    ) -> Outcome:
        predictor = marker_effect + other_effects + rng.standard_normal(len(marker_effect))
        return _build_outcome((MEAN + SCALE * predictor).round(2))

    def draw_predicted_outcome(
        self, spec: EndpointSpec, signature: Signature, prediction: Prediction, rng: np.random.Generator
    ) -> Outcome:
        score = prediction.score.astype(float)
        finite_scores = score[np.isfinite(score)] if np.isfinite(score).any() else np.zeros(1)
        noise = rng.normal(0, finite_scores.std() or 1, len(score))
        return _build_outcome(np.where(np.isfinite(score), score, finite_scores.mean()) + noise)

    def build_assumed_table(self, cohort: SyntheticCohort, assumed_value: float) -> PatientTable:
        patient_table, (metric, where) = cohort.patient_table, cohort.target.key
        scores = patient_table.comparator if where.model and patient_table.comparator else patient_table.signature
        score = np.where(np.isnan(scores.score), np.nanmean(scores.score), scores.score)
        noise = np.random.default_rng(patient_table.inputs.plan.seed).standard_normal(len(score))
        score_sd, endpoint = float(score.std()) or 1.0, cohort.target.analysis_set.endpoint.name

        def build_table(values: FloatArray) -> PatientTable:
            return replace(
                patient_table,
                outcomes=dict.fromkeys([patient_table.inputs.plan.endpoints[0], endpoint], _build_outcome(values)),
            )

        if metric in ("mean_error", "calibration_slope"):
            shift, slope = (assumed_value, 1.0) if metric == "mean_error" else (0.0, assumed_value)
            error_sd = _compute_error_sd(cohort, slope * score_sd)
            return build_table(score.mean() + shift + slope * (score - score.mean()) + error_sd * noise)
        # The `assume` of an F test is the partial correlation.
        key = EstimateKey("partial_r" if metric == "f_test" else metric, where.replace_fields(pooled=None))
        sign = -1 if metric in ASSOCIATION_METRICS and assumed_value < 0 else 1
        return solve_patient_table(
            cohort,
            key,
            assumed_value,
            lambda log_ratio: build_table(sign * score + score_sd * math.exp(log_ratio) * noise),
            (-6, 6),
        )


def _compute_error_sd(cohort: SyntheticCohort, fitted_sd: float) -> float:
    """Return the error SD at which a regression with `fitted_sd` gives the SD in the totals of `cohort`."""
    if any(totals.sd is None for totals in cohort.totals):
        raise NotEstimableError("The standard deviation of the measurement is withheld or unknown.")
    variance = float(
        np.average(
            [(totals.sd or 0) ** 2 for totals in cohort.totals], weights=[totals.patients for totals in cohort.totals]
        )
    )
    return math.sqrt(max(variance - fitted_sd**2, (1 - MAX_EXPLAINED_FRACTION) * variance))
