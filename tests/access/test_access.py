from django.db import transaction
from django.urls import URLResolver, get_resolver, reverse

from registry.models import LedgerEntry
from tests.access.permission_matrix import (
    CUSTODIAN_ROLES,
    ROLES,
    TEAM_ROLES,
    Outcome,
    get_reader_roles,
    load_access_rules,
)

HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
RULES = load_access_rules()
OUTCOME_BY_STATUS = {
    200: Outcome.ALLOWED,
    201: Outcome.ALLOWED,
    204: Outcome.ALLOWED,
    401: Outcome.DENIED,
    403: Outcome.DENIED,
    404: Outcome.NOT_FOUND,
    409: Outcome.CONFLICT,
}


def iter_routes(patterns):
    for pattern in patterns:
        yield from iter_routes(pattern.url_patterns) if isinstance(pattern, URLResolver) else [pattern]


def get_view_methods(view):
    """Return the HTTP methods of `view`, or an empty set for a function view or one of allauth's."""
    if hasattr(view, "actions"):
        return {method for method in HTTP_METHODS if method.lower() in view.actions}
    if not hasattr(view, "view_class") or view.__module__.startswith("allauth."):
        return set()
    allowed_methods = view.view_class.http_method_names
    return {
        method
        for method in HTTP_METHODS
        if method.lower() in allowed_methods and hasattr(view.view_class, method.lower())
    }


def test_every_url_is_in_permission_matrix():
    listed_routes = {(rule.url_name, rule.method) for rule in RULES}
    unlisted_routes = []
    for route in iter_routes(get_resolver().url_patterns):
        unlisted_routes += [
            (route.name, method)
            for method in get_view_methods(route.callback)
            if (route.name, method) not in listed_routes
        ]
        if not any(url_name == route.name for url_name, _ in listed_routes):
            unlisted_routes.append((route.name, str(route.pattern)))
    assert not unlisted_routes


def test_responses_match_permission_matrix_for_every_role_and_state(access_fixtures):
    violations = [
        f"{rule.method} {rule.url_name} as {role}, {scenario.name}: {violation}"
        for rule in RULES
        for scenario in getattr(access_fixtures, rule.subject).values()
        for role in ROLES
        for violation in iter_violations(rule, scenario, role)
    ]
    assert not violations, "\n".join(violations[:60])


def iter_violations(rule, scenario, role):
    url_kwargs = rule.get_url_kwargs(scenario)
    if url_kwargs is None:
        return
    expected = rule.get_expected_outcome(scenario, role)
    with transaction.atomic():
        entry_count = LedgerEntry.objects.count()
        response = send_request(rule, scenario, role, reverse(rule.url_name, kwargs=url_kwargs))
        if expected != Outcome.ALLOWED and LedgerEntry.objects.count() != entry_count:
            yield "the request appended a ledger entry"
        transaction.set_rollback(True)
    if classify_response(response) != expected:
        yield f"expected {expected}, got {response.status_code} {response.get('Location', '')}"
    # A review link's token grants read access regardless of the role.
    if "token" not in url_kwargs:
        yield from (
            f"the response contains {secret}"
            for secret in list_hidden_secrets(role, scenario.fixtures)
            if secret.encode() in response.content
        )


def send_request(rule, scenario, role, path):
    data = rule.get_data(scenario)
    if rule.url_name.startswith("api-"):
        options = {"format": "multipart"} if rule.multipart else {}
        return getattr(scenario.fixtures.api_clients[role], rule.method.lower())(path, data, **options)
    client = scenario.fixtures.session_clients[role]
    cookies = client.cookies.copy()
    response = getattr(client, rule.method.lower())(path, data)
    client.cookies.clear()
    client.cookies.update(cookies)
    return response


def classify_response(response):
    """Return the `Outcome` of `response`, or None for a status code that no rule can expect."""
    if response.status_code == 302:
        return Outcome.DENIED if response["Location"].startswith(reverse("account_login")) else Outcome.ALLOWED
    return OUTCOME_BY_STATUS.get(response.status_code)


def list_hidden_secrets(role, fixtures):
    secrets = [
        secret
        for scenario in fixtures.study.values()
        if role not in get_reader_roles(scenario)
        for secret in scenario.secrets
    ]
    return (
        secrets
        + ["secret-proposal", fixtures.study["amending"].study.proposal.digest] * (role not in TEAM_ROLES)
        + ["secret-cell"] * (role not in CUSTODIAN_ROLES)
    )
