"""The number of patients that meets each precision target, and that gives each hypothesis its target power."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints import get_endpoint_type
from evaluations.core.metrics import METRICS
from evaluations.core.sample_size.approximations import Approximation
from evaluations.core.sample_size.assumptions import Assumptions
from evaluations.core.sample_size.multiplicity import PowerFunction, compute_adjusted_power
from evaluations.core.sample_size.schemas import Criterion, SampleSize
from evaluations.core.stats.intervals import bisect_condition
from registry.core.base.errors import suggest_closest_match
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey, split_subgroup
from registry.core.specs.plan import Hypothesis
from registry.core.specs.planned import MAX_PLANNED_PATIENTS, PrecisionTarget

MIN_PATIENT_COUNT = 10
CURVE_POINT_COUNT = 20
_SUPPORTED_FILTERS = {"group", "arm", "subgroup", "threshold", "endpoint", "horizon", "class"}


@dataclass
class _Requirement:
    """A criterion, with the function that gives its interval width or power for a number of usable patients."""

    fields: dict[str, Any]
    compute_value: Callable[[float], float] | None = field(default=None)
    event_proportion: float | None = None


@np.errstate(all="ignore")
def compute_sample_size(assumptions: Assumptions) -> SampleSize:
    """Return a criterion for each precision target of the plan in `assumptions`, and each hypothesis with `assume`.

    A criterion that the assumptions do not determine has a `reason` in place of its number of patients.
    """
    plan, planned = assumptions.plan, assumptions.planned
    power_functions: dict[str, PowerFunction] = {}
    requirements = [
        *(_prepare_precision_target(assumptions, target) for target in plan.precision),
        *(
            _prepare_hypothesis(assumptions, hypothesis, power_functions)
            for hypothesis in plan.hypotheses
            if hypothesis.assume is not None
        ),
    ]
    for requirement in requirements:
        _solve_patient_count(requirement, planned.usable)
    patients = max((requirement.fields.get("patients", 0) for requirement in requirements), default=0)
    curve_limit = 1.5 * max(patients, planned.patients or 0)
    curve_patients = [math.ceil(curve_limit * (index + 1) / CURVE_POINT_COUNT) for index in range(CURVE_POINT_COUNT)]
    curve_patients = sorted(set(curve_patients)) if patients else []
    return SampleSize(
        patients=patients or None,
        criteria=[_build_criterion(requirement, assumptions, curve_patients) for requirement in requirements],
        usable=planned.usable,
        planned_patients=planned.patients,
        curve_patients=curve_patients,
        assumptions=list(assumptions.statements),
    )


def _build_criterion(requirement: _Requirement, assumptions: Assumptions, curve_patients: list[int]) -> Criterion:
    compute_value, planned = requirement.compute_value, assumptions.planned
    if compute_value is None or "patients" not in requirement.fields:
        return Criterion(**requirement.fields)
    achieved, *curve = (
        float(f"{min(compute_value(patient_count * planned.usable), 1e12):.4g}")
        for patient_count in (planned.patients or 1, *curve_patients)
    )
    return Criterion(**requirement.fields, achieved=achieved if planned.patients else None, curve=curve)


def _solve_patient_count(requirement: _Requirement, usable_proportion: float) -> None:
    """Add to the fields of `requirement` the fewest patients that meet its target, or the reason that none do."""
    compute_value, fields = requirement.compute_value, requirement.fields
    if compute_value is None:
        return

    def meets_target(log_count: float) -> bool:
        value = compute_value(math.exp(log_count))
        return value >= fields["target"] if fields["kind"] == "power" else value <= fields["target"]

    max_log_count = math.log(MAX_PLANNED_PATIENTS)
    if not meets_target(max_log_count):
        fields["reason"] = f"The target is not met by {MAX_PLANNED_PATIENTS:,} patients."
        return
    usable_count = math.ceil(math.exp(bisect_condition(meets_target, math.log(MIN_PATIENT_COUNT), max_log_count, 22)))
    fields["patients"] = math.ceil(round(usable_count / usable_proportion, 6))
    if requirement.event_proportion is not None:
        fields["events"] = math.ceil(round(usable_count * requirement.event_proportion, 3))


def _prepare_precision_target(assumptions: Assumptions, target: PrecisionTarget) -> _Requirement:
    fields = {"metric": target.metric, "where": target.where, "kind": "precision", "target": target.width}
    try:
        if target.metric in METRICS and METRICS[target.metric].scale == "test":
            raise NotEstimableError(f"`{target.metric}` is a test, and has no interval.")
        approximation, share = _approximate_estimate(assumptions, target.metric, target.where, target.assume)
    except NotEstimableError as error:
        return _Requirement(fields | {"assume": target.assume, "reason": str(error)})
    return _Requirement(
        fields | {"assume": float(f"{approximation.value:.4g}") if target.assume is None else target.assume},
        lambda patient_count: approximation.compute_width(assumptions.plan.alpha, share * patient_count),
        approximation.event_proportion,
    )


def _prepare_hypothesis(
    assumptions: Assumptions, hypothesis: Hypothesis, power_functions: dict[str, PowerFunction]
) -> _Requirement:
    """Return the requirement of `hypothesis`, and add its unadjusted power function to `power_functions`."""
    fields = {"metric": hypothesis.metric, "where": hypothesis.where, "kind": "power", "hypothesis": hypothesis.id}
    fields |= {"target": assumptions.planned.power, "assume": hypothesis.assume}
    try:
        if hypothesis.metric == "rmse":  # In simulation, its approximation overstates the power by 10 points.
            raise NotEstimableError("There is no accurate power method for `rmse`. Use `mae`, or a precision target.")
        approximation, share = _approximate_estimate(
            assumptions, hypothesis.metric, hypothesis.where, hypothesis.assume
        )
        claims = [_get_claim(assumptions, one_sided) for one_sided in hypothesis.split_by_bound()]
        if any(side * (approximation.value - bound) <= 0 for bound, side in claims):
            raise NotEstimableError(f"The assumed value, {approximation.value:g}, does not satisfy the hypothesis.")
    except NotEstimableError as error:
        return _Requirement(fields | {"reason": str(error)})

    @cache
    def compute_power(alpha: float, patient_count: float) -> float:
        powers = (approximation.compute_power(bound, side, alpha, share * patient_count) for bound, side in claims)
        return max(1 - sum(1 - power for power in powers), 0.0)

    power_functions[hypothesis.id] = compute_power
    return _Requirement(
        fields,
        lambda patient_count: compute_adjusted_power(assumptions.plan, hypothesis, power_functions, patient_count),
        approximation.event_proportion,
    )


def _get_claim(assumptions: Assumptions, hypothesis: Hypothesis) -> tuple[float, int]:
    """Return the bound of the one-sided `hypothesis`, and 1 if it claims a value above it or −1 if below."""
    metric = METRICS[hypothesis.metric]
    if hypothesis.above is not None:
        return hypothesis.above, 1
    if hypothesis.below is not None:
        return hypothesis.below, -1
    endpoint = assumptions.cohort.endpoints[hypothesis.where.endpoint or assumptions.plan.endpoints[0]]
    # The `assume` of a test is a ratio, or a correlation if the endpoint has no events.
    bound = float(endpoint.has_events) if metric.scale == "test" else metric.null
    if bound is None:
        raise NotEstimableError(f"`{metric.name}` has no null value to test against.")
    if metric.family != "treatment":
        return bound, -1 if metric.lower_is_better else 1
    is_reversed = metric.name.startswith("interaction") and assumptions.signature.benefit == "low"
    return bound, 1 if endpoint.desirable != is_reversed else -1


def _approximate_estimate(
    assumptions: Assumptions, metric: str, where: EstimateFilter, assumed_value: float | None
) -> tuple[Approximation, float]:
    """Return the approximation of `metric` at `where`, and the proportion of usable patients in its subset."""
    plan = assumptions.plan
    if metric not in METRICS:
        raise NotEstimableError(f"There is no metric '{metric}'. {suggest_closest_match(metric, METRICS)}".strip())
    low, high = (0, math.inf) if METRICS[metric].scale == "test" else METRICS[metric].range
    if assumed_value is not None and not low < assumed_value < high:
        raise NotEstimableError(f"`assume` must be between {low:g} and {high:g}, got {assumed_value:g}.")
    key = plan.build_estimate_key(metric, where)
    if unsupported_keys := key.where.get_set_fields().keys() - _SUPPORTED_FILTERS:
        raise NotEstimableError(f"There is no sample size method for an estimate with `{min(unsupported_keys)}`.")
    endpoint_name = key.where.endpoint or plan.endpoints[0]
    if endpoint_name not in assumptions.cohort.endpoints:
        raise NotEstimableError(f"The cohort has no endpoint '{endpoint_name}'.")
    endpoint_type = get_endpoint_type(assumptions.cohort.endpoints[endpoint_name])
    try:
        approximation = endpoint_type.approximate_estimate(assumptions, key, assumed_value)
    except (np.linalg.LinAlgError, ArithmeticError, ValueError) as error:
        raise NotEstimableError("The calculation is numerically unstable under these assumptions.") from error
    if not 0 < approximation.compute_width(plan.alpha, MAX_PLANNED_PATIENTS) < math.inf:
        raise NotEstimableError("The calculation is numerically unstable under these assumptions.")
    return approximation, _get_subset_share(assumptions, key)


def _get_subset_share(assumptions: Assumptions, key: EstimateKey) -> float:
    share, treated = 1.0, assumptions.planned.treated
    if key.where.arm:
        share *= treated if key.where.arm == "treated" else 1 - treated
    if key.where.subgroup:
        covariate, label = split_subgroup(key.where.subgroup, assumptions.plan.subgroups)
        share *= assumptions.get_proportion(covariate, label or "")
    if share < 1:
        assumptions.record_statement("An arm or a subgroup has the same event rate and scores as the whole cohort.")
    return share
