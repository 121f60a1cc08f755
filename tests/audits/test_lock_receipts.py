"""Tests of `prespec verify` on the receipt of a lock."""

import json

import pytest
from click.testing import CliRunner

from prespec.cli import main
from registry.actions import plans
from tests.audits.review_factories import module_transaction, run_verify
from tests.support import factories
from tests.support.clients import make_api_client
from tests.support.version_1_archive import extract_version_1_registry

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def study(django_db_setup, django_db_blocker):
    with module_transaction(django_db_blocker):
        study = factories.make_study("locked")
        author = study.team.members.get()
        proposal = plans.propose_plan(actor=author, study=study, spec=study.plan.spec.model_copy(update={"seed": 2}))
        factories.run_pending_jobs()
        plans.amend_plan(actor=author, study=study, digest=proposal.digest, reason="Another seed.")
        yield study


def download_receipt(study, version=1):
    return make_api_client().get(f"/api/v1/studies/{study.pk}/receipts/{version}/")


@pytest.mark.parametrize("version", [1, 2])
def test_receipt_verifies_and_names_plan_digest(study, tmp_path, version):
    result = run_verify(download_receipt(study, version).content, tmp_path)
    assert result.exit_code == 0, result.output
    assert f"'plan': {study.plans.get(version=version).digest}" in result.output
    assert study.pk in result.output


def test_receipt_without_key_is_not_authenticated(study, tmp_path):
    (tmp_path / "receipt.json").write_text(json.dumps(download_receipt(study).json(), indent=1), encoding="utf-8-sig")
    result = CliRunner().invoke(main, ["verify", str(tmp_path / "receipt.json")])
    assert (result.exit_code, "not authenticated" in result.output) == (3, True)


def test_modified_receipt_fails(study, tmp_path):
    receipt = download_receipt(study).json()
    modified_opening = receipt["openings"]["plan"] | {"digest": "0" * 64}
    for changes in (
        {"study": "PS-00000-00000"},
        {"version": 2},
        {"version": 0},
        {"index": receipt["index"] + 1},
        {"entry": receipt["entry"].replace('"time":"2', '"time":"1')},
        {"proof": receipt["proof"][1:]},
        {"proof": ["not hexadecimal"]},
        {"openings": {}},
        {"openings": receipt["openings"] | {"plan": modified_opening}},
        {"checkpoint": download_receipt(study, 2).json()["checkpoint"]},
    ):
        result = run_verify(json.dumps(receipt | changes).encode(), tmp_path)
        assert (result.exit_code, "FAILED " in result.output) == (1, True), changes


def test_other_json_is_an_input_error(study, tmp_path):
    for content in (b"{}", download_receipt(study).content[:-20]):
        result = run_verify(content, tmp_path)
        assert (result.exit_code, "complete lock receipt" in result.stderr) == (2, True)


def test_version_1_receipt_verifies_only_with_its_registrys_key(study, tmp_path):
    extract_version_1_registry(tmp_path)
    path, key = tmp_path / "lock-receipt.json", json.loads((tmp_path / "manifest.json").read_text())["public_key"]
    assert CliRunner().invoke(main, ["verify", str(path), "--key", key]).exit_code == 0
    assert run_verify(path.read_bytes(), tmp_path).exit_code == 1
