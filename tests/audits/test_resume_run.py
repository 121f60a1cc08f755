"""Tests of resuming a failed run that released no results, which must not make the study post hoc."""

from datetime import timedelta
from importlib import import_module
from unittest import mock

import pytest
from django.apps import apps
from django.core import mail
from django.core.management import CommandError, call_command
from django.utils import timezone

from audits import tasks
from audits.queries.verified_results import find_study, list_other_evaluations
from audits.sandbox_runner import SandboxRunner
from evaluations.actions.evaluations import resume_run
from prespec.operations.integrity import database_checks
from prespec.operations.monitoring import metrics
from registry import jobs
from registry.actions.cohorts import destroy_data, set_minimum
from registry.core.studies.lifecycle import ConflictError
from registry.models import LedgerEntry, Study
from registry.queries.study_status import get_status
from tests.audits.review_factories import run_verify
from tests.registry.db.test_immutability_triggers import is_rejected
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client

pytestmark = pytest.mark.django_db


@pytest.fixture
def cohort(db):
    return factories.make_cohort()


@pytest.fixture
def failed_study(cohort):
    return factories.make_study("failed", cohort=cohort)


def get_events(study):
    return list(LedgerEntry.objects.filter(subject=study.pk).values_list("event", flat=True))


def get_flagged_rules(study):
    return set(study.findings.filter(status="flagged").values_list("rule", flat=True))


def test_resumed_run_reports_under_original_lock_and_approvals(failed_study, cohort):
    unblinded_at, events = failed_study.unblinded_at, get_events(failed_study)
    set_minimum(actor=cohort.depositor, cohort=cohort, minimum=1)
    call_command("resume_run", failed_study.pk.lower())
    study = factories.advance_study(failed_study, "reported")
    assert get_events(study) == [*events, "evaluation-resumed", "evaluation-reported"]
    assert (study.success, study.post_hoc, study.failure, study.unblinded_at) == (True, False, "", unblinded_at)
    assert study.evaluation.minimum == study.plan.approvals.get().minimum > 1
    assert not get_flagged_rules(study) & {"repeated-looks", "not-prespecified"}
    assert [*database_checks.find_state_errors(), *database_checks.find_document_errors()] == []


def test_resumed_study_passes_journal_check_and_bundle_verification(failed_study, client, tmp_path):
    resume_run(actor=None, study=failed_study)
    study = factories.advance_study(failed_study, "reported")
    body = {"study": study.pk, "claims": [{"metric": "auc", "estimate": "0.9"}]}
    checks = client.post("/api/v1/checks/", body, "application/json").json()["checks"]
    assert {check["check"]: check["status"] for check in checks}["ledger-proof"] == "pass"
    assert run_verify(client.get(f"/api/v1/studies/{study.pk}/bundle.zip").getvalue(), tmp_path).exit_code == 0
    page = client.get(study.get_absolute_url()).text
    assert "The operator resumed the evaluation" in page
    assert "The run failed 1 time without releasing any result" in page


def test_each_resumption_has_full_attempt_limit_and_failure_counter_never_decreases():
    study = factories.make_study("running")

    def get_failure_count():
        return next(
            sample.value for sample in metrics._collect_failure_metric().samples if sample.labels["kind"] == "run"
        )

    with mock.patch.object(SandboxRunner, "execute", side_effect=jobs.JobError("out-of-memory")) as execute:
        for failure_count in (1, 2):
            factories.run_pending_jobs()
            assert (execute.call_count, get_failure_count()) == (5 * failure_count, failure_count)
            resume_run(actor=None, study=study)
            assert get_failure_count() == failure_count
    assert factories.advance_study(study, "reported").success


def test_stale_worker_cannot_store_results_after_resumption():
    study = factories.make_study("running")
    job = jobs.get_job("run", study.pk)
    stale_claim = jobs.claim_job(job.pk)
    jobs.dispatch_due_jobs(include_not_due=True)
    resume_run(actor=None, study=factories.advance_study(study, "failed"))
    assert jobs.claim_job(job.pk)
    with pytest.raises(jobs.LeaseLostError), stale_claim.commit_result():
        pass


@pytest.mark.parametrize("state", ["draft", "locked", "requested", "running", "reported", "withdrawn"])
def test_command_rejects_study_that_has_not_failed(state):
    study = factories.make_study(state)
    events = get_events(study)
    with pytest.raises(CommandError, match=r"must be failed|already queued"):
        call_command("resume_run", study.pk)
    assert get_events(study) == events


def test_command_rejects_unknown_study_id():
    with pytest.raises(CommandError, match="No study has the id 'PS-1'"):
        call_command("resume_run", "PS-1")


def test_destroyed_cohort_prevents_resumption(failed_study, cohort):
    destroy_data(actor=cohort.depositor, cohort=cohort)
    with pytest.raises(ConflictError, match="destroyed") as error:
        resume_run(actor=None, study=failed_study)
    assert cohort.pk not in str(error.value)
    assert get_status(failed_study, is_member=True).actor == "nobody"
    assert failed_study.pk not in make_session_client(factories.make_operator()).get("/workspace/").text


def test_voided_approval_prevents_resumption(failed_study):
    failed_study.plan.approvals.update(voided_at=timezone.now())
    with pytest.raises(ConflictError, match="no valid approval"):
        resume_run(actor=None, study=failed_study)


def test_waiting_run_is_retried_immediately_without_ledger_entry():
    study = factories.make_study("running")
    with mock.patch.object(SandboxRunner, "execute", side_effect=jobs.UnavailableError("Unavailable.", backoff=True)):
        tasks.run_evaluation.run(jobs.get_job("run", study.pk).pk)
    assert get_status(study, is_member=True).actor == "operator"
    events = get_events(study)
    resume_run(actor=None, study=study)
    assert (jobs.get_job("run", study.pk).state, get_events(study)) == ("queued", events)


def test_operator_resumes_embargoed_study_without_seeing_its_content(cohort):
    operator = factories.make_operator()
    study = factories.make_study("failed", cohort=cohort, embargo_until=timezone.localdate() + timedelta(9))
    assert [message.to for message in mail.outbox if "resume a failed" in message.subject] == [[operator.email]]
    client, url = make_session_client(operator), f"/studies/{study.pk}/resume/"
    pages = [client.get(path).text for path in ("/workspace/", study.get_absolute_url())]
    assert all(url in page for page in pages)
    pages += [client.get(url).text, client.post(url, follow=True).text, client.post(url).text]
    assert not any(study.title in page or cohort.pk in page for page in pages)
    factories.advance_study(study, "failed")
    recipients = {message.to[0] for message in mail.outbox if "is resumed" in message.subject}
    assert recipients == {study.team.members.get().email, cohort.depositor.email}
    body = make_api_client(operator).post(f"/api/v1/studies/{study.pk}/resume/").json()
    assert (body["state"], body["ended_at"], body["title"]) == ("running", None, None)


def test_triggers_allow_only_resumption_of_failed_study(failed_study):
    for assignment in ("state = 'locked'", "state = 'reported'", "failure = ''", "state = 'running', plan_id = NULL"):
        assert is_rejected(f"UPDATE registry_study SET {assignment}")
    assert is_rejected("DELETE FROM registry_study")


@pytest.mark.parametrize("state", ["failed", "running"])
def test_plan_locked_before_any_release_is_repeated_analysis_but_not_post_hoc(state, cohort):
    first_study = factories.make_study("running", cohort=cohort)
    if state == "failed":
        factories.advance_study(first_study, "failed")
    else:
        jobs.claim_job(jobs.get_job("run", first_study.pk).pk)
    second_study = factories.make_study("locked", cohort=cohort, signature=first_study.signature)
    assert not second_study.post_hoc
    jobs.dispatch_due_jobs(include_not_due=True)
    factories.advance_study(second_study, "reported")
    assert get_flagged_rules(second_study) & {"repeated-looks", "not-prespecified"} == {"repeated-looks"}


def test_resumption_after_another_report_discloses_both_analyses(failed_study, cohort):
    second_study = factories.make_study(cohort=cohort, signature=failed_study.signature)
    resume_run(actor=None, study=failed_study)
    factories.advance_study(failed_study, "reported")
    assert second_study.pk in failed_study.findings.get(rule="repeated-looks", status="flagged").summary
    other_evaluations = list_other_evaluations(find_study(failed_study.pk))
    assert [(evaluation.study, evaluation.is_earlier) for evaluation in other_evaluations] == [(second_study.pk, True)]
    assert factories.make_study("locked", cohort=cohort, signature=failed_study.signature).post_hoc


def test_migration_clears_post_hoc_only_where_nothing_was_released(failed_study, cohort):
    locked_before_release = factories.make_study("locked", cohort=cohort, signature=failed_study.signature)
    Study.objects.filter(pk=locked_before_release.pk).update(post_hoc=True)
    factories.make_study(cohort=cohort, signature=failed_study.signature)
    locked_after_release = factories.make_study("locked", cohort=cohort, signature=failed_study.signature)
    import_module("registry.migrations.0004_clear_unfounded_post_hoc").clear_unfounded_post_hoc(apps, None)
    assert list(Study.objects.filter(post_hoc=True)) == [locked_after_release]
