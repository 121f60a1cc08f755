from unittest import mock

import pytest
from django.core.files.storage import storages
from django.test import Client

from registry.models import Cohort, Signature, Study
from registry.vault.upload_encryption import StreamEncryptor
from tests.support import clients, factories

pytestmark = pytest.mark.django_db

PLAN = factories.PLAN | {"signature": "models/signature.yaml", "cohorts": "cohort.yaml"}
WEIGHT_FILES = {"weights.csv": b"feature,weight\nmarker,2\n"}


def build_signature_document(weights="weights.csv", **spec):
    return factories.SIGNATURE | {"steps": [{"name": "score", "kind": "linear", "weights": weights}]} | spec


def upload_study(files, **fields):
    return clients.make_session_client(factories.make_user()).post("/studies/upload/", files | fields)


def test_upload_creates_draft_with_cohort_ids_replacing_paths():
    cohort, development_cohort = factories.make_cohort(), factories.make_cohort()
    development_section = {"development": {"cohort": "development/cohort.yaml", "endpoint": "relapse"}}
    files = clients.build_upload_data(
        WEIGHT_FILES,
        plan=PLAN | {"comparator": "clinical.yaml"},
        signature=build_signature_document(**development_section),
        clinical=build_signature_document({"age": 1}, **development_section),
    )
    upload_study(files, cohorts=[cohort.pk], development=development_cohort.pk)
    plan = Study.objects.get().plan
    assert [cohort_use.cohort for cohort_use in plan.uses.all()] == [cohort, development_cohort]
    assert (plan.signature.inputs, plan.comparator.inputs) == (["marker"], ["age"])


def test_upload_reports_each_undeposited_cohort():
    page = upload_study(
        clients.build_upload_data(
            WEIGHT_FILES, plan=PLAN, signature=build_signature_document(development={"cohort": "training.yaml"})
        )
    )
    first_error, second_error = page.context["form"].non_field_errors()
    assert first_error.startswith("plan.yaml, cohorts: 'cohort.yaml' is not a registry id")
    assert second_error.startswith("models/signature.yaml, development.cohort: 'training.yaml' is not a registry id")
    assert not Signature.objects.exists()


def test_upload_rejects_ambiguous_base_name():
    files = clients.build_upload_data(
        WEIGHT_FILES,
        plan=PLAN | {"comparator": "clinical.yaml"},
        signature=build_signature_document(),
        clinical=build_signature_document(),
    )
    assert (
        "Two files are named &#x27;weights.csv&#x27;" in upload_study(files, cohorts=[factories.make_cohort().pk]).text
    )
    assert not Study.objects.exists()


@pytest.mark.parametrize("url", ["/cohorts/new/", "/api/v1/cohorts/"])
def test_session_deposit_is_encrypted_and_requires_csrf_token(url):
    browser, files = (
        clients.make_session_client(factories.make_custodian(), Client(enforce_csrf_checks=True)),
        factories.make_cohort_files(),
    )
    browser.get("/cohorts/new/")
    assert browser.post(url, clients.build_upload_data(files) | {"minimum": 7}).status_code == 403
    headers = {"X-CSRFToken": browser.cookies["csrftoken"].value}
    browser.post(url, clients.build_upload_data(files) | {"minimum": 7}, headers=headers)
    cohort = Cohort.objects.get()
    assert cohort.files.count() == 2
    for file in cohort.files.all():
        with storages["vault"].open(file.stored_as) as stored_file:
            assert stored_file.read().startswith(b"age-encryption.org/v1")
    factories.run_pending_jobs()
    cohort.refresh_from_db()
    assert (cohort.state, cohort.minimum) == ("accepted" if url.startswith("/api/") else "draft", 7)


def test_upload_from_non_custodian_is_not_read():
    user, files = factories.make_user(), factories.make_cohort_files()
    with mock.patch.object(StreamEncryptor, "write") as write_mock:
        assert (
            clients.make_session_client(user).post("/cohorts/new/", clients.build_upload_data(files)).status_code == 403
        )
        assert (
            clients.make_api_client(user)
            .post("/api/v1/cohorts/", clients.build_upload_data(files), format="multipart")
            .status_code
            == 403
        )
    write_mock.assert_not_called()


@pytest.mark.parametrize("paths", [["cohort.yaml"], ["cohort.yaml", "./cohort.yaml"]])
def test_deposit_rejects_mismatched_or_duplicate_paths(paths):
    body = clients.build_upload_data(factories.make_cohort_files()) | {"paths": paths}
    response = clients.make_api_client(factories.make_custodian()).post("/api/v1/cohorts/", body, format="multipart")
    assert response.json()["problems"][0]["code"] == "bad-path"
