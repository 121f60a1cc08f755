import re

import pytest
from allauth.mfa.models import Authenticator
from django.core import mail
from django.core.management import CommandError, call_command
from django.test import Client

from registry.accounts import two_factor
from registry.actions.accounts import create_account
from registry.models import Event, LedgerEntry, SecondFactorReset
from tests.support import clients, factories
from tests.support.html_forms import open_form

pytestmark = pytest.mark.django_db
REASON_DATA = {"reason": "Lost phone; identity checked by video call."}
NEW_PASSWORD = "another long passphrase"


def read_last_link(recipient):
    factories.run_pending_jobs()
    return re.search(r"http://[^/]+(/\S+)", [message for message in mail.outbox if message.to == [recipient]][-1].body)[
        1
    ]


def list_subjects(recipient):
    factories.run_pending_jobs()
    return " | ".join(message.subject for message in mail.outbox if message.to == [recipient])


def sign_in(user):
    client = Client()
    return client, client.post("/accounts/login/", {"login": user.email, "password": factories.PASSWORD}, follow=True)


def sign_in_with_recovery_code(user):
    code = Authenticator.objects.get(user=user, type="recovery_codes").wrap().get_unused_codes()[0]
    client, _ = sign_in(user)
    client.post("/accounts/2fa/authenticate/", {"code": code})
    client.post("/accounts/reauthenticate/", {"password": factories.PASSWORD})
    return client


def test_recovery_codes_are_explained_and_sign_in_once():
    custodian = factories.make_custodian()
    clients.add_second_factor(custodian)
    assert "Enter one of the recovery codes" in sign_in(custodian)[1].text
    client = sign_in_with_recovery_code(custodian)
    assert "9 unused" in client.get("/account/").text
    page = client.get("/accounts/2fa/recovery-codes/").text
    assert "Each works once" in page
    assert len(re.findall(r"\b\d{8}\n", page)) == 9


def test_operator_reset_restores_access_and_is_audited():
    custodian, operator, other_operator = (
        factories.make_custodian(),
        factories.make_operator(),
        factories.make_operator(),
    )
    lost_session, lost_token = clients.make_session_client(custodian), clients.make_api_client(custodian)
    operator_client, url = clients.make_session_client(operator), f"/people/{custodian.pk}/reset-second-factor/"
    assert url in operator_client.get("/people/").text
    form = open_form(operator_client, url)
    assert form.submit().status_code == 400
    assert [form.submit(REASON_DATA).status_code, form.submit(REASON_DATA).status_code] == [200, 200]

    assert sign_in(custodian)[0].get("/workspace/").url.startswith("/accounts/2fa/totp/activate/")
    clients.add_second_factor(custodian)
    assert lost_session.get("/workspace/").url.startswith("/accounts/login/")
    assert lost_token.get("/api/v1/me/").status_code == 401
    reset_record = SecondFactorReset.objects.get()
    assert (reset_record.user, reset_record.reset_by) == (custodian, operator)
    assert LedgerEntry.objects.get(event=Event.SECOND_FACTOR_RESET).time == reset_record.reset_at
    assert REASON_DATA["reason"] in operator_client.get(url).text
    assert "Your second factor was reset" in list_subjects(custodian.email)
    assert "A second factor was reset" in list_subjects(other_operator.email)


def test_stale_reset_page_does_not_delete_replacement_authenticator():
    custodian, operator = factories.make_custodian(), factories.make_operator()
    clients.add_second_factor(custodian)
    form = open_form(clients.make_session_client(operator), f"/people/{custodian.pk}/reset-second-factor/")
    response = clients.make_api_client(operator).post(
        f"/api/v1/accounts/{custodian.pk}/reset-second-factor/", REASON_DATA
    )
    assert response.status_code == 204
    clients.add_second_factor(custodian)
    assert form.submit(REASON_DATA).status_code == 409
    assert two_factor.get_authenticators(custodian).exists()


def test_only_command_resets_operators_own_second_factor(monkeypatch):
    monkeypatch.setattr("prespec.cli._django_setup.require_prepared", lambda: None)
    operator = factories.make_operator()
    form = open_form(clients.make_session_client(operator), f"/people/{operator.pk}/reset-second-factor/")
    assert form.submit(REASON_DATA).status_code == 409
    call_command("reset_second_factor", operator.email.upper(), **REASON_DATA)
    assert not Authenticator.objects.exists()
    assert SecondFactorReset.objects.get().reset_by is None
    for email, message in [(operator.email, "has no second factor"), ("absent@example.org", "No account")]:
        with pytest.raises(CommandError, match=message):
            call_command("reset_second_factor", email, **REASON_DATA)


def test_custodian_changes_email_after_confirming_it():
    custodian = factories.make_custodian()
    clients.add_second_factor(custodian)
    client, old_email = sign_in_with_recovery_code(custodian), custodian.email
    for _ in range(2):
        client.post("/accounts/email/", {"email": "moved@example.org", "action_add": ""})
    assert "is not confirmed yet" in client.get("/accounts/email/").text
    custodian.refresh_from_db()
    assert custodian.email == old_email
    client.post(read_last_link("moved@example.org"))
    custodian.refresh_from_db()
    assert [custodian.email] == [address.email for address in custodian.emailaddress_set.all()] == ["moved@example.org"]
    assert "Email Changed" in list_subjects(old_email)
    assert sign_in_with_recovery_code(custodian).get("/cohorts/new/").status_code == 200


def test_unconfirmed_email_change_does_not_block_signup(client, django_user_model):
    custodian = factories.make_custodian()
    clients.add_second_factor(custodian)
    sign_in_with_recovery_code(custodian).post("/accounts/email/", {"email": "owner@example.org", "action_add": ""})
    assert custodian.emailaddress_set.count() == 2
    client.post("/accounts/signup/", {"name": "Owner", "email": "owner@example.org", "password1": NEW_PASSWORD})
    assert django_user_model.objects.get(email="owner@example.org") != custodian


def test_password_reset_revokes_api_tokens(client):
    user = factories.make_user()
    api_client, other_api_client = clients.make_api_client(user), clients.make_api_client(factories.make_user())
    client.post("/accounts/password/reset/", {"email": user.email})
    form_url = client.get(read_last_link(user.email)).url
    assert api_client.get("/api/v1/me/").status_code == 200
    response = client.post(form_url, {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD}, follow=True)
    assert "Your API tokens were revoked" in response.text
    assert [caller.get("/api/v1/me/").status_code for caller in (api_client, other_api_client)] == [401, 200]


def test_password_reset_by_command_revokes_api_tokens():
    user = factories.make_user()
    api_client = clients.make_api_client(user)
    create_account(email=user.email, name=user.name, password=NEW_PASSWORD, operator=True)
    assert api_client.get("/api/v1/me/").status_code == 401


def test_password_change_says_that_api_tokens_still_work():
    user = factories.make_user()
    api_client = clients.make_api_client(user)
    data = {"oldpassword": factories.PASSWORD, "password1": NEW_PASSWORD, "password2": NEW_PASSWORD}
    assert "tokens still work" in sign_in(user)[0].post("/accounts/password/change/", data, follow=True).text
    assert api_client.get("/api/v1/me/").status_code == 200
