import io
import json
import zipfile
from datetime import timedelta
from unittest import mock
from xml.etree import ElementTree

import pytest
from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from audits.queries.published_results import load_results
from audits.queries.verified_results import find_study, list_other_evaluations
from evaluations.models import Evaluation
from registry import keys, ledger
from registry.actions.studies import add_publication, lift_embargo
from registry.core.ledger.checkpoints import Signer
from registry.core.studies.lifecycle import StudyState
from registry.db import immutability_triggers
from registry.models import Event, Relation
from tests.audits.review_factories import (
    AUTHOR_NAME,
    EMBARGO_END,
    make_link,
    make_named_study,
    module_transaction,
    run_verify,
)
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client
from tests.support.timestamp_authority import needs_openssl, run_timestamp_authority

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def study(django_db_setup, django_db_blocker):
    with module_transaction(django_db_blocker):
        study = make_named_study(embargo_until=None)
        lift_embargo(actor=study.team.members.get(), study=study.earlier_failure)
        yield study


def make_claim(study, metric, role=None, **where):
    estimate = next(
        candidate
        for candidate in study.evaluation.document["estimates"]
        if (candidate["metric"], candidate["where"]) == (metric, where)
    )
    return {"metric": metric, "role": role} | {key: f"{estimate[key]:.3f}" for key in ("estimate", "lower", "upper")}


def post_check(study, /, **changes):
    valid_manuscript = {
        "study": study.pk,
        "claims": [make_claim(study, "auc", "primary"), make_claim(study, "sensitivity", "secondary")],
        "cites": [study.earlier_failure.pk],
    }
    return make_api_client().post("/api/v1/checks/", valid_manuscript | changes)


def list_failed_checks(response):
    return [check_result["check"] for check_result in response.json()["checks"] if check_result["status"] == "fail"]


def test_accurate_manuscript_passes_and_each_misreport_fails_its_check(study):
    primary_claim, secondary_claim = make_claim(study, "auc", "primary"), make_claim(study, "sensitivity", "secondary")
    assert post_check(study).json()["verdict"] == "pass"
    released_unit = 10.0 ** -load_results(study).find_estimate("auc").decimals["lower"]
    for changes, expected_check in [
        ({"claims": [primary_claim | {"estimate": "0.999"}]}, "claims-match"),
        (
            {"claims": [primary_claim | {"lower": f"{float(primary_claim['lower']) + released_unit:.3f}"}]},
            "claims-match",
        ),
        ({"claims": [primary_claim, secondary_claim | {"role": "primary"}]}, "outcome-switching"),
        ({"claims": [secondary_claim]}, "primary-reported"),
        ({"claims": [make_claim(study, "auc", "primary", subgroup="grade=2")]}, "claims-match"),
        ({"cites": []}, "other-evaluations"),
    ]:
        assert list_failed_checks(post_check(study, **changes)) == [expected_check]


def test_post_hoc_study_claimed_as_prespecified_fails(study):
    post_hoc_study = factories.make_study(signature=study.signature, cohort=study.plan.uses.first().cohort)
    manuscript = {
        "study": post_hoc_study.pk,
        "claims": [make_claim(post_hoc_study, "auc", "primary")],
        "cites": [study.earlier_failure.pk],
    }
    assert list_failed_checks(make_api_client().post("/api/v1/checks/", manuscript)) == ["locked-before-unblinding"]
    assert list_failed_checks(make_api_client().post("/api/v1/checks/", manuscript | {"prespecified": False})) == []


def test_check_reflects_new_studies_and_expired_embargo(study):
    assert post_check(study).json()["verdict"] == "pass"
    unmeetable_hypotheses = [{"id": "H1", "role": "primary", "metric": "auc", "above": 0.99}]
    factories.make_study(signature=study.signature, hypotheses=unmeetable_hypotheses, embargo_until=EMBARGO_END)
    assert "no public result" in post_check(study).content.decode()
    with mock.patch.object(timezone, "now", return_value=timezone.now() + timedelta(days=101)):
        assert list_failed_checks(post_check(study)) == ["other-evaluations"]


def test_other_evaluations_include_same_function_and_correlated_signatures():
    def make_study_with_weights(**weights):
        signature = factories.make_signature(steps=[{"name": "score", "kind": "linear", "weights": weights}])
        return factories.make_study(signature=signature)

    def list_other_ids(study):
        return [evaluation.study for evaluation in list_other_evaluations(find_study(study.pk))]

    first_study, second_study = make_study_with_weights(other=1), make_study_with_weights(other=1, marker=2)
    assert (list_other_ids(first_study), list_other_ids(second_study)) == ([], [])
    Relation.objects.create(signature=first_study.signature, other=second_study.signature)
    assert list_other_ids(first_study) == [second_study.pk]
    third_study = make_study_with_weights(other=1, marker=2)
    assert third_study.signature != second_study.signature
    assert list_other_ids(second_study) == [third_study.pk]


@pytest.mark.parametrize(("bound", "uncited"), [(0.99, ["other-evaluations"]), (0.55, [])])
def test_earlier_failure_is_reported_despite_embargo_or_new_team(bound, uncited):
    hypotheses = [{"id": "H1", "role": "primary", "metric": "auc", "above": bound}]
    steps = [{"name": "score", "kind": "linear", "weights": {"marker": 1, "other": 0.5}}]
    signature = factories.make_signature(steps=steps)
    cohorts = [factories.make_cohort(samples=factories.simulate_samples(seed, patients=160)) for seed in (3, 4)]
    first_study = factories.make_study(
        signature=signature, cohort=cohorts[0], hypotheses=hypotheses, embargo_until=EMBARGO_END
    )
    new_team = factories.make_team(first_study.team.members.get())
    second_study = factories.make_study(team=new_team, signature=signature, cohort=cohorts[1])
    manuscript = {"study": second_study.pk, "claims": [make_claim(second_study, "auc", "primary")]}

    public_response = make_api_client().post("/api/v1/checks/", manuscript | {"cites": [first_study.pk]})
    assert list_failed_checks(public_response) == ["other-evaluations"]
    assert first_study.pk not in str(public_response.json()["checks"])
    for is_anonymous in (False, True):
        linked_manuscript = manuscript | {"link": make_link(second_study, anonymous=is_anonymous)[1]}
        assert list_failed_checks(make_api_client().post("/api/v1/checks/", linked_manuscript)) == uncited
        assert (
            list_failed_checks(
                make_api_client().post("/api/v1/checks/", linked_manuscript | {"cites": [first_study.pk]})
            )
            == []
        )


def test_embargoed_study_is_not_disclosed_without_link(study):
    cohort = factories.make_cohort(samples=factories.simulate_samples(seed=2, patients=160))
    embargoed_study = factories.make_study(
        signature=study.signature, cohort=cohort, embargo_until=EMBARGO_END, title="A secret"
    )
    manuscript = {
        "study": embargoed_study.pk,
        "claims": [make_claim(embargoed_study, "auc", "primary")],
        "cites": [study.earlier_failure.pk],
    }
    rejection = make_api_client().post("/api/v1/checks/", manuscript).json()
    assert (rejection["verdict"], rejection["claims"][0]["registered"]) == ("fail", None)
    assert make_api_client().post("/api/v1/checks/", manuscript | {"link": make_link(study)[1]}).status_code == 400
    token = make_link(embargoed_study)[1]
    response = make_api_client().post(
        "/api/v1/checks/", manuscript | {"link": f"{settings.SITE_URL}/reviews/{token}/#review"}
    )
    assert response.json()["verdict"] == "pass"
    assert token not in response.content.decode()
    public_text = post_check(study).content.decode()
    assert ("one under embargo" in public_text, embargoed_study.pk in public_text) == (True, False)
    anonymous_link_fields = {"link": make_link(study, anonymous=True)[1]}
    assert list_failed_checks(post_check(study, **anonymous_link_fields)) == []
    assert "Study1 (did not meet" in post_check(study, cites=[], **anonymous_link_fields).content.decode()

    study_url = f"/api/v1/studies/{embargoed_study.pk}/"
    assert {make_api_client().get(study_url + name).status_code for name in ("bundle.zip", "claims.csv")} == {403}
    assert "under embargo" in make_api_client().get(f"{study_url}badge.svg").content.decode()
    assert "Zq" not in make_api_client().get(f"{study_url}citation/").json()["text"]
    assert "A secret" not in make_session_client().get("/feed.xml").content.decode()


@pytest.mark.parametrize("state", [None, StudyState.DRAFT, StudyState.LOCKED])
def test_study_without_results_fails(study, state):
    study_id = factories.make_study(state).pk if state else "PS-\u00e9'"
    response = post_check(study, study=study_id).json()
    assert {check_result["status"] for check_result in response["checks"]} == {"fail"}
    assert ("No study" in response["checks"][0]["detail"]) == (state != StudyState.LOCKED)


@pytest.mark.parametrize(
    "body",
    [
        "[]",
        "null",
        "{",
        '{"study": "PS-1"}',
        '{"study": "PS-1", "claims": [{"metric": "auc", "estimate": 0.7}]}',
        '{"study": "PS-1", "claims": [{"metric": "auc", "estimate": "high"}]}',
        '{"study": "\\u0000", "claims": []}',
        '{"study": "\\ud800", "claims": []}',
        '{"study": "PS-1", "claims": [{"metric": "auc", "p": "0.1", "where": {"site": "\\ud800"}}]}',
        '{"study": "PS-1", "claims": [], "\\ud800": 1}',
        json.dumps({"study": "PS-1", "claims": [{"metric": "auc", "p": "0.1"}] * 501}),
    ],
    ids=lambda body: body[:80],
)
def test_malformed_request_is_rejected(body):
    response = make_api_client().post("/api/v1/checks/", body, content_type="application/json")
    assert response.status_code == 400
    assert response.json()["detail"]


@pytest.mark.parametrize(
    "statement",
    [
        'UPDATE registry_ledgerentry SET leaf = (SELECT leaf FROM registry_ledgerentry WHERE "index" = 0)'
        " WHERE event = 'unblinding-approved'",
        "UPDATE registry_node SET hash = (SELECT hash FROM registry_node WHERE position = 0)",
        "DELETE FROM registry_node",
        "DELETE FROM registry_checkpoint",
        "UPDATE registry_checkpoint SET note = 'x' || note",
        "DELETE FROM registry_ledgerentry WHERE event = 'evaluation-reported'",
        "UPDATE registry_ledgerentry SET openings = '{}' WHERE event = 'evaluation-reported'",
        "UPDATE registry_ledgerentry SET openings = '[]' WHERE event = 'plan-locked'",
        "UPDATE registry_ledgerentry SET leaf = 'x' WHERE event = 'plan-locked'",
        """UPDATE registry_plan SET document = replace(document, '"primary"', '"secondary"')""",
        """UPDATE evaluations_evaluation SET document = replace(document, '"success":true', '"success":false')""",
        "UPDATE evaluations_evaluation SET document = '{'",
        "UPDATE evaluations_evaluation SET canonical = 'x'",
        "DELETE FROM evaluations_evaluation",
    ],
)
def test_database_tampering_fails_ledger_proof(study, statement):
    assert list_failed_checks(post_check(study)) == []
    connection.check_constraints()
    immutability_triggers.drop_triggers("default")
    with connection.cursor() as cursor:
        cursor.execute(statement)
    assert "ledger-proof" in list_failed_checks(post_check(study))


def test_ledger_proof_follows_stored_results_in_one_process(study):
    assert list_failed_checks(post_check(study)) == []
    connection.check_constraints()
    immutability_triggers.drop_triggers("default")
    changed_bytes = bytes(study.evaluation.canonical).replace(b'"success":true', b'"success":false')
    Evaluation.objects.filter(study=study).update(canonical=changed_bytes)
    assert list_failed_checks(post_check(study)) == ["ledger-proof"]
    Evaluation.objects.filter(study=study).update(canonical=study.evaluation.canonical)
    assert list_failed_checks(post_check(study)) == []


def test_ledger_proof_fails_after_the_signing_key_is_removed(study, tmp_path, settings):
    assert list_failed_checks(post_check(study)) == []
    (tmp_path / keys.LEDGER_KEY_FILE_NAME).write_text(Signer.generate(keys.load_signer().name).private_text)
    settings.KEYS_DIR = tmp_path
    assert list_failed_checks(post_check(study)) == ["ledger-proof"]


def test_study_page_follows_stored_results_in_one_process(study):
    assert "Changed funder" not in make_session_client().get(study.get_absolute_url()).content.decode()
    connection.check_constraints()
    immutability_triggers.drop_triggers("default")
    document = Evaluation.objects.get(study=study).document
    document["plan"]["disclosures"]["funding"] = "Changed funder"
    Evaluation.objects.filter(study=study).update(document=document)
    assert "Changed funder" in make_session_client().get(study.get_absolute_url()).content.decode()


def test_query_count_is_constant(study):
    def count_queries(**changes):
        with CaptureQueriesContext(connection) as captured_queries:
            post_check(study, **changes)
        return len(captured_queries)

    assert (count_queries(), count_queries()) == (4, 4)
    for _ in range(40):
        ledger.append_entry(Event.COHORT_DECRYPTED, "CO-00000-00000")
    assert count_queries(claims=[make_claim(study, "auc")] * 300) == 4


def test_receipt_verifies_offline(study, tmp_path):
    receipt = post_check(study, cites=[]).json()["receipt"]
    result = run_verify(receipt.encode(), tmp_path)
    assert (result.exit_code, f"{study.pk}: fail" in result.output) == (0, True)
    assert run_verify(receipt.replace('"verdict":"fail"', '"verdict":"pass"').encode(), tmp_path).exit_code == 1
    (tmp_path / "kept").write_text(ledger.get_latest_checkpoint().note, encoding="utf-8")
    assert "contains no proof" in run_verify(receipt.encode(), tmp_path, "--checkpoint", str(tmp_path / "kept")).stderr


def test_check_page_verifies_claims_table(study):
    table = make_api_client().get(f"/api/v1/studies/{study.pk}/claims.csv").content

    def submit_form(**fields):
        return make_session_client().post("/check/", fields).content.decode()

    assert "the manuscript passes" in submit_form(
        table=SimpleUploadedFile("claims.csv", table), cites=study.earlier_failure.pk
    )
    assert "does not pass" in submit_form(pasted="metric\testimate\r\nauc\t0.10", study=study.pk.lower())
    unresolved_page = submit_form(pasted="metric,estimate\nauc,<high>", study=study.pk, cites=study.earlier_failure.pk)
    assert "the check is incomplete" in unresolved_page
    assert "<mark>&lt;high&gt;</mark>" in unresolved_page
    assert "not PS-2" in submit_form(table=SimpleUploadedFile("claims.csv", table), study="PS-2")


def test_bundle_matches_api_and_proves_consistency(study, tmp_path):
    ledger.append_entry(Event.COHORT_DECRYPTED, "CO-00000-00000")
    (tmp_path / "kept").write_bytes(checkpoint_note := make_api_client().get("/api/v1/ledger/checkpoint").content)
    ledger.append_entry(Event.COHORT_DECRYPTED, "CO-00000-00000")
    study_url = f"/api/v1/studies/{study.pk}/"
    bundle = make_api_client().get(f"{study_url}bundle.zip", {"since": int(checkpoint_note.splitlines()[1])}).content
    assert "has only grown" in run_verify(bundle, tmp_path, "--checkpoint", str(tmp_path / "kept")).output
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        assert json.loads(archive.read("results.json")) == make_api_client().get(f"{study_url}results/").json()
        assert archive.read("report.pdf") == make_api_client().get(f"{study_url}report.pdf").content
    assert [make_api_client().get(f"{study_url}bundle.zip", {"since": size}).status_code for size in (0, 10**9)] == [
        200,
        400,
    ]


def test_checks_and_bundles_verify_after_key_rotation(study, tmp_path, settings):
    old_signer = keys.load_signer()
    (tmp_path / keys.LEDGER_KEY_FILE_NAME).write_text(
        f"{Signer.generate(old_signer.name).private_text}\n{old_signer.private_text}\n"
    )
    settings.KEYS_DIR = tmp_path
    assert post_check(study).json()["verdict"] == "pass"
    assert run_verify(make_api_client().get(f"/api/v1/studies/{study.pk}/bundle.zip").content, tmp_path).exit_code == 0


@needs_openssl
def test_bundle_includes_lock_timestamp(study, tmp_path, settings):
    with run_timestamp_authority(tmp_path) as authority:
        settings.TIMESTAMP_URL, settings.TIMESTAMP_CERTIFICATES = authority.url, str(tmp_path / "root.pem")
        ledger.stamp_latest_checkpoint()
    bundle = make_api_client().get(f"/api/v1/studies/{study.pk}/bundle.zip").content
    assert "The authority confirms" in run_verify(bundle, tmp_path, "--authority", str(tmp_path / "root.pem")).output


def test_study_has_search_entry_citation_badge_and_feed_item(study):
    add_publication(actor=study.team.members.get(), study=study, doi="https://doi.org/10.5555/Simulated")
    for query in ({"doi": "10.5555/simulated"}, {"signature_digest": study.signature.digest}):
        assert study.pk in [row["id"] for row in make_api_client().get("/api/v1/studies/", query).json()["results"]]
    citation = make_api_client().get(f"/api/v1/studies/{study.pk}/citation/").json()
    assert citation["text"].startswith(f"{AUTHOR_NAME}. {study.title}. Prespec study {study.pk}")
    assert (
        study.pk in make_session_client().get(study.get_absolute_url()).content.decode().partition("Cite this study")[2]
    )
    badge = ElementTree.fromstring(
        make_api_client().get(f"/api/v1/studies/{study.earlier_failure.pk}/badge.svg").content
    )
    assert "prespecified, not met" in badge.get("aria-label")
    titles = ElementTree.fromstring(make_session_client().get("/feed.xml").content).findall("{*}entry/{*}title")
    assert [title.text.partition(":")[0] for title in titles] == [study.pk, study.earlier_failure.pk]
