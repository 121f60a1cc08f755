"""Actions that record a site's contact with the registry, and its answers."""

from django.utils import timezone

from audits.core.federation.answers import find_response_error
from audits.core.federation.messages import Answer, SignedMessage
from audits.queries.site_tasks import load_task
from registry import jobs, keys, ledger
from registry.core.base.errors import InputError, Problem
from registry.core.ledger.checkpoints import Checkpoint, NoteError
from registry.core.studies.lifecycle import ConflictError
from registry.models import Site, SiteKey, SiteTask
from registry.queries.sites import get_open_tasks


def record_contact(*, site: Site, version: str) -> None:
    Site.objects.filter(pk=site.pk).update(last_seen_at=timezone.now(), version=version)


def store_answer(*, key: SiteKey, message: SignedMessage, answer: Answer) -> None:
    """Store `answer`, the document of `message`, which `key` signed. Queue its job if that waits for no other site.

    Raise ConflictError if its task is not open, and InputError if it does not answer that task.
    """
    open_tasks = get_open_tasks().filter(pk=answer.task, site=key.site_id, site__keys=key, site__keys__revoked_at=None)
    if (row := open_tasks.first()) and (error := _find_answer_error(row, answer)):
        raise InputError(Problem("bad-answer", error, "Upgrade Prespec at the site to the registry's release."))
    with ledger.write_transaction():
        if row is None or not open_tasks.exists():
            raise ConflictError(f"Task {answer.task} of {key.site_id} is not open. It may have been answered.")
        row.refusal = answer.refusal or ""
        if not answer.refusal:
            row.answer, row.key = message.model_dump(mode="json"), key
        row.save()
        is_last_answer = not get_open_tasks().filter(job=row.job_id, kind=row.kind).exists()
        if is_last_answer or answer.problems:
            jobs.requeue_job(row.job)


def _find_answer_error(row: SiteTask, answer: Answer) -> str:
    task = load_task(row)
    if (answer.study, answer.plan) != (task.study, task.compute_digests()["plan"]):
        return "The answer is for another study or plan."
    try:
        Checkpoint.from_signed_note(answer.checkpoint, keys.load_public_keys())
    except NoteError:
        return "The answer's checkpoint is not signed by this registry."
    return "" if answer.response is None else find_response_error(task, answer.response, row.site_id, str(row.site))
