"""Validation of a plan's `imputation` against its models and cohorts."""

from collections.abc import Iterator

from evaluations.core.endpoints import get_endpoint_type
from evaluations.core.imputation.input_columns import is_model_input
from evaluations.core.sampling import get_sampling_design
from registry.core.base.errors import Problem, suggest_closest_match
from registry.core.scoring.input_resolution import list_read_columns
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.plan import PLAN_FILE_NAME
from registry.core.studies.inputs import StudyInputs


def find_imputation_problems(inputs: StudyInputs) -> Iterator[Problem]:
    plan = inputs.plan
    if plan.imputation is None:
        return

    def make_problem(code: str, message: str, hint: str) -> Problem:
        return Problem(code, message, hint, PLAN_FILE_NAME, key="imputation")

    if not (plan.covariates or plan.imputation.inputs):
        message = "`imputation` has nothing to impute: the plan has no `covariates`, and it lists no inputs."
        yield make_problem("needless-imputation", message, "List the inputs to impute, or remove it.")
    models = [model for model in (inputs.signature, inputs.comparator) if model]
    for name in plan.imputation.inputs:
        if not any(is_model_input(name, model, inputs) for model in models):
            model_inputs = [column for model in models for column in list_read_columns(model, inputs.cohorts[0])]
            hint = (
                suggest_closest_match(name, model_inputs)
                or "Every covariate of the plan is imputed without being listed."
            )
            yield make_problem(
                "unknown-input",
                f"'{name}' is not a column of every cohort that the signature or the comparator reads.",
                hint,
            )
    designs = (
        _describe_unsupported_design(cohort.spec, cohort.spec.endpoints[name])
        for cohort in inputs.cohorts
        for name in plan.endpoints
        if name in cohort.spec.endpoints
    )
    for design in dict.fromkeys(filter(None, designs)):
        message = f"`imputation` has no valid imputation model for {design}."
        yield make_problem("unsupported-imputation", message, "Remove it, to analyse the complete cases.")


def _describe_unsupported_design(cohort: CohortSpec, endpoint: EndpointSpec) -> str | None:
    """Return why `endpoint` of `cohort` cannot be in the imputation model, as a noun phrase, or None if it can."""
    if not endpoint.has_events:
        return "a continuous or multi-class endpoint"
    if cohort.sampling:
        return "a cohort with sampling weights or matched sets"
    if endpoint.entry_column:
        return "delayed entry"
    if get_sampling_design(cohort).is_outcome_dependent and get_endpoint_type(endpoint).has_censoring:
        return "a time-to-event endpoint in a case-control cohort"
    return None
