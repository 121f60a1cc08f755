"""Tests of whether an estimate varies between sites or subgroups by more than chance.

Cochran's Q usually weights each subset by its own estimated variance. A small subset with an extreme value also has a
small estimated variance, which inflates the false-positive rate. These tests use each subset's variance under the null
hypothesis of homogeneity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from audits.core.formatting import format_p_statement
from audits.core.rules.base import RuleResult, make_flagged_result
from audits.core.rules.context import RuleContext
from audits.core.rules.contrasts import (
    MIN_PATIENTS,
    compute_standard_error,
    get_estimate_value,
    has_interval,
    transform_arcsine,
)
from audits.core.rules.phrases import format_estimate
from evaluations.core.results import Estimate
from evaluations.core.stats.intervals import Wilson
from registry.core.base.array_types import FloatArray
from registry.core.specs.estimate_key import EstimateFilter

MIN_EVENTS = 4
MIN_RELEVANT_CONCORDANCE_SD = 0.04
MIN_GROUP_SIZE = 5
MIN_CRUDE_EVENT_PROPORTION = 0.85


@dataclass(frozen=True)
class Heterogeneity:
    lowest: Estimate
    highest: Estimate
    mean: float
    sd: float
    """The SD of the true values, excluding sampling error (DerSimonian and Laird)."""
    p: float

    @property
    def quotes(self) -> list[EstimateFilter]:
        return [self.lowest.where, self.highest.where]

    def describe_range(self, key: str) -> str:
        lowest_text, highest_text = (
            f"{format_estimate(estimate)} ({key}: {getattr(estimate.where, key)})"
            for estimate in (self.lowest, self.highest)
        )
        return f"ranges from {lowest_text} to {highest_text}, {format_p_statement(self.p)}"

    def to_evidence(self) -> dict[str, float | None]:
        return {"lowest": self.lowest.estimate, "highest": self.highest.estimate, "sd": self.sd, "p": self.p}


class WeightedValues(NamedTuple):
    """Values with their sample sizes. Each value's variance is `variance` divided by its element of `sizes`."""

    values: FloatArray
    sizes: FloatArray
    variance: float = 1

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.sizes))

    @property
    def cochran_q(self) -> float:
        return float(self.sizes @ (self.values - self.mean) ** 2 / self.variance)


def check_risk_shift(results: Sequence[Heterogeneity], key: str, alpha: float) -> RuleResult | None:
    """Return a flagged result for the first of `results` with p < `alpha` and a material SD of the true risks, or None.

    `key` names the kind of subset, such as `site`. An SD is material if two subsets' true risks would differ by about 7
    percentage points or, for a rare event, nearly twofold.
    """
    for heterogeneity in results:
        if heterogeneity.p < alpha and heterogeneity.sd >= min(0.05, 0.4 * heterogeneity.mean):
            group = heterogeneity.lowest.where.group
            summary = f"The observed risk of the group '{group}' {heterogeneity.describe_range(key)}."
            return make_flagged_result(
                summary, {"group": group, **heterogeneity.to_evidence()}, quotes=heterogeneity.quotes
            )
    return None


def list_group_risks(context: RuleContext, key: str) -> list[Estimate]:
    """Return each risk group's observed risk in each subset that has `MIN_GROUP_SIZE` or more of its patients.

    `key` is the kind of subset: "site", "cohort" or "subgroup".
    """
    risks_by_group = (
        context.list_declared_across(key, "risk", EstimateFilter(group=group))
        for group in context.signature.group_labels
    )
    risks = (
        _fill_missing_risk(context, risk)
        for subset_risks in risks_by_group
        for risk in subset_risks
        if (risk.n or 0) >= MIN_GROUP_SIZE
    )
    return list(filter(has_interval, risks))


def _fill_missing_risk(context: RuleContext, risk: Estimate) -> Estimate:
    """Return `risk`, substituting the crude event proportion if it has no value and nearly all patients had the event.

    No patient then reaches the horizon to give a Kaplan–Meier estimate, yet these subsets are the most extreme.
    """
    event_proportion = (risk.events or 0) / (risk.n or 1)
    if (
        risk.estimate is not None
        or not context.endpoint_type.has_censoring
        or event_proportion < MIN_CRUDE_EVENT_PROPORTION
    ):
        return risk
    lower_limit, upper_limit = Wilson(event_proportion, risk.n or 1).compute_limits(context.plan.alpha)
    return risk.model_copy(update={"estimate": event_proportion, "lower": lower_limit, "upper": upper_limit})


def compute_risk_heterogeneity(context: RuleContext, key: str, risks: Sequence[Estimate]) -> list[Heterogeneity]:
    """Return the heterogeneity of `risks` for each group that is in two or more subsets, smallest p-value first.

    `key` names the kind of subset, such as `site`. A site effect usually shifts the risks of all groups. So half of
    alpha goes to one joint test of all groups, and half to the tests of single groups. Each p-value is adjusted
    accordingly.
    """
    risks_by_group = [[risk for risk in risks if risk.where.group == group] for group in context.signature.group_labels]
    if not (risks_by_group := [subset_risks for subset_risks in risks_by_group if len(subset_risks) > 1]):
        return []
    weighted_risks = [_compute_weighted_risks(context, subset_risks) for subset_risks in risks_by_group]
    subsets = list(dict.fromkeys(getattr(risk.where, key) for risk in risks))
    subset_indices = [
        [subsets.index(getattr(risk.where, key)) for risk in subset_risks] for subset_risks in risks_by_group
    ]
    common_p = max(
        _compute_common_shift_p(subset_indices, weighted_groups, len(subsets))
        for weighted_groups in zip(*weighted_risks, strict=True)
    )
    results = [
        _compute_heterogeneity(subset_risks, pearson_risks, max_q=anscombe_risks.cochran_q)
        for subset_risks, (pearson_risks, anscombe_risks) in zip(risks_by_group, weighted_risks, strict=True)
    ]
    results.sort(key=lambda heterogeneity: heterogeneity.p)
    return [
        replace(heterogeneity, p=min(1, 2 * common_p, 2 * len(risks_by_group) * heterogeneity.p))
        for heterogeneity in results
    ]


def _compute_weighted_risks(context: RuleContext, risks: Sequence[Estimate]) -> tuple[WeightedValues, WeightedValues]:
    """Return `risks` as weighted proportions (Pearson) and as weighted arcsine transforms (Anscombe).

    Pearson's statistic is inflated by a few events where events are rare, and Anscombe's by zero events where they are
    not.
    """
    # With censoring, a subset's effective sample size is less than its patient count.
    sizes = np.array(
        [min(risk.n or 0, 0.25 / compute_standard_error(context, risk, transform_arcsine) ** 2) for risk in risks]
    )
    risk_values = np.array([get_estimate_value(risk) for risk in risks])
    mean = np.clip(np.average(risk_values, weights=sizes), 1e-9, 1 - 1e-9)
    angles = np.arcsin(np.sqrt((risk_values * sizes + 3 / 8) / (sizes + 3 / 4)))
    return WeightedValues(risk_values, sizes, mean * (1 - mean)), WeightedValues(angles, sizes + 1 / 2, 1 / 4)


def _compute_common_shift_p(
    subset_indices: Sequence[list[int]], groups: Sequence[WeightedValues], subset_count: int
) -> float:
    """Return the p-value for each subset's excess risk summed over `groups`, as in the Cochran–Mantel–Haenszel test.

    `subset_indices` gives, for each group, the index of each of its values among the `subset_count` subsets.
    """
    excess, covariance = np.zeros(subset_count), np.zeros((subset_count, subset_count))
    for indices, group in zip(subset_indices, groups, strict=True):
        sizes = group.sizes
        excess[indices] += sizes * (group.values - group.mean)
        covariance[np.ix_(indices, indices)] += group.variance * (np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum())
    solution, _, df, _ = np.linalg.lstsq(covariance, excess, rcond=1e-10)
    return float(chdtrc(df, excess @ solution))


def get_min_relevant_sd(context: RuleContext) -> float:
    """Return the SD between subsets from which differences in the discrimination metric of `context` are material."""
    return MIN_RELEVANT_CONCORDANCE_SD * 2 * (1 - context.endpoint_type.chance_level)


def compute_concordance_heterogeneity(
    context: RuleContext, overall_estimate: Estimate, estimates: Sequence[Estimate]
) -> Heterogeneity | None:
    """Return the heterogeneity of concordance among `estimates`, or None if fewer than two are large enough.

    Each variance is that of `overall_estimate` scaled up for the subset's fewer events, or the subset's own if that is
    larger. The result is also None if `overall_estimate` has no interval.
    """

    def compute_information(estimate: Estimate) -> float:
        return context.endpoint_type.compute_information(estimate.n or 1, estimate.events or 0)

    estimates = [
        estimate
        for estimate in estimates
        if (estimate.n or 0) >= MIN_PATIENTS and compute_information(estimate) >= MIN_EVENTS
    ]
    if len(estimates) < 2 or not has_interval(overall_estimate):
        return None
    scaled_variances = (
        compute_standard_error(context, overall_estimate, float) ** 2
        * compute_information(overall_estimate)
        / np.array([*map(compute_information, estimates)])
    )
    subset_variances = np.array(
        [
            compute_standard_error(context, estimate, float) ** 2 if has_interval(estimate) else 0
            for estimate in estimates
        ]
    )
    return _compute_heterogeneity(
        estimates,
        WeightedValues(
            np.array([*map(get_estimate_value, estimates)]), 1 / np.maximum(scaled_variances, subset_variances)
        ),
    )


def _compute_heterogeneity(
    estimates: Sequence[Estimate], weighted_values: WeightedValues, max_q: float = math.inf
) -> Heterogeneity:
    q_statistic, df, weights = (
        min(weighted_values.cochran_q, max_q),
        len(estimates) - 1,
        weighted_values.sizes / weighted_values.variance,
    )
    return Heterogeneity(
        lowest=min(estimates, key=get_estimate_value),
        highest=max(estimates, key=get_estimate_value),
        mean=weighted_values.mean,
        sd=math.sqrt(max(q_statistic - df, 0) / (weights.sum() - weights @ weights / weights.sum())),
        p=float(chdtrc(df, q_statistic)),
    )
