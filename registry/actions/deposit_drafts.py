"""Actions on a deposit that is not yet permanent: mapping its columns, confirming it and deleting it.

The cohort is UPLOADED while a worker inspects its draft, and DRAFT otherwise. Only a DRAFT can change, so a worker's
response always describes the current revision.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.utils import timezone

from registry import jobs, ledger, notifications
from registry.actions.custody import refresh_and_require_custodian
from registry.actions.deposits import accept_deposit, reject_deposit
from registry.actions.vault_files import discard_files
from registry.core.base.errors import Problem
from registry.core.base.frozen_model import FrozenModel
from registry.core.cohorts.summary import DepositSummary
from registry.core.specs.cohort import CohortSpec
from registry.core.studies.lifecycle import ConflictError
from registry.models import Cohort, DepositDraft, Event, Job, User

DRAFT_LIFETIME = timedelta(days=30)
_BUSY_MESSAGE = "A worker is reading the deposit. Wait until it has finished."


def create_draft(cohort: Cohort, *, is_guided: bool) -> None:
    _save_revision(DepositDraft(cohort=cohort, is_guided=is_guided), should_inspect=True)


def get_editable_draft(cohort: Cohort) -> DepositDraft:
    """Return the draft of `cohort`. Raise ConflictError if it has none, or a worker is inspecting it."""
    if cohort.state == Cohort.State.UPLOADED:
        raise ConflictError(_BUSY_MESSAGE)
    if cohort.state != Cohort.State.DRAFT:
        raise ConflictError(f"The deposit is already {cohort.state}.")
    return DepositDraft.objects.get(cohort=cohort)


@ledger.write_transaction()
def choose_sample_table(*, actor: User, cohort: Cohort, samples: str, sheet: str) -> None:
    """Discard the column mapping, and list the columns of worksheet `sheet` of the uploaded file `samples`.

    `actor` must be a custodian of the draft deposit `cohort`.
    """
    draft = _load_draft(actor, cohort)
    draft.answers = {"table": {"samples": samples, "sheet": sheet}}
    draft.profile_document = draft.spec_document = None
    _save_revision(draft, should_inspect=True)


@ledger.write_transaction()
def save_columns(*, actor: User, cohort: Cohort, answers: Mapping[str, Any]) -> None:
    draft = _load_draft(actor, cohort)
    draft.answers |= {"columns": answers}
    draft.spec_document = None
    _save_revision(draft, should_inspect=False)


@ledger.write_transaction()
def save_values(*, actor: User, cohort: Cohort, answers: Mapping[str, Any], spec: CohortSpec) -> None:
    """Store the value mapping form's `answers` and the resulting `spec` on the draft deposit `cohort`.

    Queue the validation of its files against `spec`. `actor` must be a custodian of `cohort`.
    """
    draft = _load_draft(actor, cohort)
    draft.answers |= {"values": answers}
    draft.spec_document = spec.to_document()
    _save_revision(draft, should_inspect=True)


def invalidate_summary(cohort: Cohort) -> None:
    """Recompute the summary of the draft of `cohort`, if there is one, because its minimum cell size changed."""
    if DepositDraft.objects.filter(cohort=cohort).exists():
        draft = get_editable_draft(cohort)
        if draft.has_spec:
            _save_revision(draft, should_inspect=True)


@ledger.write_transaction()
def record_inspection(*, draft: DepositDraft, response: FrozenModel) -> None:
    """Store a worker's `response` on the deposit `draft`.

    `response` is a `DepositSummary` if `draft` has a spec, and otherwise an `UploadProfile`.
    """
    if draft.has_spec:
        draft.summary_document = response.model_dump(mode="json")
    else:
        draft.profile_document = response.model_dump(mode="json")
    _finish_inspection(draft)


@ledger.write_transaction()
def fail_inspection(*, draft: DepositDraft, problems: Sequence[Problem]) -> None:
    """Store `problems` on `draft` for the custodian to correct.

    If the deposit is not guided (it has its own cohort.yaml), reject it instead.
    """
    if draft.is_guided:
        draft.problem_documents = [asdict(problem) for problem in problems]
        _finish_inspection(draft)
    else:
        reject_deposit(cohort=draft.cohort, problems=problems)
        draft.delete()


@ledger.write_transaction()
def confirm_deposit(*, actor: User, cohort: Cohort) -> None:
    """Accept `cohort` with the summary that its draft shows, and delete the draft.

    `actor` must be a custodian of `cohort`.
    """
    refresh_and_require_custodian(actor, cohort)
    if cohort.state == Cohort.State.ACCEPTED:
        return
    draft = get_editable_draft(cohort)
    accept_deposit(cohort=cohort, summary=require_summary(draft))
    draft.delete()


def require_summary(draft: DepositDraft) -> DepositSummary:
    if (summary := draft.summary) is None:
        raise ConflictError("The deposit has no totals to confirm. Complete the mapping of its columns first.")
    return summary


@ledger.write_transaction()
def delete_deposit(*, actor: User, cohort: Cohort) -> None:
    """Delete the draft or rejected `cohort`, with its files and all stored table cells quoted from them.

    `actor` must be a custodian of `cohort`.
    """
    refresh_and_require_custodian(actor, cohort)
    require_deletable(cohort)
    _erase_deposit(cohort, "A custodian deleted it.", exclude=[actor])


def require_deletable(cohort: Cohort) -> None:
    if cohort.state == Cohort.State.UPLOADED:
        raise ConflictError(_BUSY_MESSAGE)
    if cohort.state != Cohort.State.DRAFT and cohort.rejection is None:
        raise ConflictError(f"The deposit is {cohort.state}. Only a draft or a rejected deposit can be deleted.")


@ledger.write_transaction()
def delete_expired_drafts() -> None:
    cutoff = timezone.now() - DRAFT_LIFETIME
    for cohort in Cohort.objects.filter(state=Cohort.State.DRAFT, draft__changed_at__lt=cutoff):
        _erase_deposit(cohort, f"It was not changed or confirmed for {DRAFT_LIFETIME.days} days.")


def _load_draft(actor: User, cohort: Cohort) -> DepositDraft:
    refresh_and_require_custodian(actor, cohort)
    return get_editable_draft(cohort)


def _save_revision(draft: DepositDraft, *, should_inspect: bool) -> None:
    draft.revision += 1
    draft.changed_at, draft.summary_document, draft.problem_documents = timezone.now(), None, []
    draft.save()
    if should_inspect:
        Cohort.objects.filter(pk=draft.pk).update(state=Cohort.State.UPLOADED)
        jobs.enqueue_job(Job.Kind.INSPECT, draft.job_subject)


def _finish_inspection(draft: DepositDraft) -> None:
    draft.save()
    Cohort.objects.filter(pk=draft.pk).update(state=Cohort.State.DRAFT)
    if draft.revision == 1:
        text = (
            f"It is not deposited until you confirm it. An unchanged draft is deleted after {DRAFT_LIFETIME.days} days."
        )
        notifications.notify_custodians(draft.cohort, "the upload is ready to check", text)


def _erase_deposit(cohort: Cohort, reason: str, *, exclude: Sequence[User] = ()) -> None:
    DepositDraft.objects.filter(cohort=cohort).delete()
    discard_files(cohort.files.all())
    cohort.state, cohort.rejection = Cohort.State.PLANNED if cohort.planned_at else Cohort.State.DELETED, None
    cohort.save()
    ledger.append_entry(Event.DEPOSIT_DELETED, cohort.pk)
    custodians = cohort.custodians.filter(is_custodian=True, is_active=True)
    recipients = [custodian.email for custodian in custodians if custodian not in exclude]
    notifications.queue_email(recipients, f"{cohort.pk}: the deposit was deleted", reason, "/workspace/")
