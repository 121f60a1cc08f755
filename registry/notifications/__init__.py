"""Queued email notifications. They contain only ids and links, because email is not confidential."""

from collections.abc import Collection, Iterable

from django.conf import settings
from django.db import transaction

from registry import jobs
from registry.models import Cohort, Job, Notice, Study, User


def queue_email(recipients: Iterable[str], subject: str, text: str, path: str) -> None:
    """Queue an email with `subject`, `text` and a link to the URL `path` for each address in `recipients`.

    The emails are committed with the caller's transaction.
    """
    for recipient in recipients:
        notice = Notice.objects.create(to=recipient, subject=subject, body=f"{text}\n\n{settings.SITE_URL}{path}\n")
        jobs.enqueue_job(Job.Kind.NOTIFY, notice.pk)


@transaction.atomic
def queue_secret_mail(recipient: str, subject: str, body: str) -> None:
    """Queue an email with `subject` to `recipient`. Its `body` is encrypted in the database until it is sent."""
    notice = Notice.objects.create(to=recipient, subject=subject, sealed_body=body)
    jobs.enqueue_job(Job.Kind.NOTIFY, notice.pk)


def notify_users(users: Iterable[User], subject_object: Study | Cohort, subject: str, text: str) -> None:
    queue_email(
        (user.email for user in users if user.is_active),
        f"{subject_object.pk}: {subject}",
        text,
        subject_object.get_absolute_url(),
    )


def notify_custodians(cohort: Cohort, subject: str, text: str, *, exclude: Collection[User] = ()) -> None:
    """Queue an email with `subject` and `text` for each vetted custodian of `cohort` who is not in `exclude`."""
    custodians = cohort.custodians.filter(is_custodian=True)
    notify_users((custodian for custodian in custodians if custodian not in exclude), cohort, subject, text)
