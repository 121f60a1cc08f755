"""Tests of ORCID sign-up, sign-in and account linking. They use a subprocess, because the setting installs an app."""

import os
import re
import subprocess
import sys

import django
import httpx
from django.contrib.auth import get_user_model
from django.core import mail
from django.core.management import call_command
from django.test import Client

from tests.support.fake_orcid import CLIENT_CREDENTIALS, ORCID_ID, run_fake_orcid


def test_orcid_sign_in_is_available_only_when_configured(client, db):
    assert "ORCID" not in client.get("/accounts/login/").text.upper()
    environment = {
        "PATH": os.environ["PATH"],
        "DJANGO_SETTINGS_MODULE": "tests.settings",
        "EMAIL_URL": "memorymail://",
        "ORCID_CLIENT_ID": CLIENT_CREDENTIALS["client_id"],
        "ORCID_CLIENT_SECRET": CLIENT_CREDENTIALS["client_secret"],
    }
    subprocess.run([sys.executable, "-m", "tests.e2e.test_orcid"], env=environment, check=True)


def make_client():
    return Client(headers={"Host": "localhost"})


def authenticate_with_orcid(client, process="login"):
    """Complete the OAuth flow with `client`, and return the final response.

    `process` is allauth's `process` parameter, such as "login" or "connect".
    """
    _, redirect = (client.post(f"/accounts/orcid/login/?process={process}") for _ in range(2))  # A double click.
    return client.get(httpx.get(redirect["Location"]).headers["Location"], follow=True)


def get_signed_in_email(client):
    return client.get("/api/v1/me/").json().get("email")


def assert_login_redirects_to_orcid():
    page, redirect = make_client().get("/accounts/login/"), make_client().post("/accounts/orcid/login/")
    assert "/accounts/orcid/login/" in page.text
    assert page["Content-Security-Policy"].endswith("form-action 'self' https://orcid.org")
    assert redirect["Location"].startswith("https://orcid.org/oauth/authorize?client_id=APP-TEST")
    assert not {"lifelines", "sklearn", "scipy.stats", "numba"} & set(sys.modules)


def sign_up_and_sign_in():
    from tests.support import factories  # Requires django.setup().

    sign_up_client = make_client()
    assert "your ORCID account" in " ".join(authenticate_with_orcid(sign_up_client).text.split())
    for email in ["newcomer@example.org"] * 2 + ["stale@example.org"]:  # A double submission, then a stale page.
        page = sign_up_client.post("/accounts/3rdparty/signup/", {"name": "Newcomer", "email": email}, follow=True)
        assert page.status_code == 200
    assert [user.email for user in get_user_model().objects.all()] == ["newcomer@example.org"]
    assert get_signed_in_email(sign_up_client) is None
    factories.run_pending_jobs()
    sign_up_client.post(re.search(r"/accounts/confirm-email/\S+", mail.outbox[-1].body)[0])

    sign_in_client = make_client()
    authenticate_with_orcid(sign_in_client)
    assert get_signed_in_email(sign_in_client) == "newcomer@example.org"
    assert ORCID_ID in sign_in_client.get("/account/").text
    return sign_in_client


def assert_only_login_method_cannot_be_removed(client, connection):
    assert connection.extra_data == {"username": ORCID_ID}
    assert 'role="alert"' in client.post("/accounts/3rdparty/", {"account": connection.pk}).text
    connection.refresh_from_db()


def assert_linked_account_requires_second_factor():
    from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret

    from registry.actions.accounts import create_account

    user, member_client = create_account(email="member@example.org", name="Member", password="password"), make_client()
    member_client.force_login(user)
    member_client.post("/accounts/reauthenticate/", {"password": "password"})
    assert "has been connected" in authenticate_with_orcid(member_client, "connect").text
    authenticate_with_orcid(sign_in_client := make_client())
    assert get_signed_in_email(sign_in_client) == "member@example.org"

    TOTP.activate(user, generate_totp_secret())
    assert (
        authenticate_with_orcid(sign_in_client := make_client()).request["PATH_INFO"] == "/accounts/2fa/authenticate/"
    )
    assert get_signed_in_email(sign_in_client) is None
    return user, member_client


def assert_removal_applies_only_to_the_displayed_connection(user, client):
    values = {"account": user.socialaccount_set.get().pk}
    assert [client.post("/accounts/3rdparty/", values, follow=True).status_code for _ in range(2)] == [200, 200]
    assert not user.socialaccount_set.exists()
    authenticate_with_orcid(client, "connect")
    assert client.post("/accounts/3rdparty/", values, follow=True).status_code == 200
    assert user.socialaccount_set.count() == 1


def assert_oauth_errors_are_shown(server):
    server.record = (409, {"response-code": 409, "developer-message": "The ORCID record is locked."})
    assert "Login Failure" in authenticate_with_orcid(make_client()).text
    server.grants_consent = False
    assert "Login Cancelled" in authenticate_with_orcid(make_client()).text


def run_orcid_checks():
    from allauth.socialaccount.models import SocialAccount

    call_command("prepare", verbosity=0)
    assert_login_redirects_to_orcid()
    with run_fake_orcid() as server:
        assert_only_login_method_cannot_be_removed(sign_up_and_sign_in(), SocialAccount.objects.get())
        SocialAccount.objects.all().delete()
        assert_removal_applies_only_to_the_displayed_connection(*assert_linked_account_requires_second_factor())
        assert_oauth_errors_are_shown(server)


if __name__ == "__main__":
    django.setup()
    run_orcid_checks()
