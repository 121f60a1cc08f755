"""Tests that the registry accepts only well-formed, current and correctly signed messages from a site."""

import json
from datetime import UTC, datetime, timedelta
from unittest import mock

import httpx
import pytest

from audits.core.federation import merging
from audits.core.federation.messages import MAX_BODY_BYTES, Answer, Poll, SignedMessage
from registry.core.ledger.checkpoints import Signer
from registry.models import Job, LedgerEntry, SiteTask
from tests.support import factories
from tests.support.html_forms import get_page_text
from tests.support.sites import exchange_tasks, request_study


@pytest.fixture
def study(site):
    study = request_study([site])
    site.approve_study(study)
    factories.run_pending_jobs()
    return study


@pytest.fixture
def unsent_answer(network, site, study):
    """Return the site's answer to the evaluation, after the connection failed during its upload."""

    def drop_answers(request, handle_request=network.handle_request):
        if request.url.path.endswith("/answers/"):
            raise httpx.ReadError("The connection was reset.")
        return handle_request(request)

    with mock.patch.object(network, "handle_request", drop_answers), mock.patch("prespec.client.MAX_ATTEMPTS", 1):
        site.answer_tasks(status=1)
    last_line = (site.state.directory / "sent.jsonl").read_text().splitlines()[-1]
    return Answer.model_validate(json.loads(last_line)["body"]["document"])


def post_message(client, site, message, signer=None, endpoint="answers"):
    body = SignedMessage.from_message(message, signer or site.state.load_signer(), site.cohort.pk).model_dump()
    return client.post(f"/api/v1/sites/{site.cohort.pk}/{endpoint}/", body, "application/json").status_code


def dump_state():
    return list(SiteTask.objects.values()), list(Job.objects.values()), LedgerEntry.objects.count()


def test_invalid_upload_is_rejected_and_changes_nothing(client, site, study, unsent_answer):
    results, url = unsent_answer.response["results"], f"/api/v1/sites/{site.cohort.pk}/answers/"
    signed_body = SignedMessage.from_message(unsent_answer, site.state.load_signer(), site.cohort.pk).model_dump()
    initial_state = dump_state()

    def post_changed_answer(**fields):
        return post_message(client, site, unsent_answer.model_copy(update=fields))

    def post_changed_results(**fields):
        return post_changed_answer(response=unsent_answer.response | {"results": results | fields})

    def post_body(body):
        return client.post(url, body, "application/json").status_code

    assert post_message(client, site, unsent_answer, Signer.generate("prespec-site")) == 403
    assert post_body(signed_body | {"document": signed_body["document"] | {"task": 0}}) == 403
    assert post_body(signed_body | {"note": "text"}) == 403
    assert post_message(client, site, unsent_answer, endpoint="poll") == 403
    assert [post_body(body) for body in ("{", "[]", {"note": signed_body["note"]})] == [400] * 3
    assert post_body(signed_body | {"document": {"padding": "x" * MAX_BODY_BYTES}}) == 400
    assert post_changed_answer(task=unsent_answer.task - 1) == 409
    assert post_changed_answer(plan="0" * 64) == post_changed_answer(checkpoint="text") == 400
    assert post_changed_answer(response={"results": 1}) == post_changed_answer(refusal="quota") == 400
    assert post_changed_results(plan=results["plan"] | {"alpha": 0.2}) == post_changed_results(plan=[]) == 400
    assert post_changed_results(hypotheses=[]) == post_changed_results(cohorts=[]) == 400
    assert post_changed_results(estimates=[results["estimates"][0] | {"metric": "unknown"}]) == 400
    assert dump_state() == initial_state

    assert post_body(signed_body) == 200
    answered_state = dump_state()
    assert (post_body(signed_body), dump_state()) == (409, answered_state)
    exchange_tasks([site])
    study.refresh_from_db()
    assert study.state == "reported"


def test_old_poll_is_rejected(client, site):
    poll = Poll(time=datetime.now(UTC) - timedelta(hours=1), version="1.0", ledger_size=0)
    assert post_message(client, site, poll, endpoint="poll") == 400
    assert "has not contacted the registry" in get_page_text(client.get(site.cohort.get_absolute_url()))
    assert post_message(client, site, poll.model_copy(update={"time": datetime.now(UTC)}), endpoint="poll") == 200
    assert "last seen" in get_page_text(client.get(site.cohort.get_absolute_url()))


def test_revocation_discards_unpublished_answers_and_rotation_restores_the_runner(client, site, study, unsent_answer):
    old_signer = site.state.load_signer()
    assert post_message(client, site, unsent_answer) == 200
    site.run_command("revoke-key", site.cohort.pk)
    factories.run_pending_jobs()
    study.refresh_from_db()
    assert (study.state, post_message(client, site, unsent_answer)) == ("running", 403)

    new_key = site.run_command("rotate-key", site.cohort.pk).stdout.strip()
    assert post_message(client, site, unsent_answer, old_signer) == 403
    exchange_tasks([site])
    study.refresh_from_db()
    assert [run["key"] for run in study.evaluation.document["cohort_runs"]] == [new_key]
    assert len(site.state.list_evaluations()) == 1


def test_results_are_not_published_under_a_key_that_is_revoked_during_the_run(client, site, study, unsent_answer):
    def revoke_and_merge(*arguments, merge_results=merging.merge_results):
        site.run_command("revoke-key", site.cohort.pk)
        return merge_results(*arguments)

    assert post_message(client, site, unsent_answer) == 200
    with mock.patch.object(merging, "merge_results", revoke_and_merge):
        factories.run_pending_jobs()
    study.refresh_from_db()
    assert (study.state, Job.objects.get(kind="run").failure) == ("running", "awaiting-site")


def test_registration_sends_no_exact_event_count(network, site):
    [body] = [json.loads(body) for path, body in network.sent if path.endswith("/sites/")]
    assert body["summary"]["exact_totals"]["endpoints"]["relapse"]["approximate"]
    assert (body["summary"]["sketches"], site.cohort.files.count()) == ([], 0)
