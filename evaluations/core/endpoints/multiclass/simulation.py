"""Random classes from a multinomial logistic model."""

from dataclasses import replace

import numpy as np
from scipy import special

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.endpoints.components import SimulatedSpecs
from evaluations.core.endpoints.eventless.simulation import EventlessSimulation, solve_patient_table
from evaluations.core.endpoints.multiclass import ADDED_VALUE_METRICS
from evaluations.core.power.synthetic_cohort import SyntheticCohort
from evaluations.core.simulation.scenario import Scenario
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import NO_EVENT, Outcome
from registry.core.scoring import Prediction
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.signature import Signature

CLASS_NAMES = ("A", "B", "C")
MIDDLE_LOG_ODDS = 0.7
"""With a linear predictor x, the simulated classes have the log odds 0, 1.5x + `MIDDLE_LOG_ODDS` and 3x."""
LOG_ODDS_SLOPE = 1.5
DUMMY_ACCURACY = 0.7
_METRICS_WITHOUT_POWER = (*ADDED_VALUE_METRICS, "oe_ratio", "calibration_slope")


def _build_outcome(class_index: IntArray) -> Outcome:
    return Outcome(np.full(len(class_index), NO_EVENT), class_index=class_index.astype(float))


def _find_class_indices(class_names: tuple[str, ...], labels: tuple[str, ...]) -> IntArray:
    """Return the index in `class_names` of each of `labels`, or -1 for a label that is not a class."""
    index_by_key = {normalize_label(name): index for index, name in enumerate(class_names)}
    return np.array([index_by_key.get(normalize_label(label), -1) for label in labels], dtype=np.int64)


class MulticlassSimulation(EventlessSimulation):
    specs = SimulatedSpecs(
        endpoint={"column": "subtype", "classes": {name: [name] for name in CLASS_NAMES}},
        risk={},
        score_offset=0,
        horizons=[],
        endpoint_name="subtype",
        signature={
            "class_probabilities": {
                "kind": "softmax",
                "reference": "A",
                "from": {"B": "log_odds_b", "C": "log_odds_c"},
            },
            "groups": None,
        },
        further_steps=(
            {"name": "log_odds_b", "kind": "formula", "formula": f"{MIDDLE_LOG_ODDS} + {LOG_ODDS_SLOPE} * score"},
            {"name": "log_odds_c", "kind": "formula", "formula": f"{2 * LOG_ODDS_SLOPE} * score"},
        ),
        hypothesis={"above": 0, "assume": 0.45},
        unsupported_flaws=("case-mix", "absolute-risk-shift", "cohort-dependent-score"),
    )

    def build_outcome(self, spec: EndpointSpec, status: IntArray, years: FloatArray) -> Outcome:
        return _build_outcome(np.random.default_rng(len(status)).permutation(len(status)) % len(spec.class_names))

    def get_leaked_values(self, outcome: Outcome) -> FloatArray:
        return (outcome.measurements["class_index"] == len(CLASS_NAMES) - 1).astype(float)

    def draw_scenario_outcome(
        self, scenario: Scenario, marker_effect: FloatArray, other_effects: FloatArray, rng: np.random.Generator
    ) -> Outcome:
        log_odds = np.outer(marker_effect + other_effects, LOG_ODDS_SLOPE * np.arange(3)) + np.array(
            [0, MIDDLE_LOG_ODDS, 0]
        )
        return _build_outcome(np.argmax(log_odds + rng.gumbel(size=log_odds.shape), axis=1))

    def draw_predicted_outcome(
        self, spec: EndpointSpec, signature: Signature, prediction: Prediction, rng: np.random.Generator
    ) -> Outcome:
        random_classes = rng.integers(len(spec.class_names), size=len(prediction.score))
        if prediction.group is None:
            return _build_outcome(random_classes)
        predicted = np.append(_find_class_indices(spec.class_names, signature.group_labels), -1)[prediction.group]
        is_copied = (predicted >= 0) & (rng.random(len(predicted)) < DUMMY_ACCURACY)
        return _build_outcome(np.where(is_copied, predicted, random_classes))

    def build_assumed_table(self, cohort: SyntheticCohort, assumed_value: float) -> PatientTable:
        """Return patients whose classes follow the totals of `cohort`, with predictions that give `assumed_value`.

        The predictions are synthetic too: every class is equally far from the others, with normal noise.
        """
        patient_table, (metric, where) = cohort.patient_table, cohort.target.key
        if metric in _METRICS_WITHOUT_POWER:
            raise NotEstimableError("Power is not computed for this metric.")
        inputs, endpoint = patient_table.inputs, cohort.target.analysis_set.endpoint.name
        class_names, rng = (
            inputs.cohorts[0].spec.endpoints[endpoint].class_names,
            np.random.default_rng(inputs.plan.seed),
        )
        observed = np.zeros(len(patient_table), dtype=np.int64)
        for index, totals in enumerate(cohort.totals):
            if not totals.class_counts or not any(totals.class_counts.values()):
                raise NotEstimableError("A cohort's class counts are withheld or unknown.")
            rows = np.flatnonzero(patient_table.cohort == index)
            fractions = np.cumsum(list(totals.class_counts.values())) / sum(totals.class_counts.values())
            positions = np.searchsorted(fractions, (rng.permutation(len(rows)) + 0.5) / max(len(rows), 1))
            observed[rows] = _find_class_indices(class_names, tuple(totals.class_counts))[positions]
        model_key = "comparator" if where.model else "signature"
        scores, signature = getattr(patient_table, model_key), getattr(inputs, model_key)
        indicators = observed[:, None] == _find_class_indices(class_names, signature.group_labels)
        noise = rng.standard_normal(indicators.shape)
        outcomes = dict.fromkeys([inputs.plan.endpoints[0], endpoint], _build_outcome(observed))

        def build_table(separation: float) -> PatientTable:
            probabilities = special.softmax(max(abs(separation), 0.05) * (separation * indicators + noise), axis=1)
            assumed_scores = replace(
                scores,
                group=probabilities.argmax(axis=1),
                class_probabilities=None if scores.class_probabilities is None else probabilities,
            )
            return replace(patient_table, outcomes=outcomes, **{model_key: assumed_scores})

        key = EstimateKey(metric, where.replace_fields(pooled=None))
        return solve_patient_table(cohort, key, assumed_value, build_table, (-2, 7))
