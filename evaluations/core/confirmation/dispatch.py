"""The second computation of each metric. Importing this module imports lifelines and scikit-learn."""

from collections.abc import Callable
from functools import partial

from threadpoolctl import ThreadpoolController

from evaluations.core.confirmation import absolute_risk, association, calibration, classification, discrimination
from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.predictions import Predictions, compute_compared_predictions, compute_predictions
from evaluations.core.confirmation.replicates import compute_replicate_icc
from evaluations.core.confirmation.trace import Trace
from evaluations.core.endpoints.components import Computation

THREAD_POOLS = ThreadpoolController()
"""Created after the imports above, so that it includes the libraries' own pools."""

MIN_STABLE_GAIN = 1e-6
"""The reciprocal of a smaller difference in net benefit is dominated by rounding error."""

ModelMetric = Callable[[Predictions, Trace], float]


def _compute_for_model(metric: ModelMetric, patients: PatientSet, trace: Trace) -> float:
    return metric(compute_predictions(patients, patients.where.model, trace), trace)


def _compute_difference(metric: ModelMetric, patients: PatientSet, trace: Trace) -> float:
    new_predictions, old_predictions = compute_compared_predictions(patients, trace)
    return metric(new_predictions, trace) - metric(old_predictions, trace)


def _compute_tradeoff(patients: PatientSet, trace: Trace) -> float:
    gain = _compute_difference(classification.compute_net_benefit, patients, trace)
    gain += patients.plan.test_harm or 0
    trace.is_ill_conditioned |= abs(gain) < MIN_STABLE_GAIN
    return 1 / gain


_MODEL_METRICS: dict[str, ModelMetric] = {
    "auc": discrimination.compute_auc,
    "harrell_c": discrimination.compute_harrell_c,
    "within_set_concordance": discrimination.compute_within_set_concordance,
    "uno_c": discrimination.compute_uno_c,
    "brier": calibration.compute_brier,
    "scaled_brier": calibration.compute_scaled_brier,
    "discrimination_slope": calibration.compute_discrimination_slope,
    "oe_ratio": calibration.compute_oe_ratio,
    "calibration_slope": calibration.compute_calibration_slope,
    "net_benefit": classification.compute_net_benefit,
    **{name: partial(classification.compute_proportion, metric=name) for name in classification.PROPORTION_METRICS},
}
_RATIO_METRICS = ("hazard_ratio", "hazard_ratio_per_sd", "odds_ratio", "odds_ratio_per_sd")

COMPUTATIONS_BY_METRIC: dict[str, Computation] = {
    **{name: partial(_compute_for_model, metric) for name, metric in _MODEL_METRICS.items()},
    **{
        f"delta_{name}": partial(_compute_difference, _MODEL_METRICS[name])
        for name in ("auc", "harrell_c", "brier", "net_benefit", "sensitivity", "specificity")
    },
    "test_tradeoff": _compute_tradeoff,
    "idi": partial(_compute_difference, calibration.compute_discrimination_slope),
    "nri": classification.compute_nri,
    "nri_events": partial(classification.compute_nri, outcomes=(1,)),
    "nri_nonevents": partial(classification.compute_nri, outcomes=(0,)),
    "nri_continuous": partial(classification.compute_nri, continuous=True),
    "nri_continuous_events": partial(classification.compute_nri, outcomes=(1,), continuous=True),
    "nri_continuous_nonevents": partial(classification.compute_nri, outcomes=(0,), continuous=True),
    "within_batch_auc": partial(discrimination.compute_within_batch_concordance, at_horizon=True),
    "within_batch_harrell_c": partial(discrimination.compute_within_batch_concordance, at_horizon=False),
    "risk": absolute_risk.compute_risk,
    "survival": absolute_risk.compute_survival,
    "risk_difference": absolute_risk.compute_risk_difference,
    **dict.fromkeys(_RATIO_METRICS, association.compute_ratio),
    **{f"adjusted_{name}": partial(association.compute_ratio, adjusted=True) for name in _RATIO_METRICS},
    "logrank": association.compute_logrank,
    "likelihood_ratio": association.compute_likelihood_ratio,
    "treatment_hazard_ratio": association.compute_treatment_ratio,
    "treatment_odds_ratio": association.compute_treatment_ratio,
    "interaction": association.compute_treatment_interaction,
    "interaction_per_sd": partial(association.compute_treatment_interaction, per_sd=True),
    "subgroup_interaction": association.compute_subgroup_interaction,
    "replicate_icc": compute_replicate_icc,
}
