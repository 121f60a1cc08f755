from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from registry.models import Cohort, LedgerEntry, Study, Team
from tests.support import clients, factories

pytestmark = pytest.mark.django_db
IDEMPOTENCY_HEADERS = {"Idempotency-Key": "one"}


def test_retried_draft_returns_same_study():
    api = clients.make_api_client(factories.make_user())
    plan = factories.PLAN | {"signature": "signature.yaml", "cohorts": [factories.make_cohort().pk]}
    body = {"plan": plan, "signature": factories.SIGNATURE}
    first_response, second_response = (
        api.post("/api/v1/studies/", body, headers=IDEMPOTENCY_HEADERS) for _ in range(2)
    )
    assert (first_response.status_code, first_response.json()) == (201, second_response.json())
    assert (Study.objects.count(), Team.objects.count()) == (1, 1)


def test_retried_deposit_returns_same_cohort():
    api, files = clients.make_api_client(factories.make_custodian()), factories.make_cohort_files()
    responses = [
        api.post("/api/v1/cohorts/", clients.build_upload_data(files), format="multipart", headers=IDEMPOTENCY_HEADERS)
        for _ in range(2)
    ]
    assert {response.json()["id"] for response in responses} == {Cohort.objects.get().pk}
    assert LedgerEntry.objects.count() == 1


def test_idempotency_key_is_scoped_to_user_and_content():
    api = clients.make_api_client(factories.make_user())
    assert api.post("/api/v1/teams/", {"name": ""}, headers=IDEMPOTENCY_HEADERS).status_code == 400
    assert api.post("/api/v1/teams/", {"name": "First"}, headers=IDEMPOTENCY_HEADERS).status_code == 201
    assert api.post("/api/v1/teams/", {"name": "Second"}, headers=IDEMPOTENCY_HEADERS).status_code == 409
    assert (
        clients.make_api_client(factories.make_user())
        .post("/api/v1/teams/", {"name": "First"}, headers=IDEMPOTENCY_HEADERS)
        .status_code
        == 201
    )
    assert Team.objects.count() == 2


def test_rejected_draft_rolls_back_signature():
    plan = factories.PLAN | {"signature": "signature.yaml", "cohorts": ["CO-00000-00000"]}
    response = clients.make_api_client(factories.make_user()).post(
        "/api/v1/studies/", {"plan": plan, "signature": factories.SIGNATURE}
    )
    assert [problem["code"] for problem in response.json()["problems"]] == ["unknown-cohort"]
    assert not LedgerEntry.objects.exists()


def test_resubmitted_form_is_idempotent_unless_edited():
    browser = clients.make_session_client(factories.make_user())
    for name in ("First", "First", "Second"):
        assert browser.post("/teams/new/", {"name": name, "once": "one"}).status_code == 302
    assert sorted(Team.objects.values_list("name", flat=True)) == ["First", "Second"]


def test_edited_plan_of_same_size_is_not_a_retry():
    signature = factories.make_signature()
    browser = clients.make_session_client(signature.team.members.get())
    plan = factories.make_plan_spec(signature, factories.make_cohort()).to_document()
    for seed in (2, 2, 3):
        browser.post("/studies/upload/", clients.build_upload_data(plan=plan | {"seed": seed}) | {"once": "one"})
    assert sorted(study.plan.spec.seed for study in signature.studies.all()) == [2, 3]


def test_edited_table_of_same_size_is_not_a_retry():
    custodian, files = factories.make_custodian(), factories.make_cohort_files()
    browser, mistyped_table = clients.make_session_client(custodian), files["samples.csv"].replace(b"yes", b"yse", 1)
    for samples in (mistyped_table, mistyped_table, files["samples.csv"]):
        browser.post(
            "/cohorts/new/", clients.build_upload_data(files | {"samples.csv": samples}) | {"minimum": 5, "once": "one"}
        )
    factories.run_pending_jobs()
    assert sorted(custodian.cohorts.values_list("state", flat=True)) == ["draft", "rejected"]


@pytest.mark.django_db(transaction=True)
def test_concurrent_retries_create_one_object():
    user = factories.make_user()

    def post_team(api):
        try:
            return api.post("/api/v1/teams/", {"name": "First"}, headers=IDEMPOTENCY_HEADERS).json()["id"]
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(post_team, [clients.make_api_client(user) for _ in range(4)])) == {
            Team.objects.get().pk
        }
