"""Comparisons of estimates with a reference value or with each other, using only their confidence intervals."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from scipy.special import ndtr, ndtri

from audits.core.rules.context import RuleContext
from evaluations.core.results import Estimate

MIN_PATIENTS = 10
"""The minimum subset size. The confidence interval of a smaller subset gives an unreliable variance."""

Transform = Callable[[float], float]


def transform_arcsine(probability: float) -> float:
    """Return the variance-stabilising arcsine transform of `probability`, which is finite at 0 and 1."""
    return math.asin(math.sqrt(probability))


def get_estimate_value(estimate: Estimate) -> float:
    assert estimate.estimate is not None
    return estimate.estimate


def convert_to_concordance(context: RuleContext, estimate: Estimate) -> Estimate:
    """Return `estimate`, of the discrimination metric of `context`, rescaled so that chance is 0.5 and perfection 1."""
    chance = context.endpoint_type.chance_level
    fields = estimate.model_dump(include={"estimate", "lower", "upper"}, exclude_none=True)
    if chance == 0.5:
        return estimate
    return estimate.model_copy(
        update={name: min(max(0.5 + (value - chance) / (1 - chance) / 2, 0), 1) for name, value in fields.items()}
    )


def has_interval(estimate: Estimate) -> bool:
    return estimate.lower is not None and estimate.upper is not None and estimate.lower < estimate.upper


def compute_standard_error(context: RuleContext, estimate: Estimate, transform: Transform) -> float:
    """Return the standard error of `estimate` after `transform`, derived from its interval, which must exist."""
    assert estimate.lower is not None
    assert estimate.upper is not None
    return (transform(estimate.upper) - transform(estimate.lower)) / (2 * float(ndtri(1 - context.plan.alpha / 2)))


def compute_p_against_reference(
    context: RuleContext, estimate: Estimate, reference: float, transform: Transform = float
) -> float:
    """Return the two-sided Wald p-value of `estimate` against `reference`, or 1 if it has no interval.

    The test is on the scale of `transform`.
    """
    if not has_interval(estimate):
        return 1
    return 2 * float(
        ndtr(
            -abs(transform(get_estimate_value(estimate)) - transform(reference))
            / compute_standard_error(context, estimate, transform)
        )
    )


def group_by_subgroup_variable(estimates: Iterable[Estimate]) -> dict[str, list[Estimate]]:
    """Group `estimates` by subgroup covariate: those for `grade=1` and `grade=2` have the key `grade`."""
    estimates_by_covariate = defaultdict(list)
    for estimate in estimates:
        if estimate.subset and estimate.subset.subgroup:
            estimates_by_covariate[estimate.subset.subgroup.covariate].append(estimate)
    return estimates_by_covariate
