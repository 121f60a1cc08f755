"""The part of a study's results that identifies its released sets. Workers import it, so it has no slow import."""

from collections.abc import Mapping, Sequence
from typing import Any

from evaluations.core.metrics import METRICS
from evaluations.core.results import Curve, Estimate
from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.estimate_key import EstimateFilter, split_subgroup
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.specs.stored import Stored, load_stored

CURVES_WITH_COUNTS = ("decision", "scores", "calibration-groups", "roc", "mean-groups")


class ReleasedCount(FrozenModel):
    """An estimate from which the event count of a set can be read."""

    metric: str
    where: EstimateFilter
    patient_count: int | None


class ReleasedLevels(FrozenModel):
    """The levels of one provenance variable whose event counts were released."""

    cohort_id: str
    is_development: bool
    role: str
    labels: list[str]


class ReleaseSummary(FrozenModel):
    plan: Stored[Plan]
    signature: Stored[Signature]
    comparator: Stored[Signature] | None
    cohort_ids: list[str]
    """The validation cohorts, in the plan's order."""
    development_id: str | None
    minimum: int
    analysed_counts: dict[str, int]
    """Patients analysed for the main endpoint, by cohort id, where that was released."""
    counts: list[ReleasedCount]
    curves: list[Curve]
    levels: list[ReleasedLevels]
    covariates: list[str] = []
    """The covariates whose ratios were released."""


def summarize_release(
    results: Mapping[str, Any], cohort_ids: Sequence[str], development_id: str | None, min_cell_size: int
) -> dict[str, Any]:
    """Return the `ReleaseSummary` document of the stored results.json `results`, of any format version.

    `cohort_ids` are the ids of its validation cohorts, in order, and `development_id` that of its development cohort.
    `min_cell_size` is the minimum cell size with which it was released.
    """
    ids_by_name = {
        cohort["spec"]["name"]: cohort_id for cohort, cohort_id in zip(results["cohorts"], cohort_ids, strict=True)
    }
    specs, main_endpoint = (
        load_stored(CohortSpec, results["cohorts"][0]["spec"]).endpoints,
        load_stored(Plan, results["plan"]).endpoints[0],
    )
    estimates = [
        estimate
        for estimate in map(Estimate.model_validate, [*results["estimates"], *results.get("complete_cases", [])])
        if (
            _reveals_count(estimate)
            if specs[estimate.where.endpoint or main_endpoint].has_events
            else _reveals_sum(estimate)
        )
    ]
    analysed_counts = {cohort_ids[0]: results["flow"]["analysed"]} if len(cohort_ids) == 1 else {}
    for estimate in estimates:
        if (
            estimate.metric in ("risk", "pearson_r", "accuracy")
            and estimate.where.cohort
            and len(estimate.where.get_set_fields()) == 1
        ):
            analysed_counts[ids_by_name[estimate.where.cohort]] = estimate.n
    return {
        "plan": results["plan"],
        "signature": results["signature"],
        "comparator": results.get("comparator"),
        "cohort_ids": list(cohort_ids),
        "development_id": development_id,
        "minimum": min_cell_size,
        "analysed_counts": analysed_counts,
        "counts": [
            {"metric": estimate.metric, "where": estimate.where.model_dump(mode="json"), "patient_count": estimate.n}
            for estimate in estimates
        ],
        "curves": [curve for curve in results.get("curves", []) if curve["kind"] in CURVES_WITH_COUNTS],
        "covariates": sorted(
            {
                split_subgroup(effect["where"]["subgroup"], results["plan"]["covariates"])[0]
                for effect in results.get("covariate_effects", [])
            }
        ),
        "levels": [
            {
                "cohort_id": development_id if batches["development"] else ids_by_name[batches["cohort"]],
                "is_development": batches["development"],
                "role": variable["role"],
                "labels": [level["label"] for level in variable["levels"] if level.get("events") is not None],
            }
            for batches in results["probes"].get("batches", [])
            for variable in batches.get("variables", [])
        ],
    }


def _reveals_sum(estimate: Estimate) -> bool:
    """Return whether `estimate`, of an endpoint without events, gives a sum of outcomes over its own analysis set."""
    is_derived = estimate.where.pooled or METRICS[estimate.metric].family in ("added-value", "controls")
    return estimate.estimate is not None and not is_derived


def _reveals_count(estimate: Estimate) -> bool:
    is_proportion = estimate.metric == "risk" or estimate.where.threshold is not None
    return estimate.events is not None or (is_proportion and estimate.estimate is not None)
