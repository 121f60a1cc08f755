import io
from datetime import timedelta
from unittest import mock

import pytest
from django.core import mail
from django.core.exceptions import PermissionDenied
from django.core.files.storage import storages
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.utils import timezone

from registry import jobs, permissions
from registry.actions import accounts, cohorts, custody, vault_files
from registry.actions.idempotency import IdempotencyKey
from registry.core.base.errors import InputError
from registry.core.studies.lifecycle import ConflictError
from registry.models import Cohort, LedgerEntry, VaultFile
from registry.vault import upload_encryption
from tests.support import factories

pytestmark = pytest.mark.django_db


def list_events(cohort):
    return list(LedgerEntry.objects.filter(subject=cohort.pk).values_list("event", flat=True))


def test_accepted_deposit_has_totals_and_ledger_entries():
    samples = factories.simulate_samples()
    cohort = factories.make_cohort(samples=samples)
    assert cohort.state == "accepted"
    assert cohort.exact_totals.endpoints["relapse"].events == (samples["relapse"] == "yes").sum()
    assert dict(cohort.provenance.values_list("label", "specimens")) == samples["site"].value_counts().to_dict()
    assert list_events(cohort) == ["cohort-deposited", "cohort-decrypted", "cohort-accepted"]
    assert [message.to for message in mail.outbox] == [[cohort.depositor.email]]


def test_rare_labels_are_not_stored():
    samples = factories.simulate_samples()
    samples.loc[:3, ["site", "grade"]] = "Rare"
    cohort = factories.make_cohort(samples=samples)
    assert cohort.categories == {"grade": ["1", "2"]}
    assert [row.label for row in cohort.provenance.all()] == ["North", "South"]


def test_rejection_is_encrypted_and_files_are_deleted(django_capture_on_commit_callbacks):
    samples = factories.simulate_samples()
    samples.loc[7, "relapse"] = "perhaps"
    cohort = factories.deposit_files(factories.make_custodian(), factories.make_cohort_files(samples))
    stored_names = [file.stored_as for file in cohort.files.all()]
    with django_capture_on_commit_callbacks(execute=True):
        factories.run_pending_jobs()
    cohort.refresh_from_db()
    assert cohort.state == "rejected"
    assert "perhaps" in str(cohort.problems[0])
    assert not any(map(storages["vault"].exists, stored_names))
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM registry_cohort")
        assert "perhaps" not in str(cursor.fetchall())


@pytest.mark.parametrize(
    "spec", [{"covariates": {"relapse": "category"}}, {"provenance": {"batch": "Relapse"}}], ids=["covariate", "batch"]
)
def test_outcome_column_is_rejected_as_covariate_or_provenance(spec):
    cohort = factories.make_cohort(**spec)
    assert cohort.state == "rejected"
    assert "relapse" in str(cohort.problems[0]).lower()


def test_spec_cannot_reference_file_outside_upload(tmp_path):
    factories.simulate_samples().to_csv(tmp_path / "elsewhere.csv", index=False)
    files = factories.make_cohort_files()
    files["cohort.yaml"] = files["cohort.yaml"].replace(b"samples.csv", bytes(tmp_path / "elsewhere.csv"))
    cohort = factories.deposit_files(factories.make_custodian(), files)
    factories.run_pending_jobs()
    cohort.refresh_from_db()
    assert [problem.message for problem in cohort.problems] == ["The file is not in the upload."]


def test_browser_upload_resolves_files_by_base_name():
    files = factories.make_cohort_files()
    files["cohort.yaml"] = files["cohort.yaml"].replace(b"samples.csv", b"data/samples.csv")
    cohort = factories.deposit_files(factories.make_custodian(), files)
    factories.run_pending_jobs()
    assert Cohort.objects.get(pk=cohort.pk).state == "accepted"


def test_duplicate_deposits_are_linked_and_have_different_digests():
    samples = factories.simulate_samples()
    first_cohort, second_cohort, unrelated_cohort = (
        factories.make_cohort(samples=samples),
        factories.make_cohort(samples=samples),
        factories.make_cohort(),
    )
    assert list(first_cohort.twins.all()) == [second_cohort]
    assert not unrelated_cohort.twins.exists()
    assert first_cohort.digest != second_cohort.digest


def test_invalid_deposit_stores_nothing():
    with upload_encryption.encrypt_stream("samples.csv", io.BytesIO(b"id\n")) as upload:
        with pytest.raises(PermissionDenied):
            cohorts.deposit_cohort(actor=factories.make_user(), files={"cohort.yaml": upload})
        with pytest.raises(InputError, match=r"cohort\.yaml"):
            cohorts.deposit_cohort(actor=factories.make_custodian(), files={"samples.csv": upload})
    with pytest.raises(TypeError, match="EncryptedUpload"):
        cohorts.deposit_cohort(
            actor=factories.make_custodian(), files={"cohort.yaml": SimpleUploadedFile("c", b"name: C")}
        )
    assert not Cohort.objects.exists()
    assert not LedgerEntry.objects.exists()


def test_only_vetted_custodians_of_cohort_can_manage_it():
    cohort, second_custodian, operator = factories.make_cohort(), factories.make_custodian(), factories.make_operator()
    first_custodian = cohort.depositor
    for unauthorized_user in (second_custodian, operator):
        with pytest.raises(PermissionDenied):
            cohorts.set_minimum(actor=unauthorized_user, cohort=cohort, minimum=1)
    with pytest.raises(InputError, match="vetted"):
        custody.add_custodian(actor=first_custodian, cohort=cohort, email=operator.email)
    with pytest.raises(ConflictError, match="at least one"):
        custody.remove_custodian(actor=first_custodian, cohort=cohort, custodian=first_custodian)
    custody.add_custodian(actor=first_custodian, cohort=cohort, email=second_custodian.email.upper())
    custody.remove_custodian(actor=second_custodian, cohort=cohort, custodian=first_custodian)
    assert [permissions.is_custodian(user, cohort) for user in (first_custodian, second_custodian)] == [False, True]
    with pytest.raises(PermissionDenied):
        accounts.vet_custodian(actor=first_custodian, user=second_custodian, vetted=False)
    accounts.vet_custodian(actor=operator, user=second_custodian, vetted=False)
    assert not permissions.is_custodian(second_custodian, cohort)


def test_set_minimum_validates_range_and_is_idempotent():
    cohort = factories.make_cohort()
    for minimum in (0, 101):
        with pytest.raises(InputError, match="between 1 and 100"):
            cohorts.set_minimum(actor=cohort.depositor, cohort=cohort, minimum=minimum)
    for _ in range(2):
        cohorts.set_minimum(actor=cohort.depositor, cohort=cohort, minimum=10)
    assert list_events(cohort).count("minimum-set") == 1


def test_deposit_leaves_no_orphan_files_after_retry_error_or_crash(monkeypatch):
    custodian, files, vault = factories.make_custodian(), factories.make_cohort_files(), storages["vault"]
    retry = IdempotencyKey("a key", "a request")
    first_deposit = factories.deposit_files(custodian, files, idempotency_key=retry)
    stored_names = set(vault.listdir("")[1])
    assert factories.deposit_files(custodian, files, idempotency_key=retry) == first_deposit
    monkeypatch.setattr(jobs, "enqueue_job", mock.Mock(side_effect=OSError))
    with pytest.raises(OSError, match=r"^$"):
        factories.deposit_files(custodian, files)
    assert set(vault.listdir("")[1]) == stored_names

    with mock.patch.object(cohorts, "delete_files"), pytest.raises(OSError, match=r"^$"):
        factories.deposit_files(custodian, files)
    vault_files.delete_unreferenced_files()
    assert set(vault.listdir("")[1]) > stored_names
    VaultFile.objects.update(created_at=timezone.now() - timedelta(days=2))
    vault_files.delete_unreferenced_files()
    assert set(vault.listdir("")[1]) == stored_names
    assert VaultFile.objects.count() == 2
