from unittest import mock

import pytest
from django.contrib.auth.models import AnonymousUser
from limits.storage import memory

from registry.accounts import rate_limits
from registry.models import Study
from tests.support import clients, factories

pytestmark = pytest.mark.django_db


@pytest.fixture
def clock():
    time = mock.Mock(**{"time.return_value": 6_000_015})
    with mock.patch.object(rate_limits, "time", time), mock.patch.object(memory, "time", time):
        yield time.time


@pytest.mark.parametrize("url", ["/studies/", "/api/v1/studies/"])
def test_client_ip_is_limited_until_window_ends(client, settings, clock, url):
    settings.RATE_LIMITS = {**settings.RATE_LIMITS, "requests": 2}
    responses = [client.get(url, headers={"X-Forwarded-For": f"192.0.2.{octet}"}) for octet in range(3)]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert responses[-1]["Retry-After"] == "60"
    clock.return_value += 15.75
    assert client.get(url)["Retry-After"] == "45"
    assert client.get(url, REMOTE_ADDR="192.0.2.1").status_code == 200
    assert clients.make_session_client(factories.make_user()).get(url).status_code == 200
    clock.return_value += 45
    assert client.get(url).status_code == 200


def test_checks_limit_can_allow_200_per_second(rf, client, settings, clock):
    settings.RATE_LIMITS = {"checks": 12_000, "requests": 0}
    request = rf.get("/")
    request.user = AnonymousUser()
    for _ in range(11_999):
        rate_limits.consume_rate_limit("checks", request)
    statuses = [client.post("/api/v1/checks/", {}, content_type="application/json").status_code for _ in range(2)]
    assert statuses == [400, 429]


def test_preflight_limit_is_shared_by_api_and_pages(settings, clock):
    settings.RATE_LIMITS = {**settings.RATE_LIMITS, "preflights": 1}
    signature = factories.make_signature()
    plan, user = factories.make_plan_spec(signature, factories.make_cohort()).to_document(), signature.locked_by
    api = clients.make_api_client(user)
    study = api.post("/api/v1/studies/", {"plan": plan}).json()["id"]
    assert api.post("/api/v1/studies/", {"plan": plan}).status_code == 429
    assert api.post(f"/api/v1/studies/{study}/propose/", {"plan": plan | {"seed": 2}}).status_code == 429
    assert (
        clients.make_session_client(user).post("/studies/upload/", clients.build_upload_data(plan=plan)).status_code
        == 429
    )
    assert Study.objects.get().plans.count() == 1


def test_failed_logins_trigger_temporary_lockout(client):
    user = factories.make_user()
    for _ in range(5):
        client.post("/accounts/login/", {"login": user.email, "password": "a wrong password"})
    response = client.post("/accounts/login/", {"login": user.email, "password": factories.PASSWORD})
    assert "Too many failed login attempts" in response.text


def test_invitations_are_rate_limited(settings, clock):
    settings.RATE_LIMITS = {**settings.RATE_LIMITS, "invitations": 1}
    team = factories.make_team(user := factories.make_user())
    assert (
        clients.make_api_client(user).post(f"/api/v1/teams/{team.pk}/invite/", {"email": "a@example.org"}).status_code
        == 200
    )
    assert (
        clients.make_session_client(user).post(team.get_absolute_url(), {"email": "b@example.org"}).status_code == 429
    )
    assert team.invitations.count() == 1
