"""Schemathesis tests of the API. The permission matrix supplies valid path parameters and roles for each operation.

Set the environment variable EXAMPLES to generate more requests per operation.
"""

import os
from contextlib import closing

import pytest
import schemathesis
from django.core import signals
from django.core.handlers.wsgi import WSGIHandler
from django.db import close_old_connections, transaction
from django.urls import reverse
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from registry.api.openapi_view import build_openapi_schema
from tests.access.permission_matrix import ROLES, Outcome, load_access_rules

CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
EXAMPLE_COUNT = int(os.environ.get("EXAMPLES", "3"))


@pytest.fixture
def schema(access_fixtures):
    """Yield the OpenAPI schema, bound to an application that runs in the test's database transaction."""
    request_signals = (signals.request_started, signals.request_finished)
    for signal in request_signals:
        signal.disconnect(close_old_connections)
    handler = WSGIHandler()

    def handle_request(environ, start_response):
        """Call Django with the WSGI arguments `environ` and `start_response`, and close the response.

        Closing it closes the request's files. Schemathesis does not close it.
        """
        with closing(handler(environ, start_response)) as response:
            return list(response)

    yield schemathesis.openapi.from_wsgi("/api/v1/schema/", handle_request)
    for signal in request_signals:
        signal.connect(close_old_connections)


def test_openapi_schema_is_valid_and_has_no_generator_warnings():
    validate_schema(build_openapi_schema())
    assert not GENERATOR_STATS


def test_responses_conform_to_schema_without_server_errors(access_fixtures, schema):
    tested_operations = set()
    for rule in load_access_rules():
        scenarios = [
            scenario
            for scenario in getattr(access_fixtures, rule.subject).values()
            if rule.get_url_kwargs(scenario) is not None
        ]
        path = reverse(rule.url_name, kwargs=rule.get_url_kwargs(scenarios[0]))
        if not rule.url_name.startswith("api-") or rule.url_name in ("api-schema", "api-docs"):
            continue
        operation = schema.find_operation_by_path(rule.method, path)
        tested_operations.add(operation.label)
        allowed_cases = [
            (scenario, role)
            for scenario in scenarios
            for role in ROLES
            if rule.get_expected_outcome(scenario, role) == Outcome.ALLOWED
        ]
        for scenario, role in {scenario.name: (scenario, role) for scenario, role in allowed_cases}.values():
            send_rule_request(operation, rule, scenario, role)
        scenario, role = allowed_cases[0] if allowed_cases else (scenarios[0], "member")
        fuzz_operation(operation, rule.get_url_kwargs(scenario), access_fixtures.headers[role])
    assert tested_operations == {result.ok().label for result in schema.get_all_operations()}


def send_rule_request(operation, rule, scenario, role):
    """Send the valid request of `rule` as `role`, because generated requests rarely succeed.

    `operation` is its Schemathesis operation, and `scenario` supplies its parameters.
    """
    if rule.multipart:
        return
    request_fields = (
        {"query": rule.get_data(scenario)}
        if rule.method == "GET"
        else {"body": rule.get_data(scenario) or {}, "media_type": "application/json"}
    )
    case = operation.Case(path_parameters=rule.get_url_kwargs(scenario), **request_fields)
    assert call_and_validate(case, scenario.fixtures.headers[role]).status_code < 300, case.as_curl_command()


def fuzz_operation(operation, path_parameters, headers):
    takes_input = operation.body or operation.query
    modes = list(schemathesis.GenerationMode) if takes_input else [schemathesis.GenerationMode.POSITIVE]

    @settings(max_examples=EXAMPLE_COUNT if takes_input else 1, phases=[Phase.generate])
    @given(st.one_of([operation.as_strategy(mode) for mode in modes]))
    def send_generated_request(case):
        call_and_validate(case, {})
        case.path_parameters = path_parameters
        call_and_validate(case, headers)

    send_generated_request()


def call_and_validate(case, headers):
    with transaction.atomic():
        response = case.call(headers=headers)
        transaction.set_rollback(True)
    case.validate_response(response, checks=CHECKS)
    return response
