"""Actions that request a reproduction of a reported study and record its result."""

from django.core.exceptions import PermissionDenied
from django.utils import timezone

from evaluations.models import Reproduction
from registry import jobs, ledger, permissions
from registry.core.ledger.digests import compute_digest
from registry.core.studies.lifecycle import ConflictError, StudyState
from registry.models import Cohort, Event, Job, Study, User


def can_request_reproduction(user: permissions.RequestUser, study: Study) -> bool:
    is_custodian = permissions.get_custodian_cohorts(user).filter(uses__plan=study.plan_id).exists()
    return is_custodian or permissions.is_member(user, study.team)


@ledger.write_transaction()
def request_reproduction(*, actor: User, study: Study) -> Reproduction:
    if not can_request_reproduction(actor, study):
        raise PermissionDenied("Only the study's team, its custodians and its reviewers can request a reproduction.")
    return queue_reproduction(study=study)


@ledger.write_transaction()
def queue_reproduction(*, study: Study, ledger_subject: str = "") -> Reproduction:
    """Queue a reproduction of `study`, or return the pending one. The caller must have checked permissions.

    `ledger_subject` replaces the study id as the subject of a new reproduction's ledger entry.
    """
    study.refresh_from_db()
    if study.state != StudyState.REPORTED:
        raise ConflictError(f"Only a reported study can be reproduced, and this study's state is '{study.state}'.")
    if study.current_plan.uses.filter(cohort__state=Cohort.State.DESTROYED).exists():
        raise ConflictError(f"{study.pk} cannot be reproduced: the data of one of its cohorts have been destroyed.")
    reproduction, is_created = study.reproductions.get_or_create(
        answer=Reproduction.Answer.PENDING, defaults={"requested_at": timezone.now(), "ledger_subject": ledger_subject}
    )
    if is_created:
        jobs.enqueue_job(Job.Kind.REPRODUCE, reproduction.pk)
    return reproduction


@ledger.write_transaction()
def finish_reproduction(*, reproduction: Reproduction, differing_sections: list[str], software: dict[str, str]) -> None:
    """Record the result of `reproduction`: DIFFERENT if there are `differing_sections`, and otherwise SAME.

    `software` holds the versions that ran it.
    """
    reproduction.differing_sections, reproduction.software = differing_sections, software
    _record_result(reproduction, Reproduction.Answer.DIFFERENT if differing_sections else Reproduction.Answer.SAME)


@ledger.write_transaction()
def fail_reproduction(*, reproduction: Reproduction) -> None:
    _record_result(reproduction, Reproduction.Answer.FAILED)


def _record_result(reproduction: Reproduction, answer: Reproduction.Answer) -> None:
    digests = {"results": reproduction.study.evaluation.digest, "answer": compute_digest(answer.value)}
    subject = reproduction.ledger_subject or reproduction.study_id
    reproduction.finished_at = ledger.append_entry(Event.REPRODUCTION_FINISHED, subject, digests).time
    reproduction.answer = answer
    reproduction.save()
