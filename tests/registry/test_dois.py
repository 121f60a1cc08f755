"""Tests of DOI registration, against a stand-in for DataCite on loopback."""

from datetime import timedelta
from unittest import mock

import httpx
import pytest
from celery import current_app
from django.utils import timezone

from registry import datacite, jobs
from registry.actions import plans, studies
from registry.actions.dois import queue_doi_registrations
from registry.models import Job
from tests.support import clients, factories, fake_datacite

pytestmark = pytest.mark.django_db


@pytest.fixture
def server(settings):
    with fake_datacite.run_fake_datacite() as state:
        settings.DATACITE_URL, settings.DATACITE_PREFIX = state.url, fake_datacite.PREFIX
        settings.DATACITE_REPOSITORY, settings.DATACITE_PASSWORD = fake_datacite.REPOSITORY, fake_datacite.PASSWORD
        yield state


def attempt_doi_jobs():
    """Queue the DOIs that are due, and make one attempt at each unfinished job."""
    queue_doi_registrations()
    for job in Job.objects.filter(kind=Job.Kind.DOI, state__in=jobs.UNFINISHED_STATES):
        Job.objects.filter(pk=job.pk).update(state=Job.State.QUEUED)
        current_app.tasks[job.kind].run(job.pk)


def test_doi_is_retried_after_outage_and_updated_after_amendment(server):
    server.is_down = True
    study = factories.make_study("locked")
    assert server.request_count == 0
    for _ in range(jobs.MAX_ATTEMPTS[Job.Kind.DOI] + 1):
        attempt_doi_jobs()
    server.is_down = False
    attempt_doi_jobs()
    study.refresh_from_db()
    assert list(server.records) == [study.doi] == [f"10.5072/{study.pk.lower()}"]
    assert server.records[study.doi]["url"].endswith(study.get_absolute_url())
    assert f"https://doi.org/{study.doi}" in clients.make_session_client(None).get(study.get_absolute_url()).text

    request_count, actor = server.request_count, study.team.members.get()
    attempt_doi_jobs()
    assert server.request_count == request_count
    plan = plans.propose_plan(actor=actor, study=study, spec=study.plan.spec.model_copy(update={"title": "New title"}))
    factories.run_pending_jobs()
    plans.amend_plan(actor=actor, study=study, digest=plan.digest, reason="A clearer title.")
    attempt_doi_jobs()
    [record] = server.records.values()
    assert (record["version"], record["titles"]) == ("2", [{"title": "New title"}])


def test_nothing_is_sent_for_draft_or_under_embargo(server):
    draft = factories.make_study("draft")
    study = factories.make_study("locked", embargo_until=timezone.localdate() + timedelta(days=30))
    attempt_doi_jobs()
    for hidden_study in (draft, study):
        with pytest.raises(jobs.JobError, match="not-public"):
            datacite.publish_study(hidden_study)
    assert server.request_count == 0

    studies.lift_embargo(actor=study.team.members.get(), study=study)
    attempt_doi_jobs()
    assert list(server.records) == [f"10.5072/{study.pk.lower()}"]


def test_rejected_or_unanswered_request_stores_no_doi(server, settings):
    study = factories.make_study("locked")
    with mock.patch.object(datacite, "build_metadata", return_value={"doi": f"10.5072/{study.pk.lower()}"}):
        attempt_doi_jobs()
    settings.DATACITE_PASSWORD = "another password"
    attempt_doi_jobs()
    with mock.patch.object(httpx, "put", side_effect=httpx.ReadTimeout("timeout")) as put:
        attempt_doi_jobs()
        attempt_doi_jobs()
    study.refresh_from_db()
    assert (server.request_count, put.call_count, server.records, study.doi) == (2, 1, {}, "")
    assert jobs.get_job(Job.Kind.DOI, study.pk).state == Job.State.WAITING


def test_nothing_is_queued_without_configuration():
    factories.make_study("locked")
    queue_doi_registrations()
    assert not Job.objects.filter(kind=Job.Kind.DOI).exists()
