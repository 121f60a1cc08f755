"""Validation of a plan against its cohorts' specifications."""

from collections.abc import Iterator, Sequence

from evaluations.core.endpoints import get_endpoint_type
from registry.core.base.errors import Problem, suggest_closest_match
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.plan import PLAN_FILE_NAME, Plan
from registry.core.studies.inputs import StudyInputs

SITE_VARIABLE = "site"


def find_plan_problems(plan: Plan, cohorts: Sequence[CohortSpec]) -> Iterator[Problem]:
    if len({cohort.name for cohort in cohorts}) < len(cohorts):
        message, hint = "Two cohorts have the same name.", "Use cohorts with different names."
        yield Problem("same-cohort-name", message, hint, PLAN_FILE_NAME, key="cohorts")
    for endpoint in plan.endpoints:
        yield from _find_endpoint_problems(endpoint, plan, cohorts)
    if plan.prevalence and not any(cohort.design == "case-control" and not cohort.sampling for cohort in cohorts):
        message = f"The prevalence {plan.prevalence:g} reweights only case-control cohorts, and this plan has none."
        if any(cohort.sampling for cohort in cohorts):
            message = "A prevalence cannot reweight a cohort that declares its design (`sampling` in cohort.yaml)."
        hint = "Remove the prevalence, or use a cohort with a case-control design."
        yield Problem("needless-prevalence", message, hint, PLAN_FILE_NAME, key="prevalence")
    if plan.test_harm and not plan.thresholds:
        message = "`test_harm` is subtracted from net benefit, which is estimated only at `thresholds`."
        yield Problem("needless-test-harm", message, "Add a threshold, or remove it.", PLAN_FILE_NAME, key="test_harm")
    if (plan.resamples + 1) * plan.alpha < 2:
        message = f"{plan.resamples} bootstrap resamples are too few for a confidence interval at alpha {plan.alpha:g}."
        yield Problem("too-few-resamples", message, "Use more bootstrap resamples.", PLAN_FILE_NAME, key="resamples")


def find_endpoint_type_problems(inputs: StudyInputs) -> Iterator[Problem]:
    """Yield the problems that each endpoint's type finds in `inputs`, if the cohorts agree on every endpoint."""
    plan, specs = inputs.plan, [cohort.spec for cohort in inputs.cohorts]
    if not any(problem for name in plan.endpoints for problem in _find_endpoint_problems(name, plan, specs)):
        for name in plan.endpoints:
            yield from get_endpoint_type(specs[0].endpoints[name]).iter_plan_problems(inputs, name)


def _find_endpoint_problems(name: str, plan: Plan, cohorts: Sequence[CohortSpec]) -> Iterator[Problem]:
    for cohort in cohorts:
        if name not in cohort.endpoints:
            hint = suggest_closest_match(name, cohort.endpoints) or f"Use one of: {', '.join(cohort.endpoints)}."
            yield Problem(
                "unknown-endpoint", f"'{cohort.name}' has no endpoint '{name}'.", hint, PLAN_FILE_NAME, key="endpoints"
            )
    specs = [cohort.endpoints[name] for cohort in cohorts if name in cohort.endpoints]
    if len({(type(spec), spec.desirable) for spec in specs}) > 1:
        message = f"The cohorts differ on the type of '{name}', or on whether it is desirable."
        yield Problem("mixed-endpoint", message, "Define it identically in each.", PLAN_FILE_NAME, key="endpoints")
    elif specs and specs[0].has_horizons and not plan.horizons:
        message = f"'{name}' is a time-to-event endpoint, so the plan needs a horizon."
        yield Problem("no-horizon", message, "Add a horizon, such as 5 years.", PLAN_FILE_NAME, key="horizons")
