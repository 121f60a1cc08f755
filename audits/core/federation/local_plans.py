"""The part of a plan that is evaluated on one cohort, when the cohorts' rows are not in one place."""

from collections import Counter
from collections.abc import Iterator, Sequence

from audits.core.results import Results
from evaluations.core.results import Verdict
from registry.core.base.errors import Problem
from registry.core.base.label_normalization import normalize_label
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.estimate_key import EstimateFilter
from registry.core.specs.plan import PLAN_FILE_NAME, Hypothesis, Plan

CONCORDANCE_METRICS = ("auc", "harrell_c", "uno_c")
COUNT_METRICS = ("oe_ratio", "sensitivity", "specificity", "risk", "survival")
POOLED_METRICS = (*CONCORDANCE_METRICS, *COUNT_METRICS, "calibration_slope", "hazard_ratio_per_sd", "odds_ratio_per_sd")
_POOLED_FILTER_FIELDS = {"group", "threshold", "endpoint", "horizon"}


def is_poolable(metric: str, where: EstimateFilter) -> bool:
    """Return whether the second stage pools `metric` at `where`, whose `cohort` and `pooled` fields are ignored."""
    return metric in POOLED_METRICS and remove_cohort_fields(where).get_set_fields().keys() <= _POOLED_FILTER_FIELDS


def remove_cohort_fields(where: EstimateFilter) -> EstimateFilter:
    return where.replace_fields(cohort=None, pooled=None if where.pooled == "cohort" else where.pooled)


def applies_to_cohort(hypothesis: Hypothesis, cohort_name: str) -> bool:
    where = hypothesis.where
    return normalize_label(where.cohort) == normalize_label(cohort_name) if where.cohort else where.pooled == "cohort"


def build_local_plan(plan: Plan, cohort_id: str, cohort_name: str) -> Plan:
    """Return the plan that runs on the cohort `cohort_id` alone. It is `plan` itself if that has no other cohort.

    A pooled hypothesis is kept, so that disclosure control gives its estimate priority. Multiplicity is controlled in
    the second stage.
    """
    if len(plan.cohorts) == 1:
        return plan
    hypotheses = tuple(
        hypothesis.model_copy(update={"where": remove_cohort_fields(hypothesis.where)})
        for hypothesis in plan.hypotheses
        if applies_to_cohort(hypothesis, cohort_name)
    )
    return plan.model_copy(update={"cohorts": (cohort_id,), "hypotheses": hypotheses, "multiplicity": "co-primary"})


def get_family_size(plan: Plan) -> int | None:
    """Return the size of the largest hypothesis family in `plan`, which is the largest Holm or Bonferroni multiplier.

    Return None if `plan` has one cohort, or uses neither adjustment.
    """
    if len(plan.cohorts) == 1 or plan.multiplicity not in ("holm", "bonferroni"):
        return None
    return max(Counter(hypothesis.role for hypothesis in plan.hypotheses).values())


def add_max_multipliers(results: Results, family_size: int) -> Results:
    """Return the exact `results` with `max_multiplier` in each verdict, which survives the rounding of its p-value."""

    def add_multiplier(verdict: Verdict) -> Verdict:
        p_value = 1.0 if verdict.p is None else verdict.p
        count = sum(multiplier * p_value < results.plan.alpha for multiplier in range(1, family_size + 1))
        return verdict.model_copy(update={"max_multiplier": count})

    return results.model_copy(update={"hypotheses": list(map(add_multiplier, results.hypotheses))})


def iter_federation_problems(plan: Plan, cohorts: Sequence[CohortSpec]) -> Iterator[Problem]:
    """Yield the reasons why `plan` cannot be evaluated on each of two or more `cohorts` separately."""
    names = [cohort.name for cohort in cohorts]
    for hypothesis in plan.hypotheses:
        if message := _find_hypothesis_error(hypothesis, names):
            hint = f"Set `where` to `pooled: cohort`, or to one of the cohorts: {', '.join(names)}."
            yield Problem("needs-shared-rows", message, hint, PLAN_FILE_NAME, key=f"hypotheses, {hypothesis.id}")
    for name in names:
        if not any(applies_to_cohort(hypothesis, name) for hypothesis in plan.hypotheses):
            hint = "Add a hypothesis on it or on the pooled estimate, or remove the cohort."
            yield Problem("unused-cohort", f"No hypothesis uses '{name}'.", hint, PLAN_FILE_NAME, key="cohorts")
    matchings = {
        bool(cohort.sampling and cohort.sampling.matched_set and not cohort.sampling.weight) for cohort in cohorts
    }
    if len(matchings) > 1 and any(hypothesis.where.pooled == "cohort" for hypothesis in plan.hypotheses):
        message = "Estimates within matched sets cannot be pooled with those of unmatched or weighted cohorts."
        yield Problem("unsupported-sampling", message, "Test each cohort separately.", PLAN_FILE_NAME, key="hypotheses")
    if plan.recalibrate:
        message = "A model cannot be recalibrated on cohorts that are held at different sites."
        yield Problem("needs-shared-rows", message, "Remove it, or use one cohort.", PLAN_FILE_NAME, key="recalibrate")


def _find_hypothesis_error(hypothesis: Hypothesis, cohort_names: Sequence[str]) -> str:
    where = hypothesis.where
    if not any(applies_to_cohort(hypothesis, name) for name in cohort_names):
        if where.cohort:
            return f"The plan has no cohort '{where.cohort}'."
        return "The cohorts are held at different sites, so no estimate combines their patients."
    if where.pooled == "cohort" and (where.cohort or not is_poolable(hypothesis.metric, where)):
        return f"Only these metrics of the signature are pooled over cohorts: {', '.join(POOLED_METRICS)}."
    return ""
