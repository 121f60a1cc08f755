"""Tests that a missing or corrupt vault file delays a job without failing or repeating the evaluation."""

import io
import os
from pathlib import Path

import pytest
from django.core.files.storage import storages
from django.utils import timezone

from audits import sandbox_runner, tasks
from evaluations.actions.reproductions import request_reproduction
from registry import jobs
from registry.actions.cohorts import destroy_data
from registry.core.studies.lifecycle import ConflictError
from registry.models import Job, LedgerEntry
from registry.queries.study_status import get_status
from registry.vault import upload_encryption
from tests.support import factories

pytestmark = pytest.mark.django_db


def encrypt_bytes(data):
    with upload_encryption.encrypt_stream("samples.csv", io.BytesIO(data)) as upload:
        return upload.read()


CORRUPTIONS = {
    "missing": Path.unlink,
    "cut": lambda path: os.truncate(path, path.stat().st_size - 1),
    "swapped": lambda path: path.write_bytes(encrypt_bytes(b"id\n1\n")),
}


@pytest.fixture(autouse=True)
def _run_sandbox_in_process(monkeypatch):
    monkeypatch.setattr(sandbox_runner, "_iter_replies", factories.run_sandbox_in_process)


def get_vault_path(cohort):
    return Path(storages["vault"].path(cohort.files.get(path="samples.csv").stored_as))


def run_attempt(task, job):
    Job.objects.filter(pk=job.pk, state="waiting").update(state="queued")
    task.run(job.pk)
    job.refresh_from_db()


@pytest.mark.parametrize("fault", CORRUPTIONS)
def test_run_waits_for_missing_file_and_runs_once(fault, caplog):
    samples = factories.simulate_samples()
    cohort = factories.make_cohort(samples=samples)
    study = factories.make_study("running", cohort=cohort)
    job, path = jobs.get_job("run", study.pk), get_vault_path(cohort)
    CORRUPTIONS[fault](path)
    for _ in range(jobs.MAX_ATTEMPTS["run"] + 3):
        run_attempt(tasks.run_evaluation, job)
    study.refresh_from_db()
    assert (study.state, job.state) == ("running", "waiting")
    assert f"{path.name} ('samples.csv' of {cohort.pk})" in caplog.text
    assert get_status(study, is_member=True).actor == "operator"
    assert 3500 < (job.due_at - timezone.now()).total_seconds() <= 3600

    # With no backup, the custodian's original file works: the digest covers the plaintext.
    path.write_bytes(encrypt_bytes(factories.make_cohort_files(samples)["samples.csv"]))
    assert factories.advance_study(study, "reported").success
    assert not study.post_hoc
    assert LedgerEntry.objects.filter(subject=study.pk, event__startswith="evaluation").count() == 1


def test_missing_file_delays_preflight_and_reproduction_but_rejects_deposit():
    study = factories.make_study()
    cohort, actor = study.plan.uses.get().cohort, study.team.members.get()
    reproduction = request_reproduction(actor=actor, study=study)
    draft = factories.plans.draft_study(
        actor=actor, team=study.team, spec=factories.make_plan_spec(study.signature, cohort, seed=7)
    )
    deposit = factories.deposit_files(cohort.depositor, factories.make_cohort_files())
    for corrupt_cohort in (cohort, deposit):
        CORRUPTIONS["cut"](get_vault_path(corrupt_cohort))
    for task, subject in ((tasks.run_reproduction, reproduction.pk), (tasks.run_preflight, draft.plan_id)):
        run_attempt(task, job := jobs.get_job(task.name, subject))
        assert (job.state, job.awaits) == ("waiting", cohort)
    assert get_status(draft, is_member=True).actor == "operator"
    run_attempt(tasks.validate_deposit, jobs.get_job("accept", deposit.pk))
    deposit.refresh_from_db()
    assert [problem.code for problem in deposit.problems] == ["damaged-upload"]


def test_permanently_lost_cohort_can_be_destroyed_and_its_study_fails(django_capture_on_commit_callbacks):
    intact_cohort, missing_cohort = factories.make_cohort(), factories.make_cohort(name="Another")
    study = factories.make_study("running", cohort=intact_cohort, cohorts=[intact_cohort.pk, missing_cohort.pk])
    get_vault_path(missing_cohort).unlink()
    run_attempt(tasks.run_evaluation, job := jobs.get_job("run", study.pk))
    with pytest.raises(ConflictError, match="is running"):
        destroy_data(actor=intact_cohort.depositor, cohort=intact_cohort)
    with django_capture_on_commit_callbacks(execute=True):
        destroy_data(actor=missing_cohort.depositor, cohort=missing_cohort)
    run_attempt(tasks.run_evaluation, job)
    study.refresh_from_db()
    assert (study.state, study.failure) == ("failed", "destroyed-cohort")


def test_destroying_data_cannot_cancel_resumed_run():
    cohort = factories.make_cohort()
    study = factories.make_study("running", cohort=cohort)
    get_vault_path(cohort).unlink()
    run_attempt(tasks.run_evaluation, job := jobs.get_job("run", study.pk))
    jobs.dispatch_due_jobs(include_not_due=True)
    assert jobs.claim_job(job.pk)
    with pytest.raises(ConflictError, match="is running"):
        destroy_data(actor=cohort.depositor, cohort=cohort)
