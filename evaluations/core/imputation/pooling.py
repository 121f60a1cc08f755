"""Pooling of one estimate over the imputed datasets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from evaluations.core.inference.estimate_tasks import (
    Decision,
    EstimateResult,
    build_decision_interval,
    get_metric_scale,
)
from evaluations.core.metrics import Metric
from evaluations.core.results import DATASET_VALUES_KEY
from evaluations.core.stats.imputation_rules import (
    PooledInterval,
    apply_rubins_rules,
    pool_chi_squared,
    pool_one_sided_p,
)
from evaluations.core.stats.intervals import LOG_SCALE, Scale, WaldInterval

POSITIVE_METRICS = ("ici", "e50", "e90")
"""Absolute errors, which are pooled as logarithms so that their lower limits are not negative."""


def pool_imputed_results(metric: Metric, results: Sequence[EstimateResult]) -> EstimateResult:
    """Return the estimate of `metric` that pools `results`, which has one result for each imputed dataset."""
    # The longest method is that of a dataset which needed a fallback, such as Firth's penalty.
    method = max((result.method for result in results), key=len)
    if len({(result.estimate, result.p) for result in results}) == 1:
        return add_dataset_values(results[0], results)
    mean_result = EstimateResult(
        float(np.mean([result.estimate for result in results])),
        f"{method}; mean over imputations",
        details=_pool_details(results),
        favourable=None if results[0].favourable is None else _is_majority([result.favourable for result in results]),
        reverses_score=_is_majority([result.reverses_score for result in results]),
    )
    pool_result = _pool_test if metric.scale == "test" else _pool_estimate
    return add_dataset_values(pool_result(metric, results, mean_result, method), results)


def add_dataset_values(pooled_result: EstimateResult, results: Sequence[EstimateResult]) -> EstimateResult:
    """Return `pooled_result` with the value of each of `results`, before any correction for optimism, as a detail."""
    dataset_values = [float(result.details.get("apparent", result.estimate)) for result in results]
    return replace(pooled_result, details={**pooled_result.details, DATASET_VALUES_KEY: dataset_values})


def _is_majority(flags: Sequence[bool | None]) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


def _pool_details(results: Sequence[EstimateResult]) -> dict[str, Any]:
    """Return the mean of each number or table that is in the `details` of all `results`."""
    details: dict[str, Any] = {}
    for key, first_value in results[0].details.items():
        if any(key not in result.details for result in results):
            continue
        values = [result.details[key] for result in results]
        if key == "failed_resamples":
            details[key] = sum(values)
        elif key == "table":
            details[key] = {
                name: np.mean([table[name] for table in values], axis=0).round(1).tolist() for name in first_value
            }
        elif isinstance(first_value, int | float):
            details[key] = round(np.mean(values)) if isinstance(first_value, int) else float(np.mean(values))
    if "q" in details:
        heterogeneity_statistics = np.array([result.details["q"] for result in results])
        details["q"], details["p"] = pool_chi_squared(heterogeneity_statistics, details["k"] - 1)
    return details


def _pool_test(
    metric: Metric, results: Sequence[EstimateResult], mean_result: EstimateResult, method: str
) -> EstimateResult:
    """Return `mean_result` with the pooled statistic and p-value of `results`, which are tests by `method`."""
    if df := mean_result.details.get("df"):
        statistic, p_value = pool_chi_squared(np.array([result.estimate for result in results]), df)
        pooled_result = replace(mean_result, estimate=statistic, p=p_value, method=f"{method}; pooled by the D2 rule")
    else:
        p_value = pool_one_sided_p(-special.ndtri([result.p for result in results]))
        pooled_result = replace(mean_result, p=p_value, method=f"{method}; p pooled as a z statistic")
    return replace(pooled_result, decision=_pool_decisions(results, pooled_result))


def _pool_estimate(
    metric: Metric, results: Sequence[EstimateResult], mean_result: EstimateResult, method: str
) -> EstimateResult:
    """Return `mean_result` with Rubin's estimate and interval from `results`, which estimate `metric` by `method`."""
    scale = _choose_scale(metric, results)
    approximations = [
        result.interval.approximate_normal(result.estimate, scale) if result.interval else None for result in results
    ]
    if None in approximations:
        reason = next(filter(None, (result.no_interval_reason for result in results)), None)
        if reason is None and any(result.interval for result in results):
            reason = "No confidence interval: an imputed dataset gives no standard error."
        return replace(mean_result, no_interval_reason=reason)
    interval = apply_rubins_rules(list(filter(None, approximations)))
    estimate, details, p_value = float(scale.inverse(interval.center)), dict(mean_result.details), None
    if "chi2" in details:
        details["chi2"], p_value = pool_chi_squared(
            np.array([result.details["chi2"] for result in results]), details["df"]
        )
    elif all(result.p is not None for result in results):
        p_value = interval.compute_p_value(metric.null or 0)
    favourable = mean_result.favourable
    if len({result.favourable for result in results}) > 1 and metric.null is not None:
        is_higher_favourable = (results[0].estimate > metric.null) == results[0].favourable
        favourable = (estimate > metric.null) == is_higher_favourable
    pooled_result = replace(
        mean_result,
        estimate=estimate,
        method=f"{method}; pooled by Rubin's rules",
        interval=interval,
        p=p_value,
        favourable=favourable,
        details=details,
    )
    return replace(pooled_result, decision=_pool_decisions(results, pooled_result))


def _choose_scale(metric: Metric, results: Sequence[EstimateResult]) -> Scale:
    """Return the scale of the Wald intervals of `results` if they share one, and otherwise that of `metric`."""
    if metric.name in POSITIVE_METRICS:
        return LOG_SCALE
    scales = {result.interval.scale if isinstance(result.interval, WaldInterval) else None for result in results}
    return (len(scales) == 1 and scales.pop()) or get_metric_scale(metric)


def _pool_decisions(results: Sequence[EstimateResult], pooled_result: EstimateResult) -> Decision | None:
    """Return a decision on `pooled_result` that keeps the small-sample corrections of the decisions of `results`."""
    decisions = [result.decision for result in results if result.decision]
    if not decisions:
        return None
    rubin_interval = pooled_result.interval

    def build_interval(normal_interval: WaldInterval) -> PooledInterval:
        return PooledInterval(tuple(filter(None, map(build_decision_interval, results))), normal_interval)

    def compute_z(result: EstimateResult) -> float:
        p_value = result.decision.compute_p() if result.decision and result.decision.compute_p else result.p
        return float(-special.ndtri((1.0 if p_value is None else p_value) / 2)) * (
            -1 if result.favourable is False else 1
        )

    def compute_p() -> float:
        return max(min(2 * pool_one_sided_p(np.array(list(map(compute_z, results)))), 1.0), pooled_result.p or 0.0)

    return Decision(
        f"{decisions[0].method}, pooled over imputations",
        partial(build_interval, rubin_interval) if isinstance(rubin_interval, WaldInterval) else None,
        compute_p if any(decision.compute_p for decision in decisions) else None,
    )
