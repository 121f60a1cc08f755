import time

import pytest
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value
from django.contrib.sessions.models import Session
from django.test import Client
from rest_framework.test import APIClient

from registry.actions.tokens import create_token
from tests.support import clients, factories

pytestmark = pytest.mark.django_db


def log_in_without_second_factor(user):
    client = Client()
    client.force_login(user)
    return client


def make_bearer_client(secret):
    return APIClient(headers={"Authorization": f"Bearer {secret}"})


def compute_totp_code(secret):
    return format_hotp_value(hotp_value(secret, int(time.time()) // 30))


@pytest.mark.parametrize("make_user", [factories.make_custodian, factories.make_operator])
def test_privileged_user_without_second_factor_is_denied(make_user):
    user = make_user()
    session = log_in_without_second_factor(user)
    assert session.get("/workspace/").url.startswith("/accounts/2fa/totp/activate/")
    assert session.get("/api/v1/me/").status_code == 403
    assert make_bearer_client(create_token(actor=user, name="Laptop")[1]).get("/api/v1/me/").status_code == 403


def test_investigators_and_demo_mode_need_no_second_factor(settings):
    assert log_in_without_second_factor(factories.make_user()).get("/workspace/").status_code == 200
    settings.DEMO = True
    assert log_in_without_second_factor(factories.make_custodian()).get("/cohorts/new/").status_code == 200


def test_token_created_before_second_factor_is_rejected():
    custodian = factories.make_custodian()
    old_token_client = make_bearer_client(create_token(actor=custodian, name="Early")[1])
    clients.add_second_factor(custodian)
    assert "create a new token" in old_token_client.get("/api/v1/me/").json()["detail"]
    assert clients.make_api_client(custodian).get("/api/v1/me/").status_code == 200


def test_session_created_before_second_factor_requires_code():
    custodian = factories.make_custodian()
    session = log_in_without_second_factor(custodian)
    secret = clients.add_second_factor(custodian)
    for url in ("/workspace/", "/accounts/2fa/recovery-codes/", "/accounts/2fa/totp/deactivate/"):
        assert session.get(url).url.startswith("/accounts/2fa/reauthenticate/")
    session.post("/accounts/2fa/reauthenticate/", {"code": compute_totp_code(secret)})
    assert session.get("/workspace/").status_code == 200


def test_login_requires_password_then_code(client):
    custodian = factories.make_custodian()
    secret = clients.add_second_factor(custodian)
    client.post("/accounts/login/", {"login": custodian.email.upper(), "password": factories.PASSWORD})
    assert client.get("/workspace/").url.startswith("/accounts/login/")
    client.post("/accounts/2fa/authenticate/", {"code": compute_totp_code(secret)})
    assert client.get("/workspace/").status_code == 200


def test_database_stores_no_usable_session_key_or_totp_secret():
    custodian = factories.make_custodian()
    secret = clients.add_second_factor(custodian)
    assert secret not in str(list(Authenticator.objects.values("data")))
    user_client, forged_client = clients.make_session_client(custodian), Client()
    forged_client.cookies["sessionid"] = Session.objects.get().pk
    assert [client.get("/workspace/").status_code for client in (user_client, forged_client)] == [200, 302]
    user_client.post("/accounts/logout/")
    assert not Session.objects.exists()
