"""Descriptions of the cohorts' sampling designs and delayed entry, which several sections share."""

from collections.abc import Iterator, Sequence

from audits.core.formatting import format_integer, format_list
from evaluations.core.data.errors import DELAYED_ENTRY_REASON, MATCHED_SETS_REASON
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.plan import Plan
from registry.core.specs.sampling import Sampling

_OMISSION_NOTES = {
    DELAYED_ENTRY_REASON: "Not estimated, because there is no established form for delayed entry",
    MATCHED_SETS_REASON: "Not estimated, because the matched sets have no sampling weights",
}


def split_unsupported_estimates(estimates: Sequence[Estimate]) -> tuple[list[Estimate], list[str]]:
    """Return `estimates` without the metrics that the design rules out in every set, and notes that name them."""
    computed_metrics = {estimate.metric for estimate in estimates if estimate.estimate is not None}
    reason_by_metric = {
        estimate.metric: estimate.reason
        for estimate in estimates
        if estimate.reason in _OMISSION_NOTES and estimate.metric not in computed_metrics
    }
    notes = [
        f"{note}: {format_list(titles)}."
        for reason, note in _OMISSION_NOTES.items()
        if (titles := [metric.title for name, metric in METRICS.items() if reason_by_metric.get(name) == reason])
    ]
    return [estimate for estimate in estimates if estimate.metric not in reason_by_metric], notes


def format_design(cohort: CohortSpec, plan: Plan) -> str:
    """Return the design of `cohort` for the endpoints of `plan`, such as `prospective cohort, case-cohort sample`."""
    labels = [cohort.design.replace("-", " "), *([cohort.sampling.label] if cohort.sampling else [])]
    return ", ".join([*labels, *(["delayed entry"] if _has_delayed_entry(cohort, plan) else [])])


def describe_design_methods(cohorts: Sequence[CohortSpec], plan: Plan) -> Iterator[str]:
    """Yield the sentences on how the analysis of `plan` allows for the designs of `cohorts`."""
    samplings = {cohort.name: cohort.sampling for cohort in cohorts if cohort.sampling}
    yield from (_describe_sampling(name, sampling) for name, sampling in samplings.items())
    if any(sampling.has_weights for sampling in samplings.values()):
        yield (
            "Risks, censoring curves, calibration and discrimination were weighted, and the variances allow for both "
            "phases of sampling. Counts of patients and events are those of the sample."
        )
        yield "Weighted regressions have jackknife intervals, and all their tests are Wald tests."
    if any(_has_delayed_entry(cohort, plan) for cohort in cohorts):
        yield (
            "Risk sets were left-truncated at each patient's entry time, so risks are conditional on being event-free "
            "at the earliest entry. Measures with no established form for delayed entry were not estimated."
        )


def _has_delayed_entry(cohort: CohortSpec, plan: Plan) -> bool:
    return any(endpoint.entry_column for name, endpoint in cohort.endpoints.items() if name in plan.endpoints)


def _describe_sampling(cohort_name: str, sampling: Sampling) -> str:
    if sampling.subcohort:
        estimator = "Borgan's estimator II" if sampling.strata else "Lin and Ying's estimator"
        return (
            f"{cohort_name} is a {sampling.label} of {format_integer(sampling.total_cohort_size)} patients; non-cases "
            f"were weighted by the inverse of their sampling fraction ({estimator})."
        )
    if not sampling.has_weights:
        return (
            f"In {cohort_name}, cases were compared only with the controls of their own matched set, and resamples "
            "drew whole sets. There were no sampling weights, so absolute risks and calibration were not estimated."
        )
    return f"Each patient of {cohort_name} was weighted by the declared inverse of their probability of being sampled."
