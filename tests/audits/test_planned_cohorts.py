"""Tests of a study that is locked before its data exist: the contract, the deferred preflight and the proven order."""

import io
import json
import zipfile
from datetime import timedelta
from unittest import mock

import pytest
from django.core import mail
from django.db import IntegrityError, transaction
from django.utils import timezone

from audits import sandbox_runner
from audits.actions.review_links import create_review_link
from audits.core.bundle import file_format
from audits.core.bundle.verification import TrustAnchors, VerificationError, verify_bundle
from audits.core.report.evidence_level import get_design_category
from audits.queries import bundles, published_results
from prespec.operations.integrity import database_checks
from registry import jobs, keys
from registry.actions import deposit_drafts, plans, unblinding
from registry.actions.planned_cohorts import send_deposit_reminders
from registry.actions.preflights import resume_deferred_preflights
from registry.core.base.errors import InputError
from registry.core.studies.lifecycle import ConflictError
from registry.models import Cohort, Plan, VaultFile
from tests.support import clients, factories
from tests.support.planned_cohorts import fulfil_cohort, make_planned_cohort, upload_planned_data

pytestmark = pytest.mark.django_db

TRIAL = {"design": "randomised-trial"}


def get_preflight(study):
    return Plan.objects.get(pk=study.plan_id).preflight


def get_next_step(study):
    return clients.make_session_client(None).get(f"/api/v1/studies/{study.pk}/").json()["next"]


def read_bundle(study):
    with zipfile.ZipFile(io.BytesIO(bundles.build_bundle(study))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def verify_files(files):
    """Sign `files` again with the registry's key, verify them, and return the text of the steps."""
    contents = {name: content for name, content in files.items() if name != file_format.MANIFEST_FILE_NAME}
    manifest = keys.load_signer().sign(file_format.format_manifest(contents, file_format.EXTENDED_FORMAT_HEADER))
    members = [*contents.items(), (file_format.MANIFEST_FILE_NAME, manifest.encode())]
    return " ".join(step.text for step in verify_bundle(members, TrustAnchors(keys=keys.load_public_keys())))


def get_lock_order_check(study):
    claims = [{"metric": "auc", "estimate": "0.5"}]
    client = clients.make_session_client(None)
    response = client.post("/api/v1/checks/", {"study": study.pk, "claims": claims}, content_type="application/json")
    return next(check for check in response.json()["checks"] if check["check"] == "locked-before-unblinding")


def amend_study(study, **changes):
    actor = study.team.members.get()
    plan = plans.propose_plan(actor=actor, study=study, spec=study.plan.spec.model_copy(update=changes))
    factories.run_pending_jobs()
    plans.amend_plan(actor=actor, study=study, digest=plan.digest, reason="The preflight failed.")


def test_lock_before_deposit_is_shown_and_proven():
    cohort = make_planned_cohort(**TRIAL)
    study = factories.make_study("locked", cohort=cohort)
    assert get_preflight(study).state == "deferred"
    assert get_next_step(study)["actor"] == "custodian"
    assert "whose data are not deposited yet" in verify_files(read_bundle(study))
    with pytest.raises(ConflictError, match="have not been deposited"):
        unblinding.request_unblinding(actor=study.team.members.get(), study=study)

    fulfil_cohort(cohort, **TRIAL)
    assert get_preflight(study).state == "passed"
    assert any("the preflight passed" in message.subject for message in mail.outbox)
    factories.advance_study(study, "reported")

    assert get_design_category(published_results.load_results(study)) == "B"
    page_text = clients.make_session_client(None).get(study.get_absolute_url()).text
    assert "verified to be before the data were deposited" in page_text
    assert "It has 80 patients, and 100 were planned." in page_text
    check = get_lock_order_check(study)
    assert (check["status"], "before the data of a planned cohort" in check["detail"]) == ("pass", True)
    assert [*database_checks.find_document_errors(), *database_checks.find_state_errors()] == []
    files = read_bundle(study)
    assert "Version 1 of the plan was locked before the data of the planned cohort" in verify_files(files)

    for edit_cohort, expected_error in [
        (lambda record: record["spec"]["planned"].update(patients=80), "is not the one in the ledger"),
        (lambda record: record["entries"].pop(), "not the deposit that fulfilled"),
        (lambda record: record["entries"].reverse(), "not in order"),
    ]:
        deposits = json.loads(files["deposits.json"])
        edit_cohort(deposits["cohorts"][0])
        with pytest.raises(VerificationError, match=expected_error):
            verify_files(files | {"deposits.json": json.dumps(deposits).encode()})
    with pytest.raises(VerificationError, match=r"registration of a planned cohort .* is missing"):
        verify_files({name: content for name, content in files.items() if name != "deposits.json"})
    with pytest.raises(IntegrityError), transaction.atomic():
        Cohort.objects.filter(pk=cohort.pk).update(first_upload_at=timezone.now())


def test_deposit_that_breaks_contract_is_rejected_with_each_difference(django_capture_on_commit_callbacks):
    cohort = make_planned_cohort()
    covariates = {"marker": "number", "other": "number", "age": "category"}
    endpoints = {"relapse": {"column": "relapse", "positive": ["no"], "negative": ["yes"]}}
    with django_capture_on_commit_callbacks(execute=True):
        fulfil_cohort(cohort, covariates=covariates, endpoints=endpoints, **TRIAL)
    assert (cohort.state, VaultFile.objects.count()) == ("planned", 0)
    assert [problem.key for problem in cohort.problems] == [
        *("design", "covariates.age", "covariates.grade", "endpoints.relapse.positive", "endpoints.relapse.negative")
    ]
    assert cohort.problems[1].message == "The planned cohort has 'number', and the deposit has 'category'."
    assert "&#x27;category&#x27;" in clients.make_session_client(cohort.depositor).get(cohort.get_absolute_url()).text
    assert "was rejected" not in clients.make_session_client(None).get(cohort.get_absolute_url()).text

    samples = factories.simulate_samples().assign(stage=1)
    fulfil_cohort(cohort, samples, covariates=factories.COHORT["covariates"] | {"stage": "number"})
    assert (cohort.state, cohort.problems) == ("accepted", [])


def test_deleted_draft_returns_cohort_to_planned():
    cohort = make_planned_cohort()
    for _ in range(2):
        factories.deposit_files(cohort.depositor, factories.make_cohort_files(), fulfils=cohort, mode="draft")
        factories.run_pending_jobs()
        with pytest.raises(ConflictError, match="in progress"):
            upload_planned_data(cohort)
        deposit_drafts.delete_deposit(actor=cohort.depositor, cohort=cohort)
        assert (cohort.state, cohort.files.count()) == ("planned", 0)


def test_failed_preflight_needs_public_amendment():
    cohort = make_planned_cohort(**TRIAL)
    study = factories.make_study("locked", cohort=cohort, include="age > 200")
    fulfil_cohort(cohort, **TRIAL)
    assert "must amend" in get_next_step(study)["text"]
    with pytest.raises(ConflictError, match="failed its preflight"):
        unblinding.request_unblinding(actor=study.team.members.get(), study=study)

    amend_study(study, include=None)
    factories.advance_study(study, "reported")
    results = published_results.load_results(study)
    assert (results.history.deposit_orders[0].order, get_design_category(results)) == ("amended-later", "C")
    assert "The plan was amended afterwards." in verify_files(read_bundle(study))
    assert "amended afterwards" in get_lock_order_check(study)["detail"]


@pytest.mark.parametrize("expected_order", ["deposited-first", "redeposited"])
def test_data_that_existed_before_lock_do_not_earn_category_b(expected_order):
    cohort, samples = make_planned_cohort(**TRIAL), factories.simulate_samples()
    if expected_order == "redeposited":
        factories.make_cohort(samples=samples)
    else:
        assert fulfil_cohort(cohort, samples).state == "planned"
    disclosures = factories.PLAN["disclosures"] | {"assayed_before_plan": False}
    study = factories.make_study("locked", cohort=cohort, disclosures=disclosures)
    fulfil_cohort(cohort, samples, **TRIAL)
    results = published_results.load_results(factories.advance_study(study, "reported"))
    assert (results.history.deposit_orders[0].order, get_design_category(results)) == (expected_order, "C")
    expected_text = "in another cohort" if expected_order == "redeposited" else "uploaded before the plan was locked"
    assert expected_text in verify_files(read_bundle(study))


def test_worker_failure_does_not_fail_locked_plan():
    cohort = make_planned_cohort()
    study = factories.make_study("locked", cohort=cohort)
    execute = sandbox_runner.SandboxRunner.execute

    def fail_preflights(runner, request):
        if request.kind == "preflight":
            raise jobs.JobError("out-of-memory", is_final=True)
        return execute(runner, request)

    with mock.patch.object(sandbox_runner.SandboxRunner, "execute", fail_preflights):
        fulfil_cohort(cohort)
    assert (get_preflight(study).state, get_next_step(study)["actor"]) == ("deferred", "operator")
    resume_deferred_preflights()
    factories.run_pending_jobs()
    assert get_preflight(study).state == "passed"


@pytest.mark.parametrize(
    ("changes", "expected_code"),
    [
        ({"endpoints": ["death"]}, "unknown-endpoint"),
        (
            {"hypotheses": [{"id": "H1", "role": "primary", "metric": "harrell_c", "above": 0.6}]},
            "estimate-not-produced",
        ),
        ({"precision": [{"metric": "calibration_slope", "width": 0.2}]}, "estimate-not-produced"),
    ],
)
def test_plan_that_no_data_could_satisfy_cannot_be_locked(changes, expected_code):
    study = factories.make_study("draft", cohort=make_planned_cohort(), **changes)
    assert [problem.code for problem in get_preflight(study).problems] == [expected_code]
    with pytest.raises(ConflictError, match="preflight"):
        plans.lock_plan(actor=study.team.members.get(), study=study, digest=study.plan.digest)


@pytest.mark.parametrize(
    ("changes", "expected_key"),
    [
        ({"samples": "samples.csv", "id": "id"}, "samples"),
        ({"planned": {"usable": 0.9}}, "planned.patients"),
        ({"planned": {"patients": 10, "expected_by": "2001-01-01"}}, "planned.expected_by"),
        ({"public": True}, "public"),
    ],
)
def test_invalid_planned_cohort_is_not_registered(changes, expected_key):
    with pytest.raises(InputError) as error:
        make_planned_cohort(**changes)
    assert ([problem.key for problem in error.value.problems], Cohort.objects.count()) == ([expected_key], 0)


def test_planned_cohort_cannot_be_a_development_cohort():
    with pytest.raises(InputError, match="not the id of an accepted cohort"):
        factories.make_signature(development={"cohort": make_planned_cohort().pk})


def test_late_data_cause_reminders_and_overdue_state():
    cohort = make_planned_cohort()
    public_study = factories.make_study("locked", cohort=cohort)
    embargoed_study = factories.make_study("locked", cohort=cohort, embargo_until=timezone.localdate() + timedelta(9))
    client, subjects_by_day = clients.make_session_client(None), {}
    assert "overdue" not in client.get("/studies/").text

    for day in (-31, -30, -29, 0, 1, 2, 90, 91):
        mail.outbox.clear()
        with mock.patch.object(timezone, "localdate", return_value=cohort.expected_on + timedelta(day)):
            send_deposit_reminders()
        factories.run_pending_jobs()
        subjects_by_day[day] = [message.subject.partition(": ")[2] for message in mail.outbox]
    assert {day: subjects for day, subjects in subjects_by_day.items() if subjects} == {
        -30: ["the data are due soon"] * 3,
        1: ["the data are overdue"] * 3,
        91: ["the data are overdue"] * 3,
    }

    embargoed_study.embargo_until = cohort.expected_on + timedelta(9)
    embargoed_study.save()
    with mock.patch.object(timezone, "localdate", return_value=cohort.expected_on + timedelta(1)):
        rows = client.get("/api/v1/studies/").json()["results"]
        assert {row["id"]: row["overdue"] for row in rows} == {public_study.pk: True, embargoed_study.pk: None}
        assert client.get("/studies/").text.count("Data overdue") == 1
        assert "Overdue" in client.get("/cohorts/").text
        assert "overdue" in get_next_step(public_study)["text"]
        assert "overdue" not in client.get(embargoed_study.get_absolute_url()).text


@pytest.mark.parametrize("is_anonymous", [False, True])
def test_review_link_opens_before_and_after_deposit(is_anonymous):
    cohort = make_planned_cohort()
    study = factories.make_study("locked", cohort=cohort)
    for state in ("locked", "reported"):
        if state == "reported":
            fulfil_cohort(cohort)
        factories.advance_study(study, state)
        _, token = create_review_link(actor=study.team.members.get(), study=study, label=state, anonymous=is_anonymous)
        page = clients.make_session_client(None).get(f"/reviews/{token}/")
        assert page.status_code == 200
    assert "verified to be before the data were deposited" in page.text
    assert not is_anonymous or cohort.pk not in page.text
