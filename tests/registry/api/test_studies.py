from datetime import timedelta
from unittest import mock

import pytest
from django.utils import timezone

from registry.actions.studies import add_publication
from registry.core.ledger import merkle
from registry.core.ledger.checkpoints import Checkpoint, VerifierKey
from registry.core.ledger.digests import compute_digest
from registry.core.ledger.entry import Entry, Opening
from tests.support import clients, factories

pytestmark = pytest.mark.django_db


def test_embargo_exposes_only_stub_until_it_expires(client):
    embargo_until = timezone.localdate() + timedelta(days=30)
    study = factories.make_study(embargo_until=embargo_until, title="Unpublished idea")
    add_publication(actor=study.signature.locked_by, study=study, doi="10.1234/abc")
    searches = [
        {"q": "unpublished"},
        {"q": "simulated marker"},
        {"cohort": study.plan.uses.get().cohort_id},
        {"signature_digest": study.signature.digest},
        {"doi": "https://doi.org/10.1234/ABC"},
    ]
    url = f"/api/v1/studies/{study.pk}/"

    non_null_fields = {key for key, value in client.get(url).json().items() if value is not None}
    assert non_null_fields == {
        "id",
        "state",
        "post_hoc",
        "locked_at",
        "unblinded_at",
        "ended_at",
        "embargo_until",
        "readable",
        "next",
    }
    assert [client.get("/api/v1/studies/", search).json()["count"] for search in searches] == [0] * 5
    assert client.get("/api/v1/studies/", {"q": study.pk.lower()}).json()["count"] == 1
    assert "Criteria" not in client.get("/studies/").text + client.get(study.get_absolute_url()).text
    assert "under embargo until" in client.get(f"{url}results/").json()["detail"]

    with mock.patch.object(timezone, "localdate", return_value=embargo_until):
        assert [client.get("/api/v1/studies/", search).json()["count"] for search in searches] == [1] * 5
        assert compute_digest(client.get(f"{url}results/").json()) == study.evaluation.digest
        assert client.get(f"{url}report.pdf", headers={"Accept": "application/pdf"}).content.startswith(b"%PDF")


def test_receipt_inclusion_and_consistency_proofs_verify(client):
    study = factories.make_study("draft")
    api = clients.make_api_client(study.signature.locked_by)
    receipt = api.post(f"/api/v1/studies/{study.pk}/lock/", {"digest": study.plan.digest}).json()
    keys = [VerifierKey.parse(line) for line in client.get("/api/v1/ledger/keys").text.splitlines()]
    lock_checkpoint, leaf = Checkpoint.from_signed_note(receipt["checkpoint"], keys), receipt["entry"].encode()
    opening = Opening(**receipt["openings"]["plan"])
    assert opening.digest == compute_digest(study.plan.document)
    assert opening.commitment == Entry.model_validate_json(leaf).digests["plan"]

    def decode_proof(response):
        return [bytes.fromhex(node_hash) for node_hash in response["proof"]]

    leaf_arguments = {"leaf": merkle.hash_leaf(leaf), "index": receipt["index"]}
    assert merkle.is_included(
        **leaf_arguments, proof=decode_proof(receipt), size=lock_checkpoint.size, root=lock_checkpoint.root
    )

    factories.advance_study(study, "withdrawn")
    latest_checkpoint = Checkpoint.from_signed_note(client.get("/api/v1/ledger/checkpoint").text, keys)
    tree_arguments = {"size": latest_checkpoint.size, "root": latest_checkpoint.root}
    consistency_proof = client.get("/api/v1/ledger/consistency/", {"earlier": lock_checkpoint.size}).json()
    assert latest_checkpoint.size > lock_checkpoint.size
    assert merkle.is_consistent(
        earlier_size=lock_checkpoint.size,
        earlier_root=lock_checkpoint.root,
        proof=decode_proof(consistency_proof),
        **tree_arguments,
    )
    inclusion_proof = client.get("/api/v1/ledger/inclusion/", {"index": receipt["index"]}).json()
    assert merkle.is_included(**leaf_arguments, proof=decode_proof(inclusion_proof), **tree_arguments)
    assert client.get("/api/v1/ledger/inclusion/", {"index": latest_checkpoint.size}).status_code == 400
    assert client.get(f"/api/v1/studies/{study.pk}/receipts/1/").json() == receipt


def test_lock_rejects_misspelt_embargo_key():
    study = factories.make_study("draft")
    body = {"digest": study.plan.digest, "embargo_untill": "2099-01-01"}
    response = clients.make_api_client(study.signature.locked_by).post(f"/api/v1/studies/{study.pk}/lock/", body)
    assert response.json()["problems"][0]["mend"] == "Did you mean 'embargo_until'?"
    study.refresh_from_db()
    assert study.state == "draft"


def test_proposed_amendment_is_visible_only_to_team(client):
    study = factories.make_study("requested")
    api, url = clients.make_api_client(study.signature.locked_by), f"/api/v1/studies/{study.pk}/"
    api.post(f"{url}propose/", {"plan": study.plan.document | {"seed": 2}})
    factories.run_pending_jobs()
    preflight = api.get(f"{url}preflight/").json()
    assert "-seed: 1\n+seed: 2" in preflight["diff"]
    assert client.get(f"{url}preflight/").json()["digest"] == study.plan.digest
    api.post(f"{url}amend/", {"digest": preflight["digest"], "reason": "Another seed."})
    amended_study = client.get(url).json()
    assert (amended_study["state"], amended_study["next"]["actor"]) == ("locked", "investigator")
    assert [(version["reason"], version["diff"]) for version in amended_study["versions"]] == [
        ("", ""),
        ("Another seed.", preflight["diff"]),
    ]
    assert amended_study["approvals"][0]["voided_at"]

    api.post(f"{url}propose/", {"plan": study.plan.document | {"seed": 3}})
    api.post(f"{url}discard/")
    assert api.get(f"{url}preflight/").json()["version"] == 2


def test_discarded_draft_is_hidden_but_remains_in_decryption_log():
    study = factories.make_study("draft")
    api, url = clients.make_api_client(study.team.members.get()), f"/api/v1/studies/{study.pk}/"
    assert api.post(f"{url}discard/").status_code == 204
    assert api.get("/api/v1/studies/").json()["results"] == []
    assert api.post(f"{url}lock/", {"digest": study.plan.digest}).status_code == 404
    cohort = study.plan.uses.get().cohort
    decryptions = (
        clients.make_api_client(cohort.depositor).get(f"/api/v1/cohorts/{cohort.pk}/decryptions/").json()["results"]
    )
    assert [row["team"] and row["team"]["name"] for row in decryptions] == [study.team.name, None]
    assert (
        study.team.name in clients.make_session_client(cohort.depositor).get(cohort.get_absolute_url()).content.decode()
    )


def test_custodian_on_team_cannot_approve_by_page_or_api():
    study = factories.make_study("requested")
    approval = study.plan.approvals.get()
    factories.add_team_member(study.team, custodian := approval.cohort.depositor)
    assert clients.make_api_client(custodian).post(f"/api/v1/approvals/{approval.pk}/approve/").status_code == 403
    assert clients.make_session_client(custodian).post(f"/approvals/{approval.pk}/approve/").status_code == 403
    assert "Your decision is required" not in clients.make_session_client(custodian).get("/workspace/").text


def test_team_is_required_for_user_in_several_teams():
    user = factories.make_user()
    _, team = factories.make_team(user), factories.make_team(user)
    api, body = clients.make_api_client(user), {"document": factories.SIGNATURE}
    assert api.post("/api/v1/signatures/", body).json()["problems"][0]["code"] == "which-team"
    assert api.post("/api/v1/signatures/", body | {"team": factories.make_team().pk}).status_code == 400
    assert api.post("/api/v1/signatures/", body | {"team": team.pk}).json()["team"]["id"] == team.pk


@pytest.mark.parametrize(
    "body",
    [
        b"[" * 100_000,
        b"[]",
        b"null",
        b"{",
        b"\xff",
        b'{"\\ud800": 1}',
        b'{"document": {"name": "\\ud800"}}',
        b'{"document": []}',
    ],
    ids=lambda body: repr(body[:30]),
)
def test_malformed_body_returns_400_with_detail(body):
    response = clients.make_api_client(factories.make_user()).post(
        "/api/v1/signatures/", body, content_type="application/json"
    )
    assert response.status_code == 400
    assert response.json()["detail"]


def test_signature_cannot_reference_server_file(tmp_path):
    (tmp_path / "weights.csv").write_text("feature,weight\nmarker,1\n")
    document = factories.SIGNATURE | {
        "steps": [{"name": "s", "kind": "linear", "weights": str(tmp_path / "weights.csv")}]
    }
    user = factories.make_user()
    assert (
        "was not provided"
        in clients.make_api_client(user).post("/api/v1/signatures/", {"document": document}).json()["detail"]
    )
    assert (
        "not in the upload"
        in clients.make_session_client(user)
        .post("/signatures/new/", clients.build_upload_data(signature=document))
        .text
    )


def test_proposal_is_rejected_if_the_replaced_plan_changed():
    study = factories.make_study("draft")
    api, plan = clients.make_api_client(study.team.members.first()), study.plan
    responses = [
        api.post(
            f"/api/v1/studies/{study.pk}/propose/", {"plan": plan.document | {"seed": seed}, "replaces": plan.digest}
        )
        for seed in (2, 3)
    ]
    study.refresh_from_db()
    assert ([response.status_code for response in responses], study.plan.document["seed"]) == ([200, 409], 2)
