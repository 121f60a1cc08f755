"""Actions that queue and record the DOI of a public study. They are separate from the lock, which never waits."""

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.db.models import F

from registry import jobs, ledger, permissions
from registry.models import Job, Study


def queue_doi_registrations() -> None:
    """Queue a job for each public study whose current plan version DataCite has not been sent, if it is configured."""
    if not settings.DATACITE_URL:
        return
    unfinished_jobs = Job.objects.filter(kind=Job.Kind.DOI, state__in=jobs.UNFINISHED_STATES)
    studies = (
        permissions.get_readable_studies(AnonymousUser())
        .filter(doi_version__lt=F("plan__version"))
        .exclude(pk__in=unfinished_jobs.values("subject"))
    )
    if not studies.exists():
        return
    with ledger.write_transaction():
        for study_id, version in studies.values_list("pk", "plan__version"):
            Study.objects.filter(pk=study_id).update(doi_version=version)
            Job.objects.filter(kind=Job.Kind.DOI, subject=study_id).delete()
            jobs.enqueue_job(Job.Kind.DOI, study_id)


@ledger.write_transaction()
def record_doi(*, study: Study, doi: str) -> None:
    Study.objects.filter(pk=study.pk).update(doi=doi)


@ledger.write_transaction()
def reset_doi_version(study_id: str, failure: str) -> None:
    """Have the study `study_id` queued again, after its job ended with the error code `failure`."""
    Study.objects.filter(pk=study_id).update(doi_version=0)
