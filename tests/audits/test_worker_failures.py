"""Tests that a failure of a worker's host never consumes a study's evaluation. They use real child processes."""

import sys

import pytest
from django.core.management import call_command

from audits import tasks
from evaluations.actions.reproductions import request_reproduction
from registry import jobs
from registry.models import Job
from registry.queries.study_status import get_status
from tests.support import factories, onnx_models
from tests.support.child_faults import BLOCK_IN_EVALUATION_SCRIPT

pytestmark = pytest.mark.django_db

HIDE_ONNXRUNTIME_SCRIPT = "sys.modules['onnxruntime'] = None"
ALLOCATE_IN_PROBE_SCRIPT = """
import numpy
from evaluations.core.diagnostics import runner
runner.find_proxies = lambda roster: numpy.ones(2**40)
"""
CRASH_RULE_AND_PROBE_SCRIPT = """
import logging
from audits.core.rules.leakage.repeated_looks import repeated_looks as rule
from evaluations.core.diagnostics import runner

def find_proxies(roster):
    logging.getLogger("library").error("%s", roster.inputs.cohorts[0].ids)
    raise KeyError(roster.inputs.cohorts[0].ids)

def repeated_looks(study):
    raise ValueError("a private cell")

repeated_looks.__module__ = rule.check.__module__
object.__setattr__(rule, "check", repeated_looks)
runner.find_proxies = find_proxies
"""


def run_attempts(task, subject, attempt_count=1):
    """Run `task` on the job of `subject` up to `attempt_count` times, and return the job."""
    job = jobs.get_job(task.name, subject)
    for _ in range(attempt_count):
        Job.objects.filter(pk=job.pk, state="waiting").update(state="queued")
        task.run(job.pk)
    job.refresh_from_db()
    return job


def make_onnx_signature():
    step = onnx_models.make_onnx_step(onnx_models.build_matmul_model([1.5, 0.01]), ["marker", "other"], name="score")
    return factories.make_signature(steps=[step])


@pytest.mark.parametrize("fault", ["missing interpreter", "exit at startup", "missing package"])
def test_run_waits_without_decryption_while_child_cannot_start(fault, faults, monkeypatch, caplog):
    study = factories.make_study("running")
    decryption_count = study.decryptions.count()
    source = "sys.modules['audits.core.engine'] = None" if fault == "missing package" else "os._exit(1)"
    with faults.inject(source), monkeypatch.context() as patch:
        if fault == "missing interpreter":
            patch.setattr(sys, "executable", str(faults.directory / "python"))
        job = run_attempts(tasks.run_evaluation, study.pk, jobs.MAX_ATTEMPTS["run"] + 1)
    assert (job.state, study.decryptions.count()) == ("waiting", decryption_count)
    assert "The child process could not start" in caplog.text
    assert get_status(study, is_member=True).actor == "operator"
    assert factories.advance_study(study, "reported").success


def test_deposit_preflight_and_reproduction_wait_while_child_cannot_start(faults):
    study = factories.make_study()
    cohort, member = study.plan.uses.get().cohort, study.team.members.get()
    reproduction = request_reproduction(actor=member, study=study)
    draft = factories.plans.draft_study(
        actor=member, team=study.team, spec=factories.make_plan_spec(study.signature, cohort, seed=7)
    )
    deposit = factories.deposit_files(cohort.depositor, factories.make_cohort_files())
    subjects = {
        tasks.validate_deposit: deposit.pk,
        tasks.run_preflight: draft.plan_id,
        tasks.run_reproduction: reproduction.pk,
    }
    with faults.inject("os._exit(1)"):
        assert [run_attempts(task, subject, 4).state for task, subject in subjects.items()] == ["waiting"] * 3
    factories.run_pending_jobs()
    for row in (deposit, draft, reproduction):
        row.refresh_from_db()
    assert (deposit.state, draft.plan.preflight.state, reproduction.answer) == ("accepted", "passed", "same")


def test_run_waits_for_onnxruntime(faults, caplog):
    study = factories.make_study("running", signature=make_onnx_signature())
    with faults.inject(HIDE_ONNXRUNTIME_SCRIPT):
        job = run_attempts(tasks.run_evaluation, study.pk)
    assert (job.state, job.attempts - job.excused) == ("waiting", 0)
    assert "prespec[onnx]" in caplog.text
    assert factories.advance_study(study, "reported").success


def test_comparison_with_onnx_signature_is_not_skipped_without_onnxruntime(faults):
    cohort = factories.make_cohort()
    # Both preflights precede both locks, so only the run can find that the signatures are related.
    study = factories.make_study("draft", cohort=cohort)
    onnx_study = factories.make_study("locked", cohort=cohort, signature=make_onnx_signature())
    assert not study.signature.relations.exists()
    factories.advance_study(study, "running")
    with faults.inject(HIDE_ONNXRUNTIME_SCRIPT):
        assert run_attempts(tasks.run_evaluation, study.pk).state == "waiting"
    related_analyses = factories.advance_study(study, "reported").evaluation.document["history"]["looks"]
    assert [analysis["study"] for analysis in related_analyses] == [onnx_study.pk]


def test_run_is_resumed_after_timeout(faults, settings):
    study = factories.make_study("running")
    settings.JOB_SECONDS = 0.5
    with faults.inject(BLOCK_IN_EVALUATION_SCRIPT):
        assert run_attempts(tasks.run_evaluation, study.pk).failure == "out-of-time"
    call_command("resume_run", study.pk)
    assert factories.advance_study(study, "reported").success


def test_memory_limit_in_probe_fails_attempt_instead_of_publishing_incomplete_audit(faults, monkeypatch):
    study = factories.make_study("running")
    monkeypatch.setitem(jobs.MAX_ATTEMPTS, "run", 1)
    with faults.inject(ALLOCATE_IN_PROBE_SCRIPT):
        assert run_attempts(tasks.run_evaluation, study.pk).failure == "out-of-memory"
    call_command("resume_run", study.pk)
    assert factories.advance_study(study, "reported").evaluation.document["probes"]["failed"] == []


def test_rule_and_probe_crashes_reach_worker_log_without_cohort_data(faults, caplog):
    samples = factories.simulate_samples()
    study = factories.make_study("running", cohort=factories.make_cohort(samples=samples))
    with faults.inject(CRASH_RULE_AND_PROBE_SCRIPT):
        assert run_attempts(tasks.run_evaluation, study.pk).state == "done"
    messages = [record.getMessage() for record in caplog.records if getattr(record, "subject", None) == study.pk]
    assert [message.partition(" at:")[0] for message in messages] == [
        "The diagnostic proxies crashed with KeyError",
        "The rule repeated-looks crashed with ValueError",
    ]
    assert "diagnostics/runner.py:" in messages[0]
    assert [text for text in ("a private cell", *samples["id"]) if text in caplog.text] == []
