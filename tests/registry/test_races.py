import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest
from django.db import connection

from registry import jobs, keys, ledger
from registry.actions import studies, unblinding
from registry.core.ledger.checkpoints import Checkpoint
from registry.core.studies.lifecycle import ConflictError
from registry.models import Approval, Event, Job, LedgerEntry, Study
from tests.support import factories

pytestmark = pytest.mark.django_db(transaction=True)


def run_concurrently(*functions):
    barrier = threading.Barrier(len(functions))

    def run_after_barrier(function):
        try:
            barrier.wait()
            with suppress(ConflictError):
                return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run_after_barrier, functions))


def test_concurrent_appends_leave_no_gap_or_fork():
    run_concurrently(*[partial(ledger.append_entry, Event.PLAN_LOCKED, "PS-1")] * 12)
    assert [entry.index for entry in LedgerEntry.objects.all()] == list(range(12))
    assert (
        Checkpoint.from_signed_note(ledger.get_latest_checkpoint().note, keys.load_public_keys()).root
        == ledger.get_tree(12).compute_root()
    )


def test_exactly_one_concurrent_worker_claims_job():
    jobs.enqueue_job(Job.Kind.RUN, "PS-1")
    assert sum(map(bool, run_concurrently(*[partial(jobs.claim_job, Job.objects.get().pk)] * 8))) == 1


def test_concurrent_withdrawal_and_approval_are_mutually_exclusive():
    study = factories.make_study("requested")
    author, custodian = study.team.members.get(), study.plan.uses.get().cohort.depositor
    run_concurrently(
        *(partial(studies.withdraw_study, actor=author, study=Study.objects.get(), reason="No.") for _ in range(4)),
        *(partial(unblinding.approve_unblinding, actor=custodian, approval=Approval.objects.get()) for _ in range(4)),
    )
    events = [entry.event for entry in LedgerEntry.objects.filter(subject=study.pk)][2:]
    assert (Study.objects.get().state, events, Job.objects.filter(kind="run").count()) in [
        ("withdrawn", ["study-withdrawn"], 0),
        ("running", ["unblinding-approved", "study-unblinded"], 1),
    ]
