"""The groups, arms and cut points on which an estimate depends, in addition to its own subset."""

from typing import NamedTuple

from audits.core.disclosure_control.allowlist import METRICS_BLIND_TO_GROUPS, METRICS_BLIND_TO_SCORE
from evaluations.core.data.subsets import SubsetKey
from evaluations.core.results import Estimate
from registry.core.specs.duration import Duration
from registry.core.specs.estimate_key import EstimateFilter
from registry.core.specs.signature import Signature

FITTED_MODELS = ("established", "extended", "recalibrated")


class ThresholdKey(NamedTuple):
    model: str | None
    horizon: Duration | None
    threshold: float


def get_subset(estimate: Estimate) -> SubsetKey:
    if estimate.subset is None:
        raise ValueError(f"Estimate.subset is None for {estimate.metric}; disclosure control requires it.")
    return estimate.subset


def get_parent(estimate: Estimate) -> SubsetKey:
    """Return the subset of `estimate` without its group: all patients, or one site, cohort, arm or subgroup."""
    subset = get_subset(estimate)
    return subset if subset.group is None else subset.replace_fields(group=None)


def list_models(where: EstimateFilter) -> list[str | None]:
    """Return the model that `where` measures, then the one that it is compared with. None is the signature."""
    model = where.model or ("extended" if where.against == "established" else None)
    return [model, where.against] if where.against else [model]


def list_thresholds(where: EstimateFilter) -> list[ThresholdKey]:
    if where.threshold is None:
        return []
    return [ThresholdKey(model, where.horizon, where.threshold) for model in list_models(where)]


def get_dependent_groups(estimate: Estimate, signature: Signature) -> tuple[str, ...]:
    """Return the labels of the risk groups of `signature` on whose event counts `estimate` depends."""
    where, metric, labels = estimate.where, estimate.metric, signature.group_labels
    if where.group:
        # A ratio by group is against the reference group, unless it is a treatment's effect within that group.
        return (where.group,) if metric in METRICS_BLIND_TO_SCORE else (labels[0], where.group)
    if metric in METRICS_BLIND_TO_SCORE or (where.model in ("comparator", "established") and not where.against):
        return ()
    # A categorical score is equivalent to its group, so even its AUC is a function of the groups' counts.
    if signature.steps[-1].labels:
        return labels
    return () if metric in METRICS_BLIND_TO_GROUPS or where.threshold is not None else labels
