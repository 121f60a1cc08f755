"""Validation of the responses that sites send, which the registry must not trust to be well formed."""

from typing import Any

from pydantic import ConfigDict, TypeAdapter

from audits.core.federation.local_plans import build_local_plan
from audits.core.federation.messages import Document, Task
from audits.core.results import Results
from audits.core.runner import requests
from evaluations.core.metrics import METRICS
from registry.core.specs.plan import Hypothesis, Plan
from registry.core.specs.stored import UnsupportedFormatError, load_stored

_RESPONSE_TYPES: dict[str, Any] = {
    "preflight": requests.PreflightResponse,
    "overlap-check": requests.OverlapCheckResponse,
    "similarity": requests.SimilarityResponse,
    "evaluation": requests.EvaluationResponse,
    "reproduction": requests.ReproductionResponse,
}


def find_response_error(task: Task, document: Document, cohort_id: str, cohort_name: str) -> str:
    """Return why `document` is not a response to `task` from the cohort `cohort_id`, or "" if it is one."""
    adapter = TypeAdapter[Any](_RESPONSE_TYPES[task.kind] | None, config=ConfigDict(hide_input_in_errors=True))
    try:
        response = adapter.validate_python(document)
        if isinstance(response, requests.ReleasedResults):
            local_plan = build_local_plan(load_stored(Plan, task.plan), cohort_id, cohort_name)
            return _find_results_error(response.results, task, local_plan, cohort_name)
    # Stored specs are decoded without validation, so a malformed one can raise any of these.
    except (ValueError, TypeError, AttributeError, LookupError, UnsupportedFormatError):
        return f"The response does not match the schema for a task of kind '{task.kind}'."
    if not set(getattr(response, "similar_signature_ids", ())) <= task.other_signatures.keys():
        return "The response names a signature that the task did not list."
    return ""


def _find_results_error(results: Results, task: Task, local_plan: Plan, cohort_name: str) -> str:
    comparator_document = results.comparator.to_document() if results.comparator else None
    actual_documents = results.plan.to_document(), results.signature.to_document(), comparator_document
    if actual_documents != (local_plan.to_document(), task.signature, task.comparator):
        return "The results are for another plan or signature."
    if [cohort.spec.name for cohort in results.cohorts] != [cohort_name]:
        return "The results are for another cohort."
    if list(map(_describe_claim, results.hypotheses)) != list(map(_describe_claim, local_plan.hypotheses)):
        return "The results do not have one verdict for each hypothesis."
    if unknown_metrics := {estimate.metric for estimate in results.estimates} - METRICS.keys():
        return f"This registry's release does not support the metric {min(unknown_metrics)[:60]!r}."
    return ""


def _describe_claim(hypothesis: Hypothesis) -> list[Any]:
    """Return the fields of `hypothesis` but `where`, which a verdict spells as the cohort's files do."""
    return [getattr(hypothesis, name) for name in Hypothesis.model_fields if name != "where"]
