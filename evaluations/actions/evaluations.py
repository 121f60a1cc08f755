"""Actions that record the success or failure of an evaluation in the ledger, and resume a failed one."""

from hashlib import sha256
from typing import Any

import rfc8785

from evaluations.models import Evaluation
from registry import jobs, ledger, notifications, permissions
from registry.actions.studies import apply_transition
from registry.core.ledger.digests import compute_digest
from registry.core.studies.conclusions import read_conclusion
from registry.core.studies.lifecycle import ConflictError, StudyState, Transition, get_next_state
from registry.models import Approval, Event, Job, Study, User


@ledger.write_transaction()
def report_evaluation(*, study: Study, document: dict[str, Any], minimum: int) -> None:
    """Store the results `document` of `study`, and mark the study as reported.

    `minimum` is the minimum cell size with which disclosure control was applied to `document`.
    """
    study.refresh_from_db()
    apply_transition(study, Transition.REPORT)
    canonical_bytes = rfc8785.dumps(document)
    evaluation = Evaluation.objects.create(
        study=study,
        document=document,
        canonical=canonical_bytes,
        digest=sha256(canonical_bytes).hexdigest(),
        minimum=minimum,
    )
    digests = {"plan": study.current_plan.digest, "results": evaluation.digest}
    study.ended_at = ledger.append_entry(Event.EVALUATION_REPORTED, study.pk, digests).time
    study.success, study.post_hoc = document["success"], document["history"]["post_hoc"]
    study.conclusion = read_conclusion(document)
    study.freeze_byline()
    study.save()
    _notify_team_and_custodians(study, "the report is ready", "The evaluation has run, and its results are final.")


@ledger.write_transaction()
def fail_evaluation(*, study: Study, failure: str) -> None:
    """Mark `study` as failed with the error code `failure`, and notify the operators if it can be resumed."""
    study.refresh_from_db()
    apply_transition(study, Transition.FAIL)
    study.failure = failure
    digests = {"plan": study.current_plan.digest, "failure": compute_digest(failure)}
    study.ended_at = ledger.append_entry(Event.EVALUATION_FAILED, study.pk, digests).time
    study.save()
    text = f"No results were released ({failure})."
    if study.has_destroyed_cohort:
        _notify_team_and_custodians(study, "the evaluation failed", text)
        return
    _notify_team_and_custodians(
        study, "the evaluation failed", f"{text} An operator can resume it under the same approvals."
    )
    operator_text = f"{text} Fix the error in the worker's log, then resume the evaluation from your workspace."
    notifications.notify_users(
        User.objects.filter(is_operator=True), study, "resume a failed evaluation", operator_text
    )


@ledger.write_transaction()
def resume_run(*, actor: User | None, study: Study) -> None:
    """Requeue the run of `study`, which must have released nothing, under the same lock and approvals.

    `actor` is the operator, or None for the management command, whose caller has the database's credentials. A run that
    is only waiting for a retry is dispatched immediately, with no ledger entry, because the study's state does not
    change.
    """
    if actor is not None:
        permissions.require_operator(actor)
    study.refresh_from_db()
    require_resumable(study)
    job = Job.objects.get(kind=Job.Kind.RUN, subject=study.pk)
    if study.state == StudyState.FAILED:
        apply_transition(study, Transition.RESUME)
        digests = {"plan": study.current_plan.digest, "failure": compute_digest(study.failure)}
        ledger.append_entry(Event.EVALUATION_RESUMED, study.pk, digests)
        study.failure, study.ended_at = "", None
        study.save()
        _notify_team_and_custodians(
            study, "the evaluation is resumed", "The same locked plan runs, under the same approvals."
        )
    jobs.requeue_job(job)


def require_resumable(study: Study) -> None:
    """Raise ConflictError unless `resume_run` can queue the run of `study`.

    No message names a cohort, which an embargo hides.
    """
    if study.state == StudyState.RUNNING:
        if not Job.objects.filter(kind=Job.Kind.RUN, subject=study.pk, state=Job.State.WAITING).exists():
            raise ConflictError(f"The run of {study.pk} is already queued or in progress.")
        return
    get_next_state(study.state, Transition.RESUME)
    if study.has_destroyed_cohort:
        raise ConflictError(f"{study.pk} cannot be resumed: the data of one of its cohorts have been destroyed.")
    plan = study.current_plan
    approvals = plan.approvals.filter(state=Approval.State.APPROVED, voided_at=None)
    if plan.uses.exclude(cohort__in=approvals.values("cohort")).exists():
        raise ConflictError(f"{study.pk} cannot be resumed: one of its cohorts has no valid approval.")


def _notify_team_and_custodians(study: Study, subject: str, text: str) -> None:
    custodians = User.objects.filter(is_custodian=True, cohorts__uses__plan=study.plan_id)
    notifications.notify_users({*study.team.members.all(), *custodians}, study, subject, text)
