"""Pooling of an estimate over sites or cohorts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.estimate_tasks import Decision, EstimateResult, get_metric_scale
from evaluations.core.metrics import Metric
from evaluations.core.results import INVERSE_VARIANCE_KEY, QUASI_BINOMIAL_METHOD
from evaluations.core.stats.intervals import (
    LOGIT_SCALE,
    ClopperPearson,
    Envelope,
    Interval,
    WaldInterval,
    compute_chi_squared_p,
)
from evaluations.core.stats.meta_analysis import Counts, Linearization, fit_random_effects, pool_linearized

MIN_COUNT_FOR_NORMAL_POOLING = 5
"""With fewer events or non-events at a site, inverse-variance weights bias a pooled proportion."""
BINOMIAL_METHOD = f"{QUASI_BINOMIAL_METHOD} random effects, Clopper-Pearson and Hartung-Knapp"


def pool_results(metric: Metric, results: Sequence[EstimateResult], alpha: float) -> EstimateResult:
    """Return the random-effects mean of `results`, the estimates of `metric` in each site or cohort.

    Its prediction limits, and the confidence limits in `details`, have level 1 − `alpha`. Raise NotEstimableError if
    fewer than two results have a standard error.
    """
    scale = get_metric_scale(metric)
    approximations = [
        normal_approximation
        for site in results
        if site.interval and (normal_approximation := site.interval.approximate_normal(site.estimate, scale))
    ]
    if (site_count := len(approximations)) < 2:
        raise NotEstimableError("The metric is estimable in fewer than two sites or cohorts.")
    pooled_fit = fit_random_effects(
        np.array([approximation.center for approximation in approximations]),
        np.array([approximation.se**2 for approximation in approximations]),
    )
    heterogeneity_p = compute_chi_squared_p(pooled_fit.q, site_count - 1)
    details: dict[str, Any] = {
        "k": site_count,
        "tau2": pooled_fit.tau2,
        "i2": pooled_fit.i2,
        "q": pooled_fit.q,
        "p": heterogeneity_p,
    }
    interval = WaldInterval(scale, pooled_fit.mean, pooled_fit.se, site_count - 1)
    p_value = None if metric.null is None else interval.compute_p_value(metric.null)
    result = EstimateResult(
        scale.inverse(pooled_fit.mean), "REML random effects, Hartung-Knapp", interval, p_value, details=details
    )
    result = _add_decision(metric, result, [site.linearization for site in results if site.linearization])
    assert result.interval is not None
    details |= _predict_new_site(
        result.interval.approximate_normal(result.estimate, scale), pooled_fit.tau2, site_count, alpha
    )
    if result.interval is not interval:
        lower_limit, upper_limit = interval.compute_limits(alpha)
        pooled_details = {
            "estimate": float(scale.inverse(pooled_fit.mean)),
            "lower": lower_limit,
            "upper": upper_limit,
            "se": pooled_fit.se,
        }
        details[INVERSE_VARIANCE_KEY] = pooled_details | _predict_new_site(interval, pooled_fit.tau2, site_count, alpha)
    return result


def _predict_new_site(mean: WaldInterval | None, tau2: float, site_count: int, alpha: float) -> dict[str, float]:
    """Return the 1 − `alpha` prediction limits for a new site around the pooled `mean`.

    `tau2` is the between-site variance. Return an empty dict if `mean` is None or `site_count` is below 3.
    """
    if mean is None or site_count < 3:
        return {}
    lower_limit, upper_limit = WaldInterval(
        mean.scale, mean.center, math.sqrt(tau2 + mean.se**2), site_count - 2
    ).compute_limits(alpha)
    return {"prediction_lower": lower_limit, "prediction_upper": upper_limit}


def _add_decision(metric: Metric, result: EstimateResult, sites: list[Linearization]) -> EstimateResult:
    """Return `result` with a `Decision` whose interval pools `sites` on the scale of `metric`.

    `sites` holds each site's linearized estimate. Each site's weight is independent of its own estimate.
    """
    if len(sites) < 2:
        return result
    counts = [site for site in sites if isinstance(site, Counts)]
    if not counts:
        build_interval = partial(_build_linearized_interval, metric, sites, result.estimate)
        return replace(result, decision=Decision("Random effects on the sites' scores, Hartung-Knapp", build_interval))
    if min(site.get_smaller_count() for site in counts) >= MIN_COUNT_FOR_NORMAL_POOLING:
        return replace(result, decision=Decision(BINOMIAL_METHOD, lambda: _pool_counts(metric, counts)[1]))
    estimate, interval = _pool_counts(metric, counts)
    return replace(result, estimate=estimate, method=BINOMIAL_METHOD, interval=interval)


def _pool_counts(metric: Metric, sites: Sequence[Counts]) -> tuple[float, Interval]:
    """Return the mean of `metric` over `sites`, and its interval.

    The interval is exact on the effective sample size, and at least as wide as Student's.
    """
    trials = np.array([site.trials for site in sites])
    divisor = float(np.average([site.divisor for site in sites], weights=trials))
    mean, se = pool_linearized(sites, float(np.average([site.proportion for site in sites], weights=trials)) / divisor)
    proportion = float(np.clip(np.round(mean * divisor, 14), 0, 1))
    exact_interval = ClopperPearson(proportion, Counts.compute_unit_variance(proportion) / (se * divisor) ** 2, divisor)
    if proportion in (0, 1) or not (
        normal_approximation := WaldInterval.from_estimate(mean, se, get_metric_scale(metric))
    ):
        return proportion / divisor, exact_interval
    return mean, Envelope((replace(normal_approximation, df=len(sites) - 1), exact_interval))


def _build_linearized_interval(metric: Metric, sites: Sequence[Linearization], start: float) -> Interval:
    """Return the pooled interval of `sites`: as a probability for a concordance, and linear for a coefficient.

    `metric` determines which, and `start` is the initial value of the iteration.
    """
    scale = get_metric_scale(metric)
    if scale is not LOGIT_SCALE:
        return WaldInterval(scale, *pool_linearized(sites, scale.forward(start)), len(sites) - 1)
    mean, se = pool_linearized(sites, start)
    normal_approximation = WaldInterval.from_estimate(mean, se, scale)
    return (
        replace(normal_approximation, df=len(sites) - 1)
        if normal_approximation
        else ClopperPearson(round(mean, 14), len(sites))
    )
