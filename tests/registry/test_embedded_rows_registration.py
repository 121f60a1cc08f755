"""Tests that a registry rejects a new signature that contains training rows, and still runs stored ones."""

import json
from unittest import mock

import numpy as np
import pytest
from onnx import helper

from registry.actions import signatures
from registry.core.base.errors import InputError
from registry.models import LedgerEntry, Signature
from registry.queries.embedded_rows import list_exposing_signatures
from tests.prespec.cli.test_client import mock_time, mock_transport, run_cli  # noqa: F401
from tests.support import clients, factories, onnx_models

pytestmark = pytest.mark.django_db

NEAREST_DISTANCE_ONNX_MODEL = onnx_models.build_model(
    [
        helper.make_node("Sub", ["x", "rows"], ["differences"]),
        helper.make_node("ReduceSumSquare", ["differences"], ["distances"], axes=[1]),
        helper.make_node("ReduceMin", ["distances"], ["y"]),
    ],
    constants={"rows": np.random.default_rng(0).normal(size=(30, 2)).astype(np.float32)},
)
STEPS = [{"name": "score"} | onnx_models.make_onnx_step(NEAREST_DISTANCE_ONNX_MODEL, ["marker", "other"])]
SIGNATURE_DOCUMENT = factories.SIGNATURE | {"steps": STEPS}


def test_page_and_api_reject_signature_and_store_nothing():
    user = factories.make_user()
    page = clients.make_session_client(user).post(
        "/signatures/new/", clients.build_upload_data(signature=SIGNATURE_DOCUMENT)
    )
    response = clients.make_api_client(user).post("/api/v1/signatures/", {"document": SIGNATURE_DOCUMENT})
    assert "embeds training rows" in page.text
    assert (response.status_code, response.json()["problems"][0]["code"]) == (400, "embedded-training-rows")
    assert not Signature.objects.exists()
    assert not LedgerEntry.objects.filter(event="signature-locked").exists()


@pytest.mark.usefixtures("mock_transport")
@pytest.mark.parametrize("role", ["signature", "comparator"])
def test_submit_command_rejects_signature_or_comparator(role, tmp_path):
    plan = factories.PLAN | {"signature": "linear.yaml", "cohorts": factories.make_cohort().pk, role: "nearest.yaml"}
    for name, document in {"plan": plan, "linear": factories.SIGNATURE, "nearest": SIGNATURE_DOCUMENT}.items():
        (tmp_path / f"{name}.yaml").write_text(json.dumps(document))
    result = run_cli("submit", tmp_path, token=clients.make_api_token(factories.make_user()))
    assert result.exit_code == 2
    assert "embeds training rows" in result.stderr
    assert not Signature.objects.exists()


def test_public_development_data_are_accepted_and_not_listed():
    factories.make_signature(steps=STEPS, development={"public": True})
    factories.make_signature(steps=STEPS, development={"cohort": factories.make_cohort(public=True).pk})
    assert (Signature.objects.count(), list_exposing_signatures()) == (2, [])


def test_signature_cannot_declare_sequestered_cohort_public():
    with pytest.raises(InputError, match="embeds training rows"):
        factories.make_signature(steps=STEPS, development={"cohort": factories.make_cohort().pk, "public": True})


def test_stored_signature_opens_runs_and_is_listed():
    with mock.patch.object(signatures, "check_no_embedded_rows"):
        stored_signature = factories.make_signature(steps=STEPS)
    factories.make_signature()
    assert factories.make_signature(stored_signature.team, steps=STEPS) == stored_signature
    assert factories.make_study(signature=stored_signature).state == "reported"
    assert clients.make_session_client().get(stored_signature.get_absolute_url()).status_code == 200
    [(listed_signature, [reason])] = list_exposing_signatures()
    assert listed_signature == stored_signature
    assert "step 'score' embeds training rows" in reason
