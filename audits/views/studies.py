"""A study's page."""

from functools import lru_cache
from hashlib import sha256
from typing import Any

from django.db.models import TextField
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from audits.core.report.build import build_report
from audits.core.report.registration import Registration
from audits.queries import published_results
from audits.queries.confidential_evidence import get_confidential_evidence
from audits.queries.study_timeline import build_timeline
from evaluations.actions.reproductions import can_request_reproduction
from evaluations.models import Evaluation
from registry import permissions
from registry.core.studies.lifecycle import StudyState, Transition, is_transition_allowed
from registry.models import Approval, Preflight, Study
from registry.permissions import RequestUser
from registry.queries import objects
from registry.queries.plan_versions import format_proposal_diff, list_plan_versions
from registry.queries.study_status import get_public_status, get_status
from registry.views.auto_refresh import render_with_auto_refresh

_WORKFLOW_STATES = [StudyState.DRAFT, StudyState.LOCKED, StudyState.REQUESTED, StudyState.RUNNING, StudyState.REPORTED]
_PREVIOUS_STATE = {StudyState.FAILED: StudyState.RUNNING, StudyState.WITHDRAWN: StudyState.LOCKED}


@require_safe
def show_study(request: HttpRequest, id: str) -> HttpResponse:
    user, listed_study = request.user, objects.get_listed_study(request.user, id)
    context: dict[str, Any] = {"study": listed_study, "steps": _list_workflow_states(StudyState(listed_study.state))}
    context["may_resume"] = (
        user.is_authenticated
        and user.is_operator
        and listed_study.state == StudyState.FAILED
        and not listed_study.has_destroyed_cohort
    )
    if not listed_study.is_readable:
        return render(request, "studies/stub.html", context | {"standing": get_public_status(listed_study)})
    is_member = permissions.is_member(user, listed_study.team)
    context |= {
        "standing": get_status(listed_study, is_member=is_member),
        "is_member": is_member,
        "may": {
            transition: is_member and is_transition_allowed(listed_study.state, transition) for transition in Transition
        },
        "proposal": listed_study.proposal if is_member else None,
        "proposed_diff": format_proposal_diff(listed_study) if is_member else "",
        "uses": listed_study.current_plan.uses.values("cohort", "cohort__name", "role"),
        "versions": list_plan_versions(listed_study),
        "approvals": Approval.objects.filter(plan__study=listed_study).select_related("plan", "decided_by"),
        "awaited": permissions.get_pending_approvals(user).filter(plan=listed_study.plan_id),
        "withdrawable_approvals": permissions.get_withdrawable_approvals(user).filter(plan=listed_study.plan_id),
        "timeline": build_timeline(listed_study) if listed_study.locked_at else [],
    }
    context["may"][Transition.REQUEST] &= listed_study.current_plan.preflight.state == Preflight.State.PASSED
    if listed_study.state == StudyState.REPORTED:
        context |= _build_results_context(user, listed_study)
    return render_with_auto_refresh(
        request, "studies/study.html", context, is_working=context["standing"].actor == "worker"
    )


def _list_workflow_states(state: StudyState) -> list[StudyState]:
    return (
        [*_WORKFLOW_STATES[: _WORKFLOW_STATES.index(_PREVIOUS_STATE[state]) + 1], state]
        if state in _PREVIOUS_STATE
        else _WORKFLOW_STATES
    )


def _build_results_context(user: RequestUser, study: Study) -> dict[str, Any]:
    registration = published_results.build_registration(study, visible_studies=permissions.get_readable_studies(user))
    return {
        "report": _render_report_body(study.pk, _hash_stored_results(study), registration.model_dump_json()),
        "may_reproduce": can_request_reproduction(user, study),
        "confidential": get_confidential_evidence(user, study),
    }


def _hash_stored_results(study: Study) -> str:
    results_json = Evaluation.objects.values_list(Cast("document", TextField()), flat=True).get(study=study)
    return sha256(results_json.encode()).hexdigest()


@lru_cache(maxsize=64)
def _render_report_body(study_id: str, _results_hash: str, registration_json: str) -> str:
    """Render the report of study `study_id` as HTML, with the `Registration` in `registration_json`.

    `_results_hash` is part of the cache key, so every process shows the results that are currently stored.
    """
    results = published_results.load_results(Study.objects.get(pk=study_id))
    report = build_report(results, Registration.model_validate_json(registration_json))
    return render_to_string("report/body.html", {"report": report})
