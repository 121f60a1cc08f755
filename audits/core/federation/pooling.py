"""The second stage: pooled estimates and verdicts, computed only from what each cohort released."""

import math
from collections.abc import Mapping, Sequence

from audits.core.federation.local_plans import (
    CONCORDANCE_METRICS,
    COUNT_METRICS,
    applies_to_cohort,
    is_poolable,
    remove_cohort_fields,
)
from audits.core.results import Results
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.subsets import SubsetKey
from evaluations.core.endpoints import get_endpoint_type
from evaluations.core.evaluate import build_result_fields
from evaluations.core.inference.estimate_tasks import EstimateResult, get_metric_scale
from evaluations.core.inference.hypotheses import adjust_p_values, decide_verdicts, describe_multiplicity_failure
from evaluations.core.inference.pooled_estimates import pool_results
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate, Verdict
from evaluations.core.stats.intervals import WaldInterval
from evaluations.core.stats.meta_analysis import Counts, Linearization, linearize_concordance
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.plan import Hypothesis, Plan

INCOMPLETE_REASON = (
    "A cohort released no value for this estimate. That can depend on its outcomes, so the others are not pooled."
)


def pool_releases(releases: Sequence[Results], key: EstimateKey, alpha: float) -> EstimateResult:
    """Return the random-effects mean of the estimate `key` in `releases`, or raise NotEstimableError."""
    return pool_results(METRICS[key.metric], [_rebuild_result(release, key) for release in releases], alpha)


def _rebuild_result(release: Results, key: EstimateKey) -> EstimateResult:
    """Return the normal approximation and the linearization of an estimate, from its released value and SE."""
    estimate, scale = release.find_estimate(*key), get_metric_scale(METRICS[key.metric])
    if estimate is None or estimate.estimate is None or not estimate.se or estimate.se < 0:
        raise NotEstimableError(INCOMPLETE_REASON)
    corrected_value = estimate.details.get("continuity_corrected")
    center = corrected_value if isinstance(corrected_value, float) else estimate.estimate
    if not math.isfinite(scale.forward(center)):
        raise NotEstimableError(INCOMPLETE_REASON)
    interval = WaldInterval(scale, scale.forward(center), estimate.se)
    linearization = _build_linearization(release, estimate, center)
    return EstimateResult(estimate.estimate, estimate.method, interval, linearization=linearization)


def _build_linearization(release: Results, estimate: Estimate, center: float) -> Linearization:
    """Return the linearization of `estimate`, one of `release`, with a weight independent of the point estimate.

    `center` is the point estimate after any continuity correction.
    """
    assert estimate.estimate is not None
    assert estimate.se is not None
    scale = get_metric_scale(METRICS[estimate.metric])
    linear_se = estimate.se / scale.derivative(center)
    if estimate.metric in COUNT_METRICS:
        divisor = _compute_expected_risk(release, estimate) if estimate.metric == "oe_ratio" else 1.0
        trials = Counts.compute_unit_variance(center * divisor) / (linear_se * divisor) ** 2
        return Counts(estimate.estimate * divisor, trials, divisor)
    endpoint = release.cohorts[0].spec.endpoints[estimate.where.endpoint or release.plan.endpoints[0]]
    if not estimate.n or (endpoint.has_events and not estimate.events):
        raise NotEstimableError(INCOMPLETE_REASON)
    information = get_endpoint_type(endpoint).compute_information(estimate.n, estimate.events or 0)
    if estimate.metric in CONCORDANCE_METRICS:
        return linearize_concordance(estimate.estimate, linear_se, information)
    # These weights leave a coefficient's bias away from 0, and inverse variances reverse it. A verdict needs both.
    return linearize_concordance(scale.forward(center), estimate.se, information)


def _compute_expected_risk(release: Results, oe_ratio: Estimate) -> float:
    risk = release.find_estimate("risk", oe_ratio.where)
    if not (risk and risk.estimate and oe_ratio.estimate):
        raise NotEstimableError(INCOMPLETE_REASON)
    return risk.estimate / oe_ratio.estimate


def build_pooled_estimates(
    plan: Plan, releases: Sequence[Results]
) -> tuple[list[Estimate], dict[EstimateKey, EstimateResult]]:
    """Return the pooled estimates of `releases`, and the results of those that could be computed, by key."""
    estimates, results = [], {}
    local_keys = dict.fromkeys(estimate.key for release in releases for estimate in release.estimates)
    for key in (key for key in local_keys if is_poolable(*key)):
        pooled_key = EstimateKey(key.metric, key.where.replace_fields(pooled="cohort"))
        try:
            results[pooled_key] = pool_releases(releases, key, plan.alpha)
            fields = build_result_fields(key.metric, results[pooled_key], plan.alpha)
        except NotEstimableError as error:
            fields = {"estimate": None, "reason": str(error)}
        sources = [release.find_estimate(*key) for release in releases]
        estimates.append(
            Estimate(
                metric=key.metric,
                where=pooled_key.where,
                n=sum_counts([source.n if source else None for source in sources]),
                events=sum_counts([source.events if source else None for source in sources]),
                subset=SubsetKey(group=key.where.group),
                **fields,
            )
        )
    return estimates, results


def sum_counts(counts: Sequence[int | None]) -> int | None:
    """Return the sum of `counts`, or None if any is withheld."""
    return None if None in counts else sum(count or 0 for count in counts)


def decide_federated_verdicts(
    plan: Plan, releases: Mapping[str, Results], pooled_results: Mapping[EstimateKey, EstimateResult]
) -> list[Verdict]:
    """Return a verdict on each hypothesis of `plan`. `releases` has the results of the cohorts that answered, by name.

    A hypothesis on one cohort was tested there, on exact values. This applies the multiplicity procedure to all.
    """
    verdicts = {
        hypothesis.id: _decide_unadjusted(plan, hypothesis, releases, pooled_results) for hypothesis in plan.hypotheses
    }
    for role in ("primary", "secondary"):
        family = [verdict for verdict in verdicts.values() if verdict.role == role]
        p_values = adjust_p_values([_bound_p_value(verdict, plan.alpha) for verdict in family], plan.multiplicity)
        is_withheld = any(verdict.p is None and verdict.verdict != "not-estimable" for verdict in family)
        for verdict, adjusted_p in zip(family, p_values, strict=True):
            if verdict.verdict == "not-estimable" or len(family) == 1:
                continue
            update: dict[str, object] = {"adjusted_p": None if is_withheld else adjusted_p}
            if verdict.verdict == "met" and adjusted_p >= plan.alpha:
                update |= {"verdict": "not-met", "explanation": describe_multiplicity_failure(plan)}
            verdicts[verdict.id] = verdict.model_copy(update=update)
    return list(verdicts.values())


def _decide_unadjusted(
    plan: Plan,
    hypothesis: Hypothesis,
    releases: Mapping[str, Results],
    pooled_results: Mapping[EstimateKey, EstimateResult],
) -> Verdict:
    names = [name for name in releases if applies_to_cohort(hypothesis, name)]
    local_verdicts = [verdict for name in names for verdict in releases[name].hypotheses if verdict.id == hypothesis.id]
    if hypothesis.where.cohort and local_verdicts:
        where = local_verdicts[0].where.replace_fields(cohort=names[0])
        return local_verdicts[0].model_copy(update={"where": where})
    key = plan.build_estimate_key(hypothesis.metric, hypothesis.where)
    if local_verdicts:  # The site has matched the spelling of the labels.
        key = EstimateKey(key.metric, remove_cohort_fields(local_verdicts[0].where).replace_fields(pooled="cohort"))
    [verdict] = decide_verdicts(
        plan.model_copy(update={"hypotheses": (hypothesis,)}), {hypothesis.id: key}, pooled_results
    )
    return verdict if names else verdict.model_copy(update={"explanation": "The cohort's site did not answer."})


def _bound_p_value(verdict: Verdict, alpha: float) -> float:
    """Return the largest exact p-value that is consistent with the released `verdict`, tested alone at `alpha`."""
    limit = alpha / (verdict.max_multiplier or 1) * (1 - 1e-12) if verdict.verdict == "met" else 1.0
    if verdict.p is None:
        return limit
    return min(verdict.p + (0.5 * 10.0 ** -verdict.decimals["p"] if "p" in verdict.decimals else 0), limit)
