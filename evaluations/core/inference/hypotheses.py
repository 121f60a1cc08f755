"""Validation of hypotheses before the plan is locked, and their verdicts after unblinding."""

import math
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from evaluations.core.inference.estimate_tasks import EstimateResult, EstimateTask, build_decision_interval
from evaluations.core.metrics import METRICS, Metric
from evaluations.core.results import Verdict
from registry.core.base.errors import InputError, Problem, suggest_closest_match
from registry.core.base.label_normalization import normalize_label
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.plan import PLAN_FILE_NAME, Hypothesis, Plan


def find_hypothesis_tasks(plan: Plan, tasks: Sequence[EstimateTask]) -> dict[str, EstimateTask]:
    """Return the task in `tasks` that each hypothesis of `plan` refers to, by hypothesis id.

    Raise InputError for any hypothesis that cannot be tested.
    """
    metric_names = {hypothesis.metric for hypothesis in plan.hypotheses}
    candidates = [task for task in tasks if task.key.metric in metric_names]
    tasks_by_id, problems = {}, []
    for hypothesis in plan.hypotheses:
        estimate_key, key = plan.build_estimate_key(hypothesis.metric, hypothesis.where), f"hypotheses, {hypothesis.id}"
        exact_matches = [task for task in candidates if task.key == estimate_key]
        if matches := exact_matches or [
            task for task in candidates if _normalize_key(task.key) == _normalize_key(estimate_key)
        ]:
            tasks_by_id[hypothesis.id] = matches[0]
            problems += [
                Problem(*violation, PLAN_FILE_NAME, key=key)
                for violation in _iter_violations(hypothesis, METRICS[hypothesis.metric])
            ]
        else:
            problems.append(_build_missing_estimate_problem(estimate_key, [task.key for task in tasks], key))
    if problems:
        raise InputError(*problems)
    return tasks_by_id


def _normalize_key(estimate_key: EstimateKey) -> tuple[str, dict[str, tuple[str, ...]]]:
    """Return `estimate_key` with the case and spacing of labels normalized, since cohort files may differ in them."""
    return estimate_key.metric, {
        key: tuple(map(normalize_label, str(value).split("=")))
        for key, value in estimate_key.where.get_set_fields().items()
    }


def _build_missing_estimate_problem(
    estimate_key: EstimateKey, available_keys: Sequence[EstimateKey], key: str
) -> Problem:
    if estimate_key.metric not in METRICS:
        hint = (
            suggest_closest_match(estimate_key.metric, {candidate.metric for candidate in available_keys})
            or "Use a name from the metrics reference."
        )
        return Problem("unknown-metric", f"There is no metric '{estimate_key.metric}'.", hint, PLAN_FILE_NAME, key=key)

    def compute_similarity(first_value: object, second_value: object) -> float:
        return SequenceMatcher(None, str(first_value), str(second_value)).ratio()

    related_metric = {
        "survival": "risk",
        "harrell_c": "auc",
        "uno_c": "auc",
        "logrank": "odds_ratio",
        "likelihood_ratio": "f_test",
    }.get(estimate_key.metric)
    metrics = sorted({candidate.metric for candidate in available_keys})
    metric = max(
        metrics,
        key=lambda name: (
            name == estimate_key.metric,
            name == related_metric,
            compute_similarity(name, estimate_key.metric),
        ),
    )
    same_metric = [candidate for candidate in available_keys if candidate.metric == metric]
    closest_key = max(
        same_metric,
        key=lambda candidate: (
            compute_similarity(candidate.where, estimate_key.where),
            -len(candidate.where.get_set_fields()),
        ),
    )
    suggestion = f"The closest estimate that it produces is {_format_estimate_key(closest_key)}."
    # A site's or a subgroup's label is one of the cohort's cells.
    is_private = closest_key.where.site is not None or closest_key.where.subgroup is not None
    return Problem(
        "estimate-not-produced",
        f"The plan does not produce {_format_estimate_key(estimate_key)}.",
        "Choose an estimate that it produces, or add what this one requires." if is_private else suggestion,
        PLAN_FILE_NAME,
        key=key,
        detail=suggestion if is_private else "",
    )


def _format_estimate_key(estimate_key: EstimateKey) -> str:
    metric, where = estimate_key
    return f"`{metric}` ({where})" if where.get_set_fields() else f"`{metric}`"


def _iter_violations(hypothesis: Hypothesis, metric: Metric) -> Iterator[tuple[str, str, str]]:
    name, bounds = f"`{metric.name}`", hypothesis.between or (get_bound(hypothesis),)
    if metric.claim == "none":
        yield "not-a-hypothesis", f"{name} has no interval that could decide a verdict.", "Choose another metric."
    elif metric.claim == "secondary" and hypothesis.role == "primary":
        yield "not-primary", f"{name} cannot be a primary hypothesis.", "Make it secondary."
    elif hypothesis.where.model == "recalibrated" and hypothesis.role == "primary":
        yield (
            "not-primary",
            "A model that is recalibrated on these patients cannot be validated on them.",
            "Make it secondary.",
        )
    elif metric.scale == "test" and not hypothesis.significant:
        yield "wrong-criterion", f"{name} is a test, and has no interval.", "Set its criterion to significant."
    elif metric.scale != "test" and None in bounds:
        yield "wrong-criterion", f"{name} has no null value to test against.", "Specify a bound, above or below."
    for value in (*bounds, hypothesis.assume):
        if value is not None and metric.scale == "probability" and not 0 < value < 1:
            yield "out-of-range", f"{name} lies between 0 and 1, and {value:g} does not.", "Write 85% as 0.85."
        elif value is not None and metric.scale == "correlation" and not -1 < value < 1:
            yield "out-of-range", f"{name} lies between -1 and 1, and {value:g} does not.", "Write 85% as 0.85."
        elif value is not None and metric.scale in ("ratio", "test") and value <= 0:
            yield "out-of-range", f"A ratio cannot be {value:g}.", "Give the ratio itself, not its logarithm."


def get_bound(hypothesis: Hypothesis) -> float | None:
    """Return the value that the interval of `hypothesis` must exclude.

    Return None for a test statistic, and for `between`, whose bounds are those of `hypothesis.split_by_bound()`.
    """
    if hypothesis.significant:
        return METRICS[hypothesis.metric].null
    return hypothesis.below if hypothesis.above is None else hypothesis.above


def _get_claimed_side(hypothesis: Hypothesis, result: EstimateResult | None) -> str | None:
    bound = get_bound(hypothesis)
    if bound is None:
        return None
    if not hypothesis.significant:
        return "above" if hypothesis.below is None else "below"
    if result and result.favourable is not None:
        return "above" if (result.estimate > bound) == result.favourable else "below"
    return "below" if METRICS[hypothesis.metric].lower_is_better else "above"


def _claims_gain_from_reversed_score(hypothesis: Hypothesis, result: EstimateResult) -> bool:
    """Return whether `hypothesis` claims a gain that the model in `result` gets from a negative score coefficient."""
    if hypothesis.between:
        return any(_claims_gain_from_reversed_score(one_sided, result) for one_sided in hypothesis.split_by_bound())
    bound = get_bound(hypothesis)
    if not result.reverses_score or bound is None:
        return False
    side = _get_claimed_side(hypothesis, result)
    if METRICS[hypothesis.metric].lower_is_better:
        # Every finite test trade-off, which is the only such ratio, is a gain.
        return side == "below" and (bound <= 0 or METRICS[hypothesis.metric].scale == "ratio")
    return side == "above" and bound >= 0


def is_in_claimed_direction(hypothesis: Hypothesis, result: EstimateResult) -> bool:
    """Return whether the point estimate of `result` is in the direction that `hypothesis` claims."""
    if hypothesis.between:
        return hypothesis.between[0] < result.estimate < hypothesis.between[1]
    bound = get_bound(hypothesis)
    if bound is None:
        return result.favourable is not False
    return result.estimate > bound if _get_claimed_side(hypothesis, result) == "above" else result.estimate < bound


def compute_p(hypothesis: Hypothesis, result: EstimateResult | None) -> float | None:
    """Return the unadjusted two-sided p-value of `hypothesis`, or None if `result` has no interval or test."""
    if result is None:
        return None
    if not is_in_claimed_direction(hypothesis, result) or _claims_gain_from_reversed_score(hypothesis, result):
        return 1.0
    if hypothesis.between:
        p_values = [compute_p(one_sided, result) for one_sided in hypothesis.split_by_bound()]
        return None if None in p_values else max(p_value or 0.0 for p_value in p_values)
    if hypothesis.significant and result.decision and result.decision.compute_p:
        return result.decision.compute_p()
    bound, interval = get_bound(hypothesis), build_decision_interval(result)
    test_p = result.p if hypothesis.significant else None
    if interval is None or bound is None:
        return test_p
    # An interval that is corrected for an empty cell, or resampled, can be centred on the other side of the bound.
    if (interval.get_center() > bound) != (result.estimate > bound):
        return 1.0
    return max(interval.compute_p_value(bound), test_p or 0.0)


def adjust_p_values(p_values: Sequence[float], procedure: str) -> list[float]:
    """Return the adjusted `p_values` of one role's hypotheses, in plan order: the smallest alpha at which `procedure`
    rejects each.
    """
    if procedure == "co-primary":
        return list(p_values)
    if procedure == "bonferroni":
        return [min(len(p_values) * p_value, 1.0) for p_value in p_values]
    order = (
        range(len(p_values))
        if procedure == "fixed-sequence"
        else sorted(range(len(p_values)), key=p_values.__getitem__)
    )
    adjusted_p_values, running_max = [1.0] * len(p_values), 0.0
    for step, index in enumerate(order):
        running_max = max(running_max, p_values[index] * (len(p_values) - step if procedure == "holm" else 1))
        adjusted_p_values[index] = min(running_max, 1.0)
    return adjusted_p_values


def decide_verdicts(
    plan: Plan, estimate_keys: Mapping[str, EstimateKey], results: Mapping[EstimateKey, EstimateResult]
) -> list[Verdict]:
    """Return a verdict on each hypothesis of `plan`.

    `estimate_keys` maps each hypothesis id to its key in `results`, which contains only the estimates that could be
    computed.
    """
    results_by_id = {hypothesis.id: results.get(estimate_keys[hypothesis.id]) for hypothesis in plan.hypotheses}
    p_by_hypothesis: dict[str, float | None] = {}
    adjusted_p_values: dict[str, float] = {}
    for role in ("primary", "secondary"):
        family = {
            hypothesis.id: compute_p(hypothesis, results_by_id[hypothesis.id])
            for hypothesis in plan.hypotheses
            if hypothesis.role == role
        }
        p_values = [1.0 if value is None else value for value in family.values()]
        p_by_hypothesis |= family
        adjusted_p_values |= zip(family, adjust_p_values(p_values, plan.multiplicity), strict=True)
    return [
        _build_verdict(
            plan,
            hypothesis,
            estimate_keys[hypothesis.id],
            results_by_id[hypothesis.id],
            p_by_hypothesis[hypothesis.id],
            adjusted_p_values[hypothesis.id],
        )
        for hypothesis in plan.hypotheses
    ]


def _build_verdict(
    plan: Plan,
    hypothesis: Hypothesis,
    estimate_key: EstimateKey,
    result: EstimateResult | None,
    p_value: float | None,
    adjusted_p: float,
) -> Verdict:
    bound = get_bound(hypothesis)
    hypothesis_fields: dict[str, Any] = dict(hypothesis) | {
        "where": estimate_key.where,
        "bound": bound,
        "side": _get_claimed_side(hypothesis, result),
    }
    if p_value is None or result is None:
        explanation = "The estimate has no interval." if result else "The estimate could not be computed."
        return Verdict.model_construct(**hypothesis_fields, verdict="not-estimable", explanation=explanation)
    side = f"{hypothesis_fields['side']} {bound or 0:g}"
    if hypothesis.between:
        side = "between {:g} and {:g}".format(*hypothesis.between)
    if adjusted_p < plan.alpha:
        explanation = "It is significant." if hypothesis.significant else f"The whole interval is {side}."
    elif p_value < plan.alpha:
        explanation = describe_multiplicity_failure(plan)
    elif _claims_gain_from_reversed_score(hypothesis, result):
        explanation = "Beside the covariates the score runs backwards, so no gain from it counts."
    elif not is_in_claimed_direction(hypothesis, result):
        explanation = "It does not run in the declared direction." if hypothesis.significant else f"It is not {side}."
    else:
        explanation = "It is not significant." if hypothesis.significant else f"The interval is not wholly {side}."
    decision = _describe_decision(hypothesis, result, plan.alpha)
    return Verdict.model_construct(
        **hypothesis_fields,
        **decision,
        verdict="met" if adjusted_p < plan.alpha else "not-met",
        p=float(p_value),
        adjusted_p=float(adjusted_p),
        explanation=explanation,
    )


def describe_multiplicity_failure(plan: Plan) -> str:
    if plan.multiplicity == "fixed-sequence":
        return "It would be met on its own, but an earlier hypothesis in the sequence was not."
    return "It would be met on its own, but not after allowing for the other hypotheses."


def _describe_decision(hypothesis: Hypothesis, result: EstimateResult, alpha: float) -> dict[str, Any]:
    """Return the `decision_*` fields of the verdict on `hypothesis`, with the 1 − `alpha` limits from `result`.

    Return an empty dict if the verdict is decided by the reported interval or p-value.
    """
    decision = result.decision
    if decision is None or not (hypothesis.significant or decision.build_interval):
        return {}
    fields: dict[str, Any] = {"decision_method": decision.method}
    if decision.build_interval and (interval := build_decision_interval(result)):
        minimum, maximum = result.value_range or METRICS[hypothesis.metric].range
        lower_limit, upper_limit = interval.compute_limits(alpha)
        lower_limit, upper_limit = (
            max(min(lower_limit, result.estimate), minimum),
            min(max(upper_limit, result.estimate), maximum),
        )
        is_zero_ratio = METRICS[hypothesis.metric].scale == "ratio" and lower_limit == 0
        fields["decision_lower"] = float(lower_limit) if math.isfinite(lower_limit) and not is_zero_ratio else None
        fields["decision_upper"] = float(upper_limit) if math.isfinite(upper_limit) else None
    return fields


def is_study_successful(plan: Plan, verdicts: Sequence[Verdict]) -> bool:
    is_primary_met = [verdict.verdict == "met" for verdict in verdicts if verdict.role == "primary"]
    return all(is_primary_met) if plan.multiplicity == "co-primary" else any(is_primary_met)
