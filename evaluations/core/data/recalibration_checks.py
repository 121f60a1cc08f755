"""Validation of a plan's `recalibrate` against its signature and cohorts."""

from collections.abc import Iterator

from evaluations.core.endpoints import get_endpoint_type
from evaluations.core.sampling import get_sampling_design
from registry.core.base.errors import Problem
from registry.core.specs.plan import PLAN_FILE_NAME
from registry.core.studies.inputs import StudyInputs


def find_recalibration_problems(inputs: StudyInputs) -> Iterator[Problem]:
    if inputs.plan.recalibrate and (obstacle := _find_obstacle(inputs)):
        message = f"`recalibrate` needs {obstacle}."
        yield Problem("cannot-recalibrate", message, "Provide that, or turn it off.", PLAN_FILE_NAME, key="recalibrate")


def _find_obstacle(inputs: StudyInputs) -> str | None:
    """Return the first requirement of recalibration that `inputs` do not meet, as a noun phrase, or None."""
    plan, signature, cohort = inputs.plan, inputs.signature, inputs.cohorts[0].spec
    endpoint = cohort.endpoints.get(plan.endpoints[0])
    if endpoint is None or (endpoint.has_horizons and not plan.horizons):
        return None  # `find_plan_problems` reports these.
    horizon = get_endpoint_type(endpoint).get_horizon(plan)
    requirements = {
        "exactly one cohort, because a calibration belongs to one population": len(inputs.cohorts) == 1,
        "a binary or time-to-event main endpoint": endpoint.has_events,
        "a cohort with no sampling weights, matched sets or delayed entry": not (
            cohort.sampling or endpoint.entry_column
        ),
        "the `prevalence` of a case-control cohort": get_sampling_design(cohort).has_known_weights(plan),
        "a signature whose risk is defined for the main endpoint and horizon": (
            signature.risk is None or signature.has_risk_at(horizon)
        ),
        "a signature with a risk or a numeric score": signature.risk or not signature.steps[-1].labels,
    }
    return next((requirement for requirement, is_met in requirements.items() if not is_met), None)
