"""Actions that request, approve, decline and start the unblinding of a study."""

from django.db.models import QuerySet

from registry import jobs, ledger, notifications, permissions
from registry.actions.overlap_checks import queue_overlap_check, require_no_overlap
from registry.actions.studies import apply_transition, refresh_and_require_member, require_reason, void_approvals
from registry.core.ledger.digests import compute_digest
from registry.core.studies.lifecycle import ConflictError, StudyState, Transition
from registry.models import Approval, Cohort, Event, Job, Plan, Preflight, Study, User
from registry.queries import overlap, related_studies
from registry.queries.custody import get_orphaned_cohorts
from registry.queries.planned_cohorts import get_awaited_cohorts


@ledger.write_transaction()
def request_unblinding(*, actor: User, study: Study, digest: str | None = None) -> None:
    """Create a pending approval for each cohort of the plan of `study`, and notify the custodians.

    The development cohort is included. `actor` must be a member of the study's team. Raise ConflictError if `digest` is
    given and is not that of the study's current plan.
    """
    refresh_and_require_member(actor, study)
    if digest and digest != study.current_plan.digest:
        raise ConflictError(
            "Unblinding was not requested: `digest` does not match the study's current plan, "
            f"{study.current_plan.digest}."
        )
    if study.state == StudyState.REQUESTED:
        return
    apply_transition(study, Transition.REQUEST)
    plan = study.current_plan
    require_passed_preflight(plan)
    require_no_overlap(plan)
    queue_overlap_check(plan)
    assert plan.locked_at
    study.post_hoc = related_studies.is_post_hoc(related_studies.find_related_analyses(plan), plan.locked_at)
    study.save()
    entry = ledger.append_entry(Event.UNBLINDING_REQUESTED, study.pk, {"plan": plan.digest})
    for cohort in dict.fromkeys(cohort_use.cohort for cohort_use in plan.uses.select_related("cohort")):
        if cohort.state != Cohort.State.ACCEPTED:
            raise ConflictError(f"The data of {cohort.pk} have been destroyed. Amend the plan, or withdraw it.")
        approvers = permissions.get_approvers(study, cohort)
        if get_orphaned_cohorts().contains(cohort):
            raise ConflictError(f"Cohort {cohort.pk} has no vetted custodian. Ask the operator to hand it over.")
        if not approvers:
            raise ConflictError(
                f"Cohort {cohort.pk} has no eligible approver: all its custodians are on this study's team. "
                "A custodian from outside the team must be added."
            )
        plan.approvals.create(cohort=cohort, requested_at=entry.time)
        text = f"A study requests unblinding of {cohort.pk}. Review its plan and the other plans on the cohort."
        notifications.notify_users(approvers, study, "approve or decline an unblinding", text)


def require_passed_preflight(plan: Plan) -> None:
    """Raise ConflictError if `plan` was locked before its data existed, and has not since passed its preflight."""
    if cohort := get_awaited_cohorts(plan).first():
        raise ConflictError(f"The data of the planned cohort {cohort.pk} have not been deposited yet.")
    if plan.preflight.state == Preflight.State.FAILED:
        raise ConflictError("The plan failed its preflight on the deposited data. Amend it, or withdraw it.")
    if plan.preflight.state != Preflight.State.PASSED:
        raise ConflictError("The plan's preflight on the deposited data has not finished.")


@ledger.write_transaction()
def approve_unblinding(*, actor: User, approval: Approval) -> None:
    """Record that the custodian `actor` granted `approval`.

    The last approval starts the evaluation, unless the study must wait for its overlap check or for another study that
    is running on its patients.
    """
    study = _load_study_as_approver(actor, approval)
    if approval.state == Approval.State.APPROVED and not approval.voided_at:
        return
    _require_pending(approval)
    apply_transition(study, Transition.APPROVE)
    entry = ledger.append_entry(Event.UNBLINDING_APPROVED, study.pk, _collect_digests(approval))
    approval.state, approval.decided_by, approval.decided_at = Approval.State.APPROVED, actor, entry.time
    approval.minimum = approval.cohort.minimum
    approval.save()
    if not approval.plan.approvals.filter(voided_at=None, state=Approval.State.PENDING).exists():
        _unblind_if_clear(study)


@ledger.write_transaction()
def start_held_studies(*, cohorts: QuerySet[Cohort] | None = None) -> None:
    """Unblind each fully approved study that no longer waits for an overlap check or a concurrent study.

    If `cohorts` is given, consider only the studies on their patients.
    """
    studies = overlap.get_held_studies()
    for study in (
        studies
        if cohorts is None
        else studies.filter(pk__in=related_studies.get_studies_on_cohorts(cohorts).values("pk"))
    ):
        _unblind_if_clear(study)


@ledger.write_transaction()
def decline_unblinding(*, actor: User, approval: Approval, reason: str) -> None:
    """Decline `approval` as the custodian `actor`, with `reason`.

    The study returns to LOCKED, so that its team can amend it or request unblinding again.
    """
    study = _load_study_as_approver(actor, approval)
    if approval.state == Approval.State.DECLINED and approval.decided_by == actor:
        return
    _require_pending(approval)
    reject_request(study, approval, actor=actor, reason=require_reason(reason))


def reject_request(study: Study, approval: Approval, *, actor: User, reason: str) -> None:
    """Record that the custodian `actor` declined `approval` with `reason`, and void all approvals of `study`."""
    apply_transition(study, Transition.DECLINE)
    study.save()
    entry = ledger.append_entry(
        Event.UNBLINDING_DECLINED, study.pk, _collect_digests(approval) | {"reason": compute_digest(reason)}
    )
    if approval.state == Approval.State.PENDING:
        approval.state, approval.decided_by, approval.decided_at = Approval.State.DECLINED, actor, entry.time
        approval.reason = reason
        approval.save()
    void_approvals(study)
    text = f"A custodian of {approval.cohort_id} declined. You can amend the plan, request again, or withdraw it."
    notifications.notify_users(study.team.members.all(), study, "the unblinding was declined", text)


def _load_study_as_approver(actor: User, approval: Approval) -> Study:
    approval.refresh_from_db()
    permissions.require_approver(actor, approval)
    return Study.objects.get(plans=approval.plan_id)


def _require_pending(approval: Approval) -> None:
    if approval.withdrawn_by_id:
        raise ConflictError("This approval was withdrawn. Open the new request from the study's page.")
    if approval.voided_at:
        raise ConflictError(
            "The unblinding request is void: the plan was amended or withdrawn, or a custodian declined."
        )
    if approval.state != Approval.State.PENDING:
        raise ConflictError(f"The unblinding request is already {approval.state}.")


def _collect_digests(approval: Approval) -> dict[str, str]:
    return {"plan": approval.plan.digest} | approval.cohort.digests_by_role


def _unblind_if_clear(study: Study) -> None:
    """Unblind `study` if no other study is running on its patients and its overlap check has passed.

    Unblinding is irreversible. Until both conditions hold, the study stays REQUESTED and can be amended or withdrawn.
    """
    plan = study.current_plan
    queue_overlap_check(plan)
    if overlap.is_cleared(plan) and not overlap.has_concurrent_run(plan):
        _unblind_study(study)


def _unblind_study(study: Study) -> None:
    apply_transition(study, Transition.UNBLIND)
    plan = study.current_plan
    assert plan.locked_at
    study.unblinded_at = ledger.append_entry(Event.STUDY_UNBLINDED, study.pk, {"plan": plan.digest}).time
    study.post_hoc = related_studies.is_post_hoc(related_studies.find_related_analyses(plan), plan.locked_at)
    study.proposal = None
    study.save()
    jobs.enqueue_job(Job.Kind.RUN, study.pk)
