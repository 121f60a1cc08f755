import threading
import time
from contextlib import closing
from datetime import timedelta
from unittest import mock

import pytest
from django.core import mail
from django.db import DatabaseError, connection
from django.utils import timezone
from kombu.exceptions import OperationalError

from registry import jobs, ledger, notifications, tasks
from registry.ledger import checkpoint_cache
from registry.models import Event, Job, Notice
from tests.support.factories import run_pending_jobs

pytestmark = pytest.mark.django_db


@pytest.fixture
def send_task(monkeypatch):
    broker = mock.Mock()
    monkeypatch.setattr(jobs, "current_app", broker)
    return broker.send_task


@pytest.fixture
def job(db):
    notifications.queue_email(["custodian@example.org"], "Decide", "A study waits.", "/")
    return Job.objects.get()


def expire_leases():
    Job.objects.update(due_at=timezone.now() - timedelta(seconds=1))


def test_job_is_dispatched_to_its_queue_after_commit(send_task, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks(execute=True):
        jobs.enqueue_job(Job.Kind.RUN, "PS-1")
        jobs.enqueue_job(Job.Kind.PREFLIGHT, 1)
        send_task.assert_not_called()
    assert [(call.args[0], call.kwargs["queue"]) for call in send_task.mock_calls] == [
        ("run", "long"),
        ("preflight", "short"),
    ]


def test_lost_broker_message_is_redispatched(send_task, django_capture_on_commit_callbacks):
    send_task.side_effect = [OperationalError, None]
    with django_capture_on_commit_callbacks(execute=True):
        jobs.enqueue_job(Job.Kind.RUN, "PS-1")
    jobs.dispatch_due_jobs()
    assert send_task.call_count == 1
    expire_leases()
    jobs.dispatch_due_jobs()
    jobs.dispatch_due_jobs()
    assert send_task.call_count == 2


def test_duplicate_delivery_runs_task_once(job):
    tasks.notify.run(job.pk)
    tasks.notify.run(job.pk)
    assert [message.to for message in mail.outbox] == [["custodian@example.org"]]
    assert not Notice.objects.exists()


def test_leased_job_is_neither_claimed_nor_redispatched(job, send_task):
    assert jobs.claim_job(job.pk)
    jobs.dispatch_due_jobs()
    assert jobs.claim_job(job.pk) is None
    send_task.assert_not_called()


def test_worker_with_expired_lease_cannot_write(job, send_task):
    stalled_lease = jobs.claim_job(job.pk)
    expire_leases()
    jobs.dispatch_due_jobs()
    second_lease = jobs.claim_job(job.pk)
    with pytest.raises(jobs.LeaseLostError), stalled_lease.commit_result():
        Notice.objects.all().delete()
    assert Notice.objects.exists()
    with second_lease.commit_result():
        pass
    assert Job.objects.get().state == "done"


def test_job_fails_after_max_attempts_with_lost_workers(job, send_task):
    for _ in range(jobs.MAX_ATTEMPTS[Job.Kind.NOTIFY]):
        jobs.claim_job(job.pk)
        expire_leases()
        jobs.dispatch_due_jobs()
    tasks.notify.run(job.pk)
    assert Job.objects.values_list("state", "failure").get() == ("failed", "worker-lost")
    assert not mail.outbox


def test_failed_attempt_is_retried_after_delay(job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "send_mail", mock.Mock(side_effect=ConnectionRefusedError))
        tasks.notify.run(job.pk)
    tasks.notify.run(job.pk)
    assert not mail.outbox
    run_pending_jobs()
    assert len(mail.outbox) == 1
    assert Job.objects.values_list("state", "attempts").get() == ("done", 2)


@pytest.mark.django_db(transaction=True)
def test_lease_is_renewed_while_job_runs(send_task, job, settings):
    settings.JOB_LEASE_SECONDS = 0.2
    lease = jobs.claim_job(job.pk)
    initial_due_at = Job.objects.get().due_at
    with lease.renew_in_background():
        deadline = time.monotonic() + 20
        while Job.objects.get().due_at == initial_due_at and time.monotonic() < deadline:
            time.sleep(0.02)
    assert Job.objects.get().due_at > initial_due_at


def test_lease_expiry_during_database_outage_is_not_counted(job, send_task, monkeypatch, settings):
    settings.JOB_LEASE_SECONDS = 0.04
    renewal_failed = threading.Event()

    def simulate_outage(*message):
        with monkeypatch.context() as patch:
            patch.setattr(jobs.JobLease, "_filter_leased_job", mock.Mock(side_effect=DatabaseError))
            patch.setattr(jobs.logger, "warning", lambda *_: (renewal_failed.set(), time.sleep(1)))
            assert renewal_failed.wait(20)
        expire_leases()
        jobs.dispatch_due_jobs()

    monkeypatch.setattr(tasks, "send_mail", simulate_outage)
    tasks.notify.run(job.pk)
    assert Job.objects.values_list("state", "attempts", "excused").get() == ("queued", 1, 1)


@pytest.mark.parametrize(("error_kind", "uncounted"), [("full", 1), ("job error", 0)])
@pytest.mark.django_db(transaction=True)
def test_full_database_is_not_counted_as_attempt_but_job_error_is(send_task, job, monkeypatch, error_kind, uncounted):
    raise_template = "DO $$ BEGIN RAISE USING ERRCODE = '{}'; END $$"
    statements = {
        ("postgresql", "full"): [raise_template.format("disk_full")],
        ("postgresql", "job error"): [raise_template.format("program_limit_exceeded")],
        ("sqlite", "full"): ["PRAGMA max_page_count = 1", "UPDATE registry_notice SET body = zeroblob(50000000)"],
        ("sqlite", "job error"): ["SELECT * FROM absent"],
    }

    def raise_database_error(*message):
        with closing(connection), connection.cursor() as cursor:
            for statement in statements[connection.vendor, error_kind]:
                cursor.execute(statement)

    monkeypatch.setattr(tasks, "send_mail", raise_database_error)
    tasks.notify.run(job.pk)
    assert Job.objects.values_list("state", "attempts", "excused").get() == ("waiting", 1, uncounted)


def test_ledger_rollback_is_not_counted_as_attempt(send_task, job, monkeypatch):
    monkeypatch.setattr(checkpoint_cache, "find_lost_checkpoint", lambda: "A checkpoint")
    monkeypatch.setattr(tasks, "send_mail", lambda *_: ledger.append_entry(Event.MINIMUM_SET, "CO-1"))
    tasks.notify.run(job.pk)
    assert Job.objects.values_list("state", "attempts", "excused").get() == ("waiting", 1, 1)
