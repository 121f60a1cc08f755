"""Tests that the pages of a study describe what an action applies to, and keep its record unchanged."""

from importlib import import_module

import pytest
from django.apps import apps
from django.core import mail
from django.db import IntegrityError, transaction

from audits.queries.published_results import get_report_pdf
from registry.actions import profiles, submissions, unblinding
from registry.core.studies.lifecycle import ConflictError
from registry.db.immutability_triggers import drop_triggers
from registry.models import Study
from tests.audits.review_factories import extract_text
from tests.stale_forms.form_cases import add_co_custodian, add_teammate, amend_seed, propose_seed
from tests.support import clients, factories
from tests.support.html_forms import find_form, get_page_text, open_form

pytestmark = pytest.mark.django_db


def open_study_form(study, action):
    return open_form(clients.make_session_client(study.signature.locked_by), f"/studies/{study.pk}/{action}/")


def make_unrelated_study(state, cohort):
    steps = [{"name": "score", "kind": "linear", "weights": {"other": 1}}]
    return factories.make_study(state, signature=factories.make_signature(steps=steps), cohort=cohort)


def test_rejected_lock_page_locks_the_plan_that_it_now_shows():
    study = factories.make_study("draft")
    form = open_study_form(study, "lock")
    digest = propose_seed(study, 2).digest
    page = form.submit()
    assert page.status_code == 409
    assert digest in get_page_text(page)
    assert "The plan is locked." in find_form(page).submit().text
    assert study.plans.get(version=1).digest == digest


def test_validation_error_does_not_hide_change_to_plan():
    study = factories.make_study("locked")
    form = open_study_form(study, "withdraw")
    amend_seed(study, 2)
    page = form.submit({"reason": ""})
    assert page.status_code == 400
    assert find_form(page).submit({"reason": "A reason."}).status_code == 409


def test_lock_of_discarded_draft_is_explained():
    study = factories.make_study("draft")
    form = open_study_form(study, "lock")
    submissions.discard_proposal(actor=study.signature.locked_by, study=study)
    page = form.submit()
    assert page.status_code == 409
    assert "the draft was discarded" in page.text


def test_api_rejects_request_and_discard_with_outdated_digest():
    study = factories.make_study("locked")
    api, url = clients.make_api_client(study.signature.locked_by), f"/api/v1/studies/{study.pk}/"
    first_digest = study.plan.digest
    amend_seed(study, 2)
    assert api.post(f"{url}request/", {"digest": first_digest}).status_code == 409
    assert api.post(f"{url}discard/", {"digest": study.plan.digest}).status_code == 409
    proposal = propose_seed(study, 3)
    assert api.post(f"{url}discard/", {"digest": first_digest}).status_code == 409
    assert api.post(f"{url}discard/", {"digest": proposal.digest}).json()["proposal_digest"] is None
    assert api.post(f"{url}request/", {"digest": study.plan.digest}).json()["state"] == "requested"
    assert api.post(f"{url}request/").status_code == 200
    assert api.post(f"{url}discard/").status_code == 200


def test_second_custodians_decline_is_a_conflict():
    approval = factories.make_study("requested").plan.approvals.get()
    unblinding.decline_unblinding(actor=approval.cohort.depositor, approval=approval, reason="No.")
    with pytest.raises(ConflictError):
        unblinding.decline_unblinding(actor=add_co_custodian(approval.cohort), approval=approval, reason="Not yet.")


def test_invitation_message_states_whether_email_is_sent(settings):
    team = factories.make_team()
    form = open_form(clients.make_session_client(team.members.get()), team.get_absolute_url())
    assert "an email to that address is queued" in form.submit({"email": "first@example.org"}).text
    factories.run_pending_jobs()
    assert [message.to for message in mail.outbox] == [["first@example.org"]]
    settings.EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
    assert "this registry sends no email" in form.submit({"email": "second@example.org"}).text


def test_lock_page_names_signature_cohorts_and_comparator():
    team = factories.make_team()
    comparator = factories.make_signature(team, name="Published model")
    study = factories.make_study("draft", team=team, comparator=comparator.pk)
    text = get_page_text(clients.make_session_client(team.members.get()).get(f"/studies/{study.pk}/lock/"))
    for subject in (study.signature, comparator, study.plan.uses.get().cohort):
        assert f"{subject.name} {subject.pk}" in text


def test_preflight_shows_its_date(client):
    study = factories.make_study("locked")
    timestamp = study.plan.preflight.finished_at.isoformat()
    assert f'This preflight ran on <time datetime="{timestamp}"' in client.get(study.get_absolute_url()).text


def test_post_hoc_depends_on_who_had_joined_before_the_lock(client):
    cohort = factories.make_cohort()
    reported_study = factories.make_study(cohort=cohort)
    study = make_unrelated_study("locked", cohort)
    author = study.signature.locked_by
    factories.add_team_member(study.team, reported_study.signature.locked_by)
    factories.add_team_member(reported_study.team, author)

    with transaction.atomic():
        propose_seed(study, 2)
        assert "will be marked post hoc" in clients.make_session_client(author).get(f"/studies/{study.pk}/amend/").text
        amend_seed(study, 2)
        assert study.post_hoc
        assert "This study is post hoc" in clients.make_session_client(author).get(f"/studies/{study.pk}/request/").text
        transaction.set_rollback(True)

    factories.advance_study(study, "reported")
    assert client.get(f"/api/v1/studies/{study.pk}/").json()["post_hoc"] is False
    statuses = dict(study.findings.values_list("rule", "status"))
    assert (statuses["not-prespecified"], statuses["repeated-looks"]) == ("passed", "flagged")


def test_renamed_account_keeps_its_name_on_reported_study(client):
    author = factories.make_user(name="Original Name", institution="Original Institute")
    study = factories.make_study(team=factories.make_team(author))
    profiles.set_profile(actor=author, name="Changed Name", institution="Changed Institute")
    api_url = f"/api/v1/studies/{study.pk}/"
    texts = [client.get(url).text for url in (study.get_absolute_url(), api_url, "/feed.xml")]
    for text in (*texts, extract_text(get_report_pdf(study))):
        assert "Original Name" in text
        assert "Changed" not in text
    with pytest.raises(IntegrityError), transaction.atomic():
        Study.objects.update(byline=[])


def test_migration_backfills_bylines_and_join_times():
    study = factories.make_study("withdrawn")
    author, late_member = study.signature.locked_by, add_teammate(study.team)
    migration = import_module("registry.migrations.0010_byline_and_join_times")
    drop_triggers("default")
    Study.objects.update(byline=None)
    migration.backfill_bylines(apps, None)
    migration.backfill_join_times(apps, None)
    assert Study.objects.get().byline == [{"name": author.name, "institution": ""}]
    join_times = dict(study.investigators.values_list("user", "joined_at"))
    assert join_times == {author.pk: study.created_at, late_member.pk: study.locked_at}
