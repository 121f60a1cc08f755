"""The Celery tasks that send email and register DOIs. The computational tasks are in `audits.tasks`."""

import logging
import time

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.core.cache import cache
from django.core.mail import send_mail

from registry import datacite, jobs
from registry.actions import dois
from registry.models import Job, Notice, Study
from registry.notifications import smtp_errors

logger = logging.getLogger(__name__)

_SMTP_TIMEOUT_KEY = "mail:timed-out"


def _delete_notice(notice_id: str, failure: str = "") -> None:
    Notice.objects.filter(pk=notice_id).delete()


@jobs.register_task(Job.Kind.NOTIFY, on_failure=_delete_notice)
def notify(lease: jobs.JobLease) -> None:
    """Send the queued email whose id is the subject of the job `lease`.

    A mail outage does not count as an attempt, so the message is retried until the outage ends.
    """
    try:
        notice = Notice.objects.get(pk=lease.subject)
    except (InvalidToken, FileNotFoundError) as error:
        raise jobs.UnavailableError(
            f"This worker's notes.key is missing or does not decrypt message {lease.subject}."
        ) from error
    _deliver_notice(notice)
    with lease.commit_result():
        _delete_notice(lease.subject)


def _deliver_notice(notice: Notice) -> None:
    if cache.get(_SMTP_TIMEOUT_KEY):
        raise jobs.UnavailableError(
            f"The mail server timed out on an earlier message, so message {notice.pk} is deferred."
        )
    started_at = time.monotonic()
    try:
        send_mail(f"[Prespec] {notice.subject}", notice.sealed_body or notice.body, None, [notice.to])
    except OSError as error:  # Includes every SMTP and TLS error.
        if time.monotonic() - started_at >= settings.EMAIL_TIMEOUT:
            # Deposits and preflights share this queue, and must not wait out one timeout for each queued message.
            cache.set(_SMTP_TIMEOUT_KEY, True, timeout=settings.JOB_LEASE_SECONDS)
        reply = smtp_errors.get_reply(error)
        if smtp_errors.is_permanent_rejection(error):
            logger.error("The mail server permanently rejected message %s: %s", notice.pk, reply)
            raise jobs.JobError("mail-rejected", is_final=True) from error
        message = f"The mail server did not accept message {notice.pk}: {reply or repr(error)}"
        raise jobs.UnavailableError(message, backoff=reply is not None) from error


@jobs.register_task(Job.Kind.DOI, on_failure=dois.reset_doi_version)
def register_doi(lease: jobs.JobLease) -> None:
    """Send DataCite the current metadata of the study that is the subject of the job `lease`."""
    study = Study.objects.get(pk=lease.subject)
    doi = datacite.publish_study(study)
    with lease.commit_result():
        dois.record_doi(study=study, doi=doi)
