"""The power of one hypothesis as a function of alpha and sample size."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from evaluations.core.analyses.calibration import apply_link
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.variables import get_category_codes
from evaluations.core.inference.bootstrap import MIN_CLASS_SIZE, compute_apparent_value
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    DerivedEstimate,
    EstimateResult,
    EstimateTask,
    get_metric_scale,
)
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.inference.hypotheses import get_bound, is_in_claimed_direction
from evaluations.core.metrics import METRICS
from evaluations.core.power.estimability import require_estimable
from evaluations.core.power.synthetic_cohort import SYNTHETIC_PATIENT_COUNT, SyntheticCohort
from evaluations.core.stats.empirical_likelihood import EmpiricalLikelihood
from evaluations.core.stats.intervals import (
    IDENTITY_SCALE,
    LOGIT_SCALE,
    ClopperPearson,
    Envelope,
    Interval,
    WaldInterval,
    bisect_condition,
)
from evaluations.core.stats.paired_proportions import Tango
from registry.core.base.array_types import FloatArray
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.plan import Hypothesis

PowerFunction = Callable[[float, float], float]
"""Maps alpha and the sample size, as a multiple of the usable patient count, to power."""

RESAMPLE_COUNT = 400
MAX_Z = 30
"""The maximum z statistic. The normal tail probability underflows shortly beyond this."""
METRICS_WITHOUT_POWER = [
    "hosmer_lemeshow",
    "le_cessie",
    "proportional_hazards",
    "qualitative_interaction",
    "random_signatures",
    "replicate_icc",
    "replicate_agreement",
]
"""Metrics whose distribution a single `assume` value does not determine."""
NONDIRECTIONAL_METRICS = ("subgroup_interaction",)
"""Metrics for which `significant` is tested at alpha / 2."""
METRICS_FIXED_BY_TOTALS = ("oe_ratio", "calibration_intercept")


def build_power_function(hypothesis: Hypothesis, cohort: SyntheticCohort) -> PowerFunction:
    if hypothesis.metric in METRICS_WITHOUT_POWER:
        raise NotEstimableError("Power is not computed for this metric.")
    require_estimable(cohort.target)
    if hypothesis.assume is None:
        raise NotEstimableError("The hypothesis has no assumed true value.")
    result, simulate_smaller_effect = simulate_assumed_result(cohort, hypothesis.assume)
    size_ratio = cohort.patients / SYNTHETIC_PATIENT_COUNT
    if not is_in_claimed_direction(hypothesis, _apply_assumed_value(hypothesis, result)):
        return lambda alpha, size_factor: 0.0
    if hypothesis.significant and "df" in result.details:
        statistic, df = result.details.get("chi2", result.estimate), result.details["df"]
        sides = 2 if hypothesis.metric in NONDIRECTIONAL_METRICS else 1
        return lambda alpha, size_factor: (
            1 - special.chndtr(special.chdtri(df, alpha / sides), df, statistic * size_ratio * size_factor)
        )
    is_probability = get_metric_scale(METRICS[hypothesis.metric]) is LOGIT_SCALE
    is_tuned = isinstance(result.interval, WaldInterval) and not (
        is_probability or hypothesis.metric in METRICS_FIXED_BY_TOTALS
    )
    smaller_effect_result = simulate_smaller_effect() if is_tuned else result
    one_sided_functions = [
        _adjust_for_decision(
            _build_probability_power_function(one_sided, result, size_ratio)
            if is_probability
            else _build_wald_power_function(one_sided, result, smaller_effect_result, size_ratio),
            one_sided,
            result,
            cohort,
        )
        for one_sided in hypothesis.split_by_bound()
    ]
    # An interval that is narrower than the range of `between` cannot fail both bounds, so the failure rates add.
    return lambda alpha, size_factor: max(
        1 - sum(1 - compute_power(alpha, size_factor) for compute_power in one_sided_functions), 0.0
    )


def simulate_assumed_result(
    cohort: SyntheticCohort, assumed_value: float
) -> tuple[EstimateResult, Callable[[], EstimateResult]]:
    """Return the target estimate of `cohort` if its true value is `assumed_value`.

    Also return a function that gives it under a smaller effect, or unchanged if its standard error needs no such check.
    """
    endpoint_type = cohort.target.analysis_set.endpoint.type
    if not endpoint_type.has_events:
        patient_table = endpoint_type.simulation.build_assumed_table(cohort, assumed_value)
        result = _run_target_task(cohort, partial(cohort.declare_tasks, patient_table))
        return result, lambda: result
    direction = _build_effect_direction(cohort)
    is_fixed = cohort.target.key.metric in METRICS_FIXED_BY_TOTALS
    effect_size = 1.0 if is_fixed else _solve_effect_size(cohort, direction, assumed_value)
    result = _compute_synthetic_result(cohort, effect_size * direction)
    return result, lambda: _compute_synthetic_result(cohort, 0.7 * effect_size * direction)


def _adjust_for_decision(
    power_function: PowerFunction, hypothesis: Hypothesis, result: EstimateResult, cohort: SyntheticCohort
) -> PowerFunction:
    """Return `power_function` adjusted for the decision interval of `result`, the estimate of `hypothesis` on `cohort`.

    Alpha is lowered until the normal interval that `power_function` assumes is as wide as the decision interval.
    """
    (normal_approximation, assumed_value, bound), size_ratio = (
        _get_normal_terms(hypothesis, result),
        cohort.patients / SYNTHETIC_PATIENT_COUNT,
    )
    interval = result.decision.build_interval() if result.decision and result.decision.build_interval else None
    interval = interval.intervals[0] if isinstance(interval, Envelope) else interval
    class_size = math.inf if result.class_size is None else min(result.class_size * size_ratio, cohort.events)

    def compute_power(alpha: float, size_factor: float) -> float:
        if round(min(class_size * size_factor, MIN_CLASS_SIZE)) < MIN_CLASS_SIZE:
            return 0.0
        if not isinstance(interval, EmpiricalLikelihood | Tango):
            return power_function(alpha, size_factor)
        limit = interval.scale_sample_size(size_ratio * size_factor).find_limit(
            alpha, 1 if assumed_value < bound else -1
        )
        z_statistic = (
            abs(normal_approximation.scale.forward(limit) - normal_approximation.center)
            * math.sqrt(size_ratio * size_factor)
            / normal_approximation.se
        )
        return power_function(min(alpha, 2 * special.ndtr(-z_statistic)), size_factor) if z_statistic < MAX_Z else 0.0

    return compute_power


def _apply_assumed_value(hypothesis: Hypothesis, result: EstimateResult) -> EstimateResult:
    """Return a copy of `result` whose estimate is `hypothesis.assume`, or 0 if that is not set.

    Return `result` unchanged if `hypothesis` is a significance test and `result.favourable` gives the direction.
    """
    if hypothesis.significant and result.favourable is not None:
        return result
    return replace(result, estimate=hypothesis.assume or 0.0)


def _build_effect_direction(cohort: SyntheticCohort) -> FloatArray:
    """Return the per-patient predictor that the outcome of `cohort` depends on under the alternative hypothesis."""
    patient_table, (metric, _), analysis_set = cohort.patient_table, cohort.target.key, cohort.target.analysis_set
    score, risk = patient_table.signature.score, patient_table.signature.risks.get(analysis_set.horizon)
    by_group = metric.endswith("_ratio") or metric in ("logrank", "gray", "interaction")
    if risk is not None and METRICS[metric].family == "calibration":
        return apply_link(analysis_set, risk)
    if by_group and metric != "likelihood_ratio" and patient_table.signature.group is not None:
        score = patient_table.signature.group.astype(float)
    score = (score - score.mean()) / (score.std() or 1)
    if metric == "subgroup_interaction":
        codes = get_category_codes(patient_table.variables[cohort.target.key.where.subgroup])
        return score * (codes - codes.mean())
    if METRICS[metric].family == "treatment":
        return (patient_table.arm - 0.5) * (score if metric.startswith("interaction") else 1)
    return score


def _get_assumed_estimate_key(cohort: SyntheticCohort) -> EstimateKey:
    """Return the key of the estimate on `cohort` whose value the hypothesis's `assume` specifies."""
    (metric, where), analysis_set = cohort.target.key, cohort.target.analysis_set
    signature = analysis_set.patient_table.inputs.signature
    if metric in ("logrank", "gray"):
        return EstimateKey("hazard_ratio", where.replace_fields(group=signature.group_labels[-1]))
    if metric == "likelihood_ratio" and signature.is_declared:
        return EstimateKey(
            f"adjusted_{analysis_set.endpoint.type.ratio_metric}",
            where.replace_fields(group=signature.group_labels[-1]),
        )
    if metric == "likelihood_ratio":
        return EstimateKey(f"adjusted_{analysis_set.endpoint.type.ratio_metric}_per_sd", where)
    return EstimateKey(metric, where.replace_fields(pooled=None))


def _solve_effect_size(cohort: SyntheticCohort, direction: FloatArray, assumed_value: float) -> float:
    """Return the multiple of the predictor `direction` at which the estimate on `cohort` is closest to `assumed_value`.

    `assumed_value` is the hypothesis's assumed true value. The search uses the secant method.
    """
    key = _get_assumed_estimate_key(cohort)
    scale = get_metric_scale(METRICS[key.metric])

    def compute_error(effect_size: float) -> float:
        [task] = cohort.declare_tasks_under_effect(effect_size * direction, key)
        output = task.compute()
        assert not isinstance(output, DerivedEstimate)
        value = compute_apparent_value(output) if isinstance(output, BootstrapStatistic) else output.estimate
        return float(np.clip(scale.forward(value) - scale.forward(assumed_value), -10, 10))

    iterates = [(effect_size, compute_error(effect_size)) for effect_size in (0.2, 0.8)]
    for _ in range(6):
        (previous_size, previous_error), (last_size, last_error) = iterates[-2:]
        if abs(last_error) < 0.002 * abs(iterates[0][1] - iterates[1][1]) or last_error == previous_error:
            break
        effect_size = float(
            np.clip(
                last_size - np.clip(last_error * (last_size - previous_size) / (last_error - previous_error), -2, 2),
                -6,
                6,
            )
        )
        iterates.append((effect_size, compute_error(effect_size)))
    return min(iterates, key=lambda iterate: abs(iterate[1]))[0]


def _compute_synthetic_result(cohort: SyntheticCohort, effect: FloatArray) -> EstimateResult:
    return _run_target_task(cohort, partial(cohort.declare_tasks_under_effect, effect))


def _run_target_task(cohort: SyntheticCohort, declare_tasks: Callable[..., list[EstimateTask]]) -> EstimateResult:
    """Return the target estimate of `cohort`. `declare_tasks` maps estimate keys to their tasks."""
    key = cohort.target.key
    tasks = declare_tasks(key)
    if isinstance(derived_estimate := tasks[0].compute(), DerivedEstimate):
        tasks = declare_tasks(*derived_estimate.sources, key)
    task_results = run_estimate_tasks(tasks, RESAMPLE_COUNT)
    if key not in task_results.results:
        raise NotEstimableError(f"The metric would not be estimable. {task_results.reasons[key]}")
    return task_results.results[key]


def _get_normal_terms(hypothesis: Hypothesis, result: EstimateResult) -> tuple[WaldInterval, float, float]:
    """Return the normal approximation of `result`, and the assumed value and bound of `hypothesis`."""
    assumed_value, bound = hypothesis.assume, get_bound(hypothesis)
    normal_approximation = (
        result.interval.approximate_normal(result.estimate, get_metric_scale(METRICS[hypothesis.metric]))
        if result.interval
        else None
    )
    if normal_approximation is None or assumed_value is None or bound is None:
        raise NotEstimableError("The estimate would have no confidence interval.")
    return normal_approximation, assumed_value, bound


def _build_wald_power_function(
    hypothesis: Hypothesis, result: EstimateResult, smaller_effect_result: EstimateResult, size_ratio: float
) -> PowerFunction:
    """Return the power function of `hypothesis`, on a coefficient whose standard error grows with its value.

    The growth rate is estimated from `result` and `smaller_effect_result`. `size_ratio` is the study's patient count
    divided by that of the synthetic cohort.
    """
    (normal_approximation, assumed_value, bound), smaller_effect_approximation = (
        _get_normal_terms(hypothesis, result),
        _get_normal_terms(hypothesis, smaller_effect_result)[0],
    )
    distance = normal_approximation.scale.forward(assumed_value) - normal_approximation.scale.forward(bound)
    center_difference = normal_approximation.center - smaller_effect_approximation.center
    rate = (
        math.log(normal_approximation.se / smaller_effect_approximation.se) / center_difference
        if abs(center_difference) > 5 * normal_approximation.se
        else 0.0
    )

    def compute_power(alpha: float, size_factor: float) -> float:
        def compute_se(fraction: float) -> float:
            """Return the standard error of an estimate that is `fraction` of the way from `assumed_value` to
            `bound`.
            """
            return (
                normal_approximation.se
                / math.sqrt(size_ratio * size_factor)
                * math.exp(-rate * distance * max(fraction, -1))
            )

        critical_value = -special.stdtrit(normal_approximation.df, alpha / 2)
        margin = bisect_condition(
            lambda fraction: (1 - fraction) * abs(distance) < critical_value * compute_se(fraction), -1000, 1, steps=30
        )
        return special.ndtr(margin * abs(distance) / compute_se(margin / 2))

    return compute_power


def _build_probability_power_function(
    hypothesis: Hypothesis, result: EstimateResult, size_ratio: float
) -> PowerFunction:
    normal_approximation, assumed_value, bound = _get_normal_terms(hypothesis, result)
    center = LOGIT_SCALE.inverse(normal_approximation.center)

    def compute_power(alpha: float, size_factor: float) -> float:
        """Return the power at `alpha` with `size_factor` times the sample size.

        It solves for the critical value, since a probability's standard error depends on its value.
        """
        trials, side = (
            size_ratio * size_factor / (normal_approximation.se**2 * center * (1 - center)),
            1 if assumed_value > bound else -1,
        )

        def excludes_bound(value: float) -> bool:
            return side * (_build_interval_at(result, value, trials).compute_limits(alpha)[side < 0] - bound) > 0

        critical_value = bisect_condition(excludes_bound, bound, float(side > 0), steps=20)
        return special.ndtr(
            2 * math.sqrt(trials) * side * (math.asin(assumed_value**0.5) - math.asin(critical_value**0.5))
        )

    return compute_power


def _build_interval_at(result: EstimateResult, value: float, trials: float) -> Interval:
    """Return the interval of the same type as that of `result`, for a probability of `value` in `trials`."""
    template = result.interval
    if isinstance(template, ClopperPearson) or (result.decision and result.decision.is_exact):
        return ClopperPearson(value, trials)
    scale, df = (template.scale, template.df) if isinstance(template, WaldInterval) else (IDENTITY_SCALE, math.inf)
    return WaldInterval(
        scale, scale.forward(value), math.sqrt(value * (1 - value) / trials) * scale.derivative(value), df
    )
