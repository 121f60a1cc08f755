"""Tests that the plan form loses no input to a concurrent edit, an expired session or the Back button."""

import pytest
from django.test import Client

from registry.actions import plans, submissions
from registry.models import Study
from tests.support import clients, factories
from tests.support.html_forms import find_form, get_page_text, open_form

pytestmark = pytest.mark.django_db
PLAN_VALUES = {
    "title": "First title",
    "hypotheses[1].metric": "auc",
    "hypotheses[1].bound": "0.6",
    "disclosures.funding": "None",
    "disclosures.conflicts": "None",
    "disclosures.prior_outcome_access": "false",
}


@pytest.fixture
def draft():
    return factories.make_study("draft")


@pytest.fixture
def edit_form(draft):
    return open_form(clients.make_session_client(draft.signature.locked_by), f"/studies/{draft.pk}/edit/")


@pytest.fixture
def teammate_form(draft):
    teammate = factories.make_user()
    factories.add_team_member(draft.team, teammate)
    return open_form(clients.make_session_client(teammate), f"/studies/{draft.pk}/edit/")


@pytest.fixture
def author():
    return factories.make_signature().locked_by


def open_new_form(author, client=None):
    form = open_form(clients.make_session_client(author, client), "/studies/new/")
    choices = {"signature": author.teams.get().signatures.get().pk, "cohorts": factories.make_cohort().pk}
    return find_form(form.submit(choices | {"update": "choices"}))


def load_latest_spec(study):
    study.refresh_from_db()
    return (study.proposal or study.plan).spec


def add_hypothesis(form, metric):
    form = find_form(form.submit({"update": "add"}))
    form.data |= {"hypotheses[2].metric": metric, "hypotheses[2].bound": "0.5"}
    return form


def test_concurrent_edits_of_different_fields_are_merged(draft, edit_form, teammate_form):
    teammate_form.submit({"title": "Their title", "covariates": ["age"], "disclosures.funding": "A grant"})
    # Re-rendering the form to update its choices must not hide the conflict.
    edit_form = find_form(edit_form.submit({"update": "choices"}))
    page = edit_form.submit({"seed": "7", "covariates": ["grade"], "disclosures.conflicts": "A patent"})
    assert page.status_code == 409
    assert "+title: Their title" in page.text
    assert load_latest_spec(draft).seed == 1

    assert find_form(page).submit().status_code == 200
    spec = load_latest_spec(draft)
    assert (spec.title, spec.seed, spec.covariates) == ("Their title", 7, ("age", "grade"))
    assert (spec.disclosures.funding, spec.disclosures.conflicts) == ("A grant", "A patent")


def test_conflicting_field_shows_both_values(draft, edit_form, teammate_form):
    teammate_form.submit({"title": "Their title", "hypotheses[1].bound": "0.61"})
    page = edit_form.submit({"title": "My title", "hypotheses[1].bound": "0.62"})
    assert "Title: The other edit changed this to “Their title”" in get_page_text(page)
    assert "Both edits changed or removed H1" in page.text
    assert "+  above: 0.61" in page.text
    assert find_form(page).data.items() >= {"title": "My title", "hypotheses[1].bound": "0.62"}.items()
    assert load_latest_spec(draft).title == "Their title"


def test_hypotheses_added_concurrently_are_both_kept(draft, edit_form, teammate_form):
    add_hypothesis(teammate_form, "sensitivity").submit()
    find_form(add_hypothesis(edit_form, "specificity").submit()).submit()
    hypotheses = [(hypothesis.id, hypothesis.metric) for hypothesis in load_latest_spec(draft).hypotheses]
    assert hypotheses == [("H1", "auc"), ("H2", "sensitivity"), ("H3", "specificity")]


@pytest.mark.parametrize("stage", ["locked", "discarded"])
def test_edit_of_locked_or_discarded_draft_needs_confirmation(draft, edit_form, stage):
    if stage == "locked":
        plans.lock_plan(actor=draft.signature.locked_by, study=draft, digest=draft.plan.digest)
    else:
        submissions.discard_proposal(actor=draft.signature.locked_by, study=draft)
    page = edit_form.submit({"title": "My title"})
    assert (page.status_code, draft.plans.count()) == (409, 1)
    assert f"was {stage} after you opened this page" in page.text
    find_form(page).submit()
    assert load_latest_spec(draft).title == "My title"


def test_edit_of_withdrawn_study_keeps_input(draft, edit_form):
    factories.advance_study(draft, "withdrawn")
    page = edit_form.submit({"title": "My title"})
    assert (page.status_code, find_form(page).data["title"]) == (409, "My title")
    assert "Save and run the preflight" not in page.text


def test_back_and_save_edits_the_same_draft(author):
    form = open_new_form(author)
    for title in ("First title", "Second title", "First title"):
        assert form.submit(PLAN_VALUES | {"title": title}).status_code == 200
        assert Study.objects.get().title == title


def test_back_and_save_detects_later_edit(author):
    form = open_new_form(author)
    form.submit(PLAN_VALUES)
    study = Study.objects.get()
    open_form(form.client, f"/studies/{study.pk}/edit/").submit({"seed": "7"})
    page = form.submit(PLAN_VALUES | {"title": "Second title"})
    assert page.status_code == 409
    find_form(page).submit()
    assert (Study.objects.get().title, load_latest_spec(study).seed) == ("Second title", 7)


def test_back_and_save_after_discard_creates_new_draft(author):
    form = open_new_form(author)
    form.submit(PLAN_VALUES)
    submissions.discard_proposal(actor=author, study=Study.objects.get())
    assert form.submit(PLAN_VALUES).status_code == 200
    assert Study.objects.exclude(proposal=None).count() == 1


def sign_in(login_page, user):
    form = find_form(login_page, "/accounts/login/")
    return form.submit({"login": user.email, "password": factories.PASSWORD})


@pytest.mark.parametrize("deleted_cookies", [["sessionid"], ["sessionid", "csrftoken"]])
def test_input_is_restored_after_sign_in(author, deleted_cookies):
    form = open_new_form(author, Client(enforce_csrf_checks=True))
    for name in deleted_cookies:
        del form.client.cookies[name]
    page = sign_in(form.submit(PLAN_VALUES), author)
    assert not Study.objects.exists()
    assert find_form(page).data.items() >= PLAN_VALUES.items()
    find_form(page).submit()
    assert Study.objects.get().title == "First title"


def test_input_is_restored_after_sign_in_from_another_tab(author):
    form = open_new_form(author, Client(enforce_csrf_checks=True))
    del form.client.cookies["sessionid"]
    sign_in(form.client.get("/accounts/login/"), author)
    page = form.submit(PLAN_VALUES)
    assert not Study.objects.exists()
    assert find_form(page).data.items() >= PLAN_VALUES.items()


def test_input_is_not_restored_for_another_user(author):
    form = open_new_form(author)
    del form.client.cookies["sessionid"]
    page = sign_in(form.submit(PLAN_VALUES), factories.make_user())
    assert page.request["PATH_INFO"] == "/studies/new/"
    assert "First title" not in page.text


def test_cross_site_input_is_not_stored(author):
    form = open_new_form(author, Client(enforce_csrf_checks=True))
    response = form.client.post(form.action, form.data | PLAN_VALUES, headers={"Origin": "https://example.org"})
    assert response.status_code == 403
    assert "First title" not in form.client.get(form.action).text


def test_all_errors_are_reported_at_once(edit_form):
    invalid_values = {
        "title": "",
        "alpha": "5",
        "target_mix": "{",
        "hypotheses[1].bound": "",
        "hypotheses[1].where": "arm treated",
        "hypotheses[2].metric": "",
        "disclosures.funding": "",
    }
    page = add_hypothesis(edit_form, "auc").submit(invalid_values | {"hypotheses[1].role": "secondary"})
    errors = page.context["form"].errors
    assert set(errors) == {*invalid_values, "__all__"}
    assert all(len(messages) == 1 for messages in errors.values())
    assert "No hypothesis is primary" in errors["__all__"][0]


def test_added_hypothesis_gets_unused_label(edit_form):
    for update in ("add", "add", "remove 2", "add"):
        edit_form = find_form(edit_form.submit({"update": update}))
    assert [edit_form.data[f"hypotheses[{number}].id"] for number in (1, 2, 3)] == ["H1", "H3", "H4"]


@pytest.mark.parametrize("button", [{"update": "choices"}, {}])
def test_changed_cohort_drops_values_that_it_lacks(draft, edit_form, button):
    endpoints = {"response": factories.COHORT["endpoints"]["relapse"]}
    cohort = factories.make_cohort(endpoints=endpoints, covariates={"marker": "number", "age": "number"})
    page = edit_form.submit({"cohorts": [cohort.pk], "covariates": ["age", "grade"]} | button)
    assert "Main endpoint: 'relapse' is not in every selected cohort" in get_page_text(page)
    assert "Established factors: 'grade' is not in every selected cohort" in get_page_text(page)
    assert 'value="relapse"' not in page.text
    assert draft.plans.count() == 1
    find_form(page).submit()
    assert (load_latest_spec(draft).endpoints, load_latest_spec(draft).covariates) == (("response",), ("age",))
