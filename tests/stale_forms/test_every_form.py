"""Tests that submit every state-changing form twice, and from a page that is out of date."""

import html
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib import messages
from django.contrib.sessions.models import Session
from django.db import transaction
from django.urls import get_resolver, reverse

from registry.models import CompletedRequest
from tests.access.permission_matrix import load_access_rules
from tests.access.test_access import get_view_methods, iter_routes
from tests.stale_forms.form_cases import FORM_CASES, StaleOutcome
from tests.stale_forms.tested_elsewhere import TEST_IDS_BY_URL_NAME
from tests.support import clients
from tests.support.html_forms import get_page_text, open_form

READ_ONLY_FORMS = {"check"}


def list_form_url_names():
    """Return the names of Prespec's pages that accept POST. A function view's methods are in the permission matrix."""
    post_names = {rule.url_name for rule in load_access_rules() if rule.method == "POST"}
    return {
        route.name
        for route in iter_routes(get_resolver().url_patterns)
        if not route.name.startswith("api-") and not route.callback.__module__.startswith("allauth.")
        if "POST" in get_view_methods(route.callback) or route.name in post_names
    }


def dump_database():
    models = [model for model in apps.get_models(include_auto_created=True) if model not in (Session, CompletedRequest)]
    return {model._meta.label: list(model._default_manager.order_by("pk").values_list()) for model in models}


def test_every_form_has_stale_page_and_double_submission_tests():
    tested_names = {url_name for url_name, _ in FORM_CASES} | TEST_IDS_BY_URL_NAME.keys()
    assert tested_names == list_form_url_names() - READ_ONLY_FORMS


def test_listed_tests_exist():
    for node_id in TEST_IDS_BY_URL_NAME.values():
        path, test_name = node_id.split("::")
        assert f"def {test_name}(" in (Path(__file__).parents[2] / path).read_text()


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("url_name", "build_case"), FORM_CASES, ids=[case_builder.__name__ for _, case_builder in FORM_CASES]
)
def test_form_handles_double_submission_and_stale_page(url_name, build_case):
    case = build_case()
    action = reverse(url_name, args=case.url_args)
    form = open_form(clients.make_session_client(case.user), case.page_url or action, action)
    with transaction.atomic():
        assert_double_submission_applies_once(form, case)
        transaction.set_rollback(True)
    case.change_state()
    assert_stale_submission_has_outcome(form, case)


def assert_double_submission_applies_once(form, case):
    initial_rows = dump_database()
    assert form.submit(case.values).status_code == 200
    rows = dump_database()
    assert rows != initial_rows
    page = form.submit(case.values)
    assert dump_database() == rows
    # A form that displays a secret once cannot repeat its response, and reports a duplicate name instead.
    assert page.status_code == 200 or "already ha" in page.text


def assert_stale_submission_has_outcome(form, case):
    rows = dump_database()
    page = form.submit(case.values)
    assert case.expected_text in get_page_text(page)
    assert (dump_database() != rows) == (case.outcome == StaleOutcome.APPLIED)
    if case.outcome != StaleOutcome.REJECTED:
        assert page.status_code == 200
        return
    assert page.status_code in (400, 404, 409)
    assert not [message for message in page.context["messages"] if message.level == messages.SUCCESS]
    assert all(value in html.unescape(page.text) for value in case.values.values() if isinstance(value, str))
