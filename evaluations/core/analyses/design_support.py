"""The estimates that are valid under declared sampling and under delayed entry.

These are allowlists. Any other metric, model or endpoint type is null with a reason under such a design, and the
preflight rejects a hypothesis on it. List a metric only after testing it in `benchmarks/study_designs.py`.
"""

from dataclasses import replace
from typing import NoReturn

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import SamplingDesignError
from evaluations.core.inference.estimate_tasks import EstimateTask
from registry.core.specs.estimate_key import EstimateKey

SUPPORTED_MODELS = frozenset({None, "comparator", "established", "extended", "recalibrated"})

_OUTCOME_FREE_METRICS = frozenset({"replicate_icc", "replicate_agreement"})
_REGRESSION_METRICS = frozenset(
    {
        *(
            template.format(ratio)
            for ratio in ("hazard_ratio", "odds_ratio")
            for template in ("{}", "{}_per_sd", "adjusted_{}", "adjusted_{}_per_sd", "treatment_{}")
        ),
        *("interaction", "interaction_per_sd", "qualitative_interaction", "subgroup_interaction"),
        *("likelihood_ratio", "logrank", "random_signatures", "within_set_concordance"),
    }
)
_RISK_METRICS = frozenset({"risk", "survival", "risk_difference", "calibration_slope"})
_HARRELL_METRICS = frozenset({"harrell_c", "delta_harrell_c", "within_batch_harrell_c"})
_AUC_METRICS = frozenset({"auc", "delta_auc", "within_batch_auc"})
_CENSORING_WEIGHTED_METRICS = frozenset(
    {
        *("uno_c", "discrimination_slope", "brier", "scaled_brier", "delta_brier", "idi"),
        *("oe_ratio", "calibration_intercept", "ici", "e50", "e90", "median_follow_up"),
        *("sensitivity", "specificity", "ppv", "npv", "accuracy", "net_benefit", "delta_net_benefit"),
        *("nri", "nri_events", "nri_nonevents", "nri_continuous", "nri_continuous_events", "nri_continuous_nonevents"),
        *("delta_sensitivity", "delta_specificity", "test_tradeoff"),
        *("recalibration_intercept", "recalibration_baseline_survival", "recalibration_slope"),
    }
)

TRUNCATED_METRICS = _OUTCOME_FREE_METRICS | _REGRESSION_METRICS | _RISK_METRICS | {"proportional_hazards"}
"""The metrics with a left-truncated form. Harrell's C has one too, unless there are competing events."""
WEIGHTED_METRICS = (
    _OUTCOME_FREE_METRICS
    | _REGRESSION_METRICS
    | _RISK_METRICS
    | _HARRELL_METRICS
    | _AUC_METRICS
    | _CENSORING_WEIGHTED_METRICS
)
CONDITIONAL_METRICS = _OUTCOME_FREE_METRICS | _REGRESSION_METRICS
"""The metrics of matched sets without weights, besides those of the endpoint's own measure of discrimination."""


def restrict_to_design(task: EstimateTask) -> EstimateTask:
    """Return `task` or, if the design of its cohorts does not support it, a copy that raises SamplingDesignError."""
    # A pooled estimate has a value only if the estimates that it combines have one.
    sampling = task.analysis_set.sampling
    # That does not hold if it would average within-set values with population values.
    has_mixed_matching = sampling.has_unweighted_matching and not sampling.compares_within_sets
    if not task.analysis_set.has_declared_design or (task.key.where.pooled and not has_mixed_matching):
        return task
    try:
        _require_support(task.key, task.analysis_set)
    except SamplingDesignError as error:
        reason, advice = str(error), error.advice

        def raise_design_error() -> NoReturn:
            raise SamplingDesignError(reason, advice)

        return replace(task, compute=raise_design_error)
    return task


def _require_support(key: EstimateKey, analysis_set: AnalysisSet) -> None:
    endpoint, sampling = analysis_set.endpoint, analysis_set.sampling

    def is_listed(metrics: frozenset[str]) -> bool:
        is_supported_model = {key.where.model, key.where.against} <= SUPPORTED_MODELS
        is_supported = key.metric in metrics and is_supported_model and endpoint.type.has_events
        return is_supported or key.metric in _OUTCOME_FREE_METRICS

    if sampling.compares_within_sets:
        if not is_listed(CONDITIONAL_METRICS | (_HARRELL_METRICS if endpoint.type.has_censoring else _AUC_METRICS)):
            sampling.require_prevalence()
        return
    if not is_listed(TRUNCATED_METRICS if endpoint.has_competing_events else TRUNCATED_METRICS | _HARRELL_METRICS):
        analysis_set.require_entry_at_origin()
    if sampling.is_declared and key.metric not in _OUTCOME_FREE_METRICS:
        sampling.require_prevalence()
        if not is_listed(WEIGHTED_METRICS):
            raise SamplingDesignError("This estimate has no valid form with sampling weights.")
