import json
from unittest import mock

import pytest
from django.test import override_settings
from django.utils import timezone

from audits import tasks
from audits.core import engine
from audits.core.runner import handlers
from audits.models import ConfidentialEvidence, Finding, Report
from audits.queries import study_history
from audits.queries.published_results import get_report_pdf, load_results
from evaluations.core.data import cohort_totals
from evaluations.models import Evaluation
from registry import jobs
from registry.actions import cohorts
from registry.core.studies.directory import load_study
from registry.models import Job, LedgerEntry
from tests.support import factories
from tests.support.clients import make_session_client

pytestmark = pytest.mark.django_db


def test_registered_run_matches_rehearsal_at_released_precision(tmp_path):
    samples = factories.simulate_samples(seed=1, patients=200)
    study = factories.make_study(cohort=factories.make_cohort(samples=samples))
    for name, data in factories.make_cohort_files(samples).items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "signature.yaml").write_text(json.dumps(factories.SIGNATURE))
    (tmp_path / "plan.yaml").write_text(
        json.dumps(factories.PLAN | {"signature": "signature.yaml", "cohorts": "cohort.yaml"})
    )
    registered_results, rehearsed_results = load_results(study), engine.assess(load_study(tmp_path))
    assert (registered_results.registered, rehearsed_results.registered) == (True, False)
    released_auc, exact_auc = registered_results.find_estimate("auc"), rehearsed_results.find_estimate("auc")
    assert (released_auc.n, released_auc.events) == (exact_auc.n, exact_auc.events)
    for field in ("estimate", "lower", "upper"):
        assert getattr(released_auc, field) == round(getattr(exact_auc, field), released_auc.decimals[field])
    assert get_report_pdf(study).startswith(b"%PDF")


@pytest.mark.parametrize("include", ["age < 70", "marker > 0", "marker > 1.5", "grade == '2' and other < 0"])
def test_preflight_is_independent_of_patient_outcomes(include, monkeypatch):
    """Test that two cohorts that differ only in who relapsed have the same preflight, for any `include`."""
    monkeypatch.setattr(study_history, "timezone", mock.Mock(now=mock.Mock(return_value=timezone.now())))
    monkeypatch.setattr(cohort_totals, "_draw_noise", lambda uniform_draws: 2)
    samples, signature = factories.simulate_samples(seed=1), factories.make_signature()
    swapped_samples = samples.assign(relapse=samples["relapse"].to_numpy()[::-1])
    original_plan, swapped_plan = (
        factories.make_study(
            "draft", signature=signature, cohort=factories.make_cohort(samples=table), include=include
        ).plan
        for table in (samples, swapped_samples)
    )
    expected_codes = ["too-few-patients"] if include == "marker > 1.5" else []
    assert [problem.code for problem in original_plan.preflight.problems] == expected_codes
    assert (original_plan.preflight.document, original_plan.preflight.refusal) == (
        swapped_plan.preflight.document,
        swapped_plan.preflight.refusal,
    )


def test_only_custodian_sees_exact_event_total(monkeypatch, client):
    monkeypatch.setattr(cohort_totals, "_draw_noise", lambda uniform_draws: 3)
    samples = factories.simulate_samples()
    samples.loc[0, "marker"] = None
    cohort, exact_event_count = factories.make_cohort(samples=samples), (samples["relapse"] == "yes").sum()
    results = load_results(factories.make_study(cohort=cohort))
    assert results.flow.events == (samples["relapse"][1:] == "yes").sum()
    assert results.cohorts[0].totals.endpoints["relapse"].events == exact_event_count + 3
    assert results.power[0].events == round((exact_event_count + 3) * 79 / 80, 1)
    assert f"relapse: {exact_event_count} events" not in client.get(cohort.get_absolute_url()).text
    assert "exact_totals" not in client.get(f"/api/v1/cohorts/{cohort.pk}/").json()
    assert f"about {exact_event_count + 3}<" in client.get(cohort.get_absolute_url()).text
    assert (
        f"relapse: {exact_event_count} events"
        in make_session_client(cohort.depositor).get(cohort.get_absolute_url()).text
    )


def test_include_cannot_name_an_outcome():
    preflight = factories.make_study("draft", include="relapse == 'yes'").plan.preflight
    assert preflight.state == "failed"
    assert preflight.problems
    assert all(problem.line is None and not problem.detail for problem in preflight.problems)


def test_results_findings_state_and_entry_commit_together_and_a_retry_completes_them():
    study = factories.make_study("running")
    with mock.patch.object(Finding.objects, "bulk_create", side_effect=OSError):
        tasks.run_evaluation.run(jobs.get_job("run", study.pk).pk)
    study.refresh_from_db()
    assert study.state == "running"
    assert not Evaluation.objects.exists()
    assert not LedgerEntry.objects.filter(event="evaluation-reported").exists()
    assert factories.advance_study(study, "reported").findings.exists()


def test_repeatedly_crashing_run_fails_with_fixed_code():
    study = factories.make_study("running")
    with mock.patch.object(handlers, "assess", side_effect=ValueError("a cell")) as assess:
        factories.run_pending_jobs()
    study.refresh_from_db()
    assert (study.state, study.failure, assess.call_count) == ("failed", "internal-error", 5)
    assert LedgerEntry.objects.filter(subject=study.pk).last().event == "evaluation-failed"


def test_pdf_error_does_not_roll_back_results():
    study = factories.make_study("running")
    with mock.patch("audits.core.report.pdf.render_pdf", side_effect=ValueError):
        factories.advance_study(study, "reported")
    assert not Report.objects.exists()
    assert get_report_pdf(study) == bytes(Report.objects.get().pdf)


def test_custodian_sees_only_own_specimen_ids_until_data_are_destroyed():
    samples = factories.simulate_samples()
    earlier_samples = samples.head(30).assign(id=[f"D{row}" for row in range(30)])
    numeric_columns = {
        name: samples["marker"] * row + samples["other"] ** row for row, name in enumerate("abcdefghijkl", 1)
    }
    spec = {"covariates": factories.COHORT["covariates"] | dict.fromkeys(numeric_columns, "number")}
    development_cohort = factories.make_cohort(
        samples=earlier_samples.assign(**numeric_columns), name="Development", **spec
    )
    validation = factories.make_cohort(samples=samples.assign(**numeric_columns), **spec)
    study = factories.make_study(
        cohort=validation, signature=factories.make_signature(development={"cohort": development_cohort.pk})
    )
    validation_id, development_id = f'"{samples["id"][0]}"', '"D0"'
    public_json = json.dumps(study.evaluation.document)
    assert validation_id not in public_json
    assert development_id not in public_json
    for cohort, expected_id, other_id in (
        (validation, validation_id, development_id),
        (development_cohort, development_id, validation_id),
    ):
        evidence_json = json.dumps([row.evidence for row in cohort.confidential_evidence.all()])
        assert expected_id in evidence_json
        assert other_id not in evidence_json
    cohorts.destroy_data(actor=validation.depositor, cohort=validation)
    assert {row.cohort for row in ConfidentialEvidence.objects.all()} == {development_cohort}


@pytest.mark.parametrize("unavailable", ["key", "vault"])
def test_outage_does_not_consume_run_attempts(unavailable, settings, tmp_path):
    study = factories.make_study("running")
    job, decryption_count = jobs.get_job("run", study.pk), study.decryptions.count()
    empty_storage = {"BACKEND": "registry.vault.storage.filesystem.DiskStorage", "OPTIONS": {"location": tmp_path}}
    broken_settings = (
        {"WORKER_KEYS_DIR": tmp_path}
        if unavailable == "key"
        else {"STORAGES": settings.STORAGES | {"vault": empty_storage}}
    )
    with override_settings(**broken_settings):
        for _ in range(jobs.MAX_ATTEMPTS["run"] + 1):
            tasks.run_evaluation.run(job.pk)
            Job.objects.filter(state="waiting").update(state="queued")
    assert study.decryptions.count() == decryption_count
    assert factories.advance_study(study, "reported").success
