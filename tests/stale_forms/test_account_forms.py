"""Tests that submit allauth's state-changing forms twice, and from a page that is out of date."""

import re

import pytest
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import SECRET_SESSION_KEY
from django.core import mail
from django.core.cache import cache
from django.test import Client
from django.urls import reverse

from registry.accounts import two_factor
from registry.accounts.sessions import delete_user_sessions
from registry.actions.accounts import create_account
from registry.models import User
from registry.views.base import REPLAY_MESSAGE
from tests.registry.accounts.test_recovery import read_last_link, sign_in, sign_in_with_recovery_code
from tests.registry.accounts.test_two_factor import compute_totp_code
from tests.support import clients, factories
from tests.support.html_forms import find_form, get_page_text, open_form

pytestmark = pytest.mark.django_db

NEW_EMAIL, OTHER_EMAIL = "new@example.org", "other@example.org"
NEW_PASSWORD, OTHER_PASSWORD = "a new long passphrase", "another long passphrase"
SIGNUP_VALUES = {"name": "Investigator", "email": NEW_EMAIL, "password1": NEW_PASSWORD}


@pytest.fixture
def user():
    return factories.make_user()


@pytest.fixture
def user_client(user):
    client, _ = sign_in(user)
    client.post(reverse("account_reauthenticate"), {"password": factories.PASSWORD})
    return client


@pytest.fixture
def two_factor_client(user):
    clients.add_second_factor(user)
    return sign_in_with_recovery_code(user)


def open_named_form(client, url_name):
    return open_form(client, reverse(url_name))


def submit_twice(form, values=None):
    """Submit `form` twice with `values`, and return both final status codes."""
    return [form.submit(values).status_code for _ in range(2)]


def assert_second_submission_is_recognised(form, values=None):
    first_page, second_page = form.submit(values), form.submit(values)
    assert (first_page.status_code, REPLAY_MESSAGE in first_page.text) == (200, False)
    assert (second_page.status_code, REPLAY_MESSAGE in second_page.text) == (200, True)


def get_signed_in_id(client):
    return int(client.session.get("_auth_user_id", 0)) or None


def list_recipients():
    factories.run_pending_jobs()
    return [recipient for message in mail.outbox for recipient in message.to]


def get_addresses(user):
    """Return whether each email address of `user` is verified, keyed by address."""
    return dict(user.emailaddress_set.values_list("email", "verified"))


def has_password(user, password):
    return User.objects.get(pk=user.pk).check_password(password)


def build_password_values(password):
    return {"password1": password, "password2": password}


def build_password_change_values(password):
    return {"oldpassword": factories.PASSWORD} | build_password_values(password)


def request_email_change(client, email):
    open_named_form(client, "account_email").submit({"email": email, "action_add": ""})


def open_confirmation_form(client, email):
    page = client.get(read_last_link(email))
    # The form's action has a new key with the current timestamp, so it can differ from the emailed link.
    return find_form(page, action=re.search(r'action="(/accounts/confirm-email/[^"]+)"', page.text)[1])


def open_password_reset_form(user):
    client = Client()
    open_named_form(client, "account_reset_password").submit({"email": user.email})
    return find_form(client.get(read_last_link(user.email), follow=True))


def open_activation_form(client):
    """Return the TOTP activation form of `client`, filled in with a valid code, and the secret that it displays."""
    form = open_named_form(client, "mfa_activate_totp")
    secret = client.session[SECRET_SESSION_KEY]
    form.data["code"] = compute_totp_code(secret)
    return form, secret


def list_totp_secrets(user):
    adapter = two_factor.EncryptingMfaAdapter()
    return [adapter.decrypt(authenticator.data["secret"]) for authenticator in two_factor.get_authenticators(user)]


def list_recovery_codes(user):
    return Authenticator.objects.get(user=user, type=Authenticator.Type.RECOVERY_CODES).wrap().get_unused_codes()


def test_double_signup_creates_one_account(client):
    assert submit_twice(open_named_form(client, "account_signup"), SIGNUP_VALUES) == [200, 200]
    assert get_addresses(User.objects.get()) == {NEW_EMAIL: False}


def test_stale_signup_does_not_change_existing_account(client):
    form = open_named_form(client, "account_signup")
    create_account(email=NEW_EMAIL, name="Owner", password=OTHER_PASSWORD)
    assert form.submit(SIGNUP_VALUES).status_code == 200
    owner = User.objects.get()
    assert (owner.name, has_password(owner, OTHER_PASSWORD)) == ("Owner", True)
    assert "_auth_user_id" not in client.session


def test_double_email_confirmation_verifies_address(client):
    open_named_form(client, "account_signup").submit(SIGNUP_VALUES)
    form = open_confirmation_form(client, NEW_EMAIL)
    assert_second_submission_is_recognised(form)
    assert get_addresses(User.objects.get()) == {NEW_EMAIL: True}


def test_stale_confirmation_of_replaced_email_change_is_rejected(user, user_client):
    request_email_change(user_client, NEW_EMAIL)
    form = open_confirmation_form(user_client, NEW_EMAIL)
    request_email_change(user_client, OTHER_EMAIL)
    assert form.submit().status_code == 404
    assert get_addresses(user) == {user.email: True, OTHER_EMAIL: False}


def test_double_email_change_adds_one_unverified_address(user, user_client):
    form = open_named_form(user_client, "account_email")
    assert submit_twice(form, {"email": NEW_EMAIL, "action_add": ""}) == [200, 200]
    assert get_addresses(user) == {user.email: True, NEW_EMAIL: False}


def test_stale_email_change_does_not_take_address_of_another_account(user, user_client):
    form = open_named_form(user_client, "account_email")
    owner = create_account(email=NEW_EMAIL, name="Owner", password=OTHER_PASSWORD)
    page = form.submit({"email": NEW_EMAIL, "action_add": ""})
    assert (page.status_code, page.request["PATH_INFO"]) == (200, reverse("account_email"))
    assert [address for address, verified in get_addresses(user).items() if verified] == [user.email]
    assert User.objects.get(email=NEW_EMAIL) == owner


def test_double_cancellation_deletes_only_unverified_address(user, user_client):
    request_email_change(user_client, NEW_EMAIL)
    assert get_addresses(user) == {user.email: True, NEW_EMAIL: False}
    assert submit_twice(open_named_form(user_client, "account_email"), {"action_remove": ""}) == [200, 200]
    assert get_addresses(user) == {user.email: True}


def test_stale_cancellation_keeps_confirmed_address(user, user_client):
    request_email_change(user_client, NEW_EMAIL)
    form = open_named_form(user_client, "account_email")
    user_client.post(read_last_link(NEW_EMAIL))
    assert form.submit({"action_remove": ""}).status_code == 200
    assert get_addresses(user) == {NEW_EMAIL: True}


def test_double_password_change_keeps_new_password_and_session(user, user_client):
    form = open_named_form(user_client, "account_change_password")
    assert_second_submission_is_recognised(form, build_password_change_values(NEW_PASSWORD))
    assert has_password(user, NEW_PASSWORD)
    assert user_client.get(reverse("account")).status_code == 200


def test_stale_password_change_from_another_session_requires_sign_in(user, user_client):
    form = open_named_form(user_client, "account_change_password")
    open_named_form(sign_in(user)[0], "account_change_password").submit(build_password_change_values(OTHER_PASSWORD))
    page = form.submit(build_password_change_values(NEW_PASSWORD))
    assert (page.status_code, page.request["PATH_INFO"]) == (200, reverse("account_login"))
    assert has_password(user, OTHER_PASSWORD)


def test_password_reset_link_applies_once(user):
    form = open_password_reset_form(user)
    assert_second_submission_is_recognised(form, build_password_values(NEW_PASSWORD))
    assert form.submit(build_password_values(OTHER_PASSWORD)).status_code == 200
    assert has_password(user, NEW_PASSWORD)


def test_stale_password_reset_is_rejected_after_password_change(user, user_client):
    form = open_password_reset_form(user)
    open_named_form(user_client, "account_change_password").submit(build_password_change_values(OTHER_PASSWORD))
    page = form.submit(build_password_values(NEW_PASSWORD))
    assert (page.status_code, "link was invalid" in get_page_text(page)) == (200, True)
    assert has_password(user, OTHER_PASSWORD)


def test_double_activation_keeps_authenticator_and_recovery_codes(user, user_client):
    form, secret = open_activation_form(user_client)
    assert form.submit().status_code == 200
    recovery_codes = list_recovery_codes(user)
    assert form.submit().status_code == 200
    assert (list_totp_secrets(user), list_recovery_codes(user)) == ([secret], recovery_codes)


def test_stale_activation_does_not_replace_authenticator(user, user_client):
    form, _ = open_activation_form(user_client)
    active_secret = clients.add_second_factor(user)
    assert form.submit().status_code == 200
    assert list_totp_secrets(user) == [active_secret]


def test_double_deactivation_deletes_authenticator_and_recovery_codes(user, two_factor_client):
    assert_second_submission_is_recognised(open_named_form(two_factor_client, "mfa_deactivate_totp"))
    assert not Authenticator.objects.filter(user=user).exists()


def test_stale_deactivation_after_deactivation_in_another_session_is_rejected(user, two_factor_client):
    form = open_named_form(two_factor_client, "mfa_deactivate_totp")
    open_named_form(sign_in_with_recovery_code(user), "mfa_deactivate_totp").submit()
    assert form.submit().status_code == 404
    assert not Authenticator.objects.filter(user=user).exists()


def test_stale_deactivation_retains_replacement_authenticator(user, two_factor_client):
    form = open_named_form(two_factor_client, "mfa_deactivate_totp")
    Authenticator.objects.filter(user=user).delete()
    clients.add_second_factor(user)
    assert "was replaced after this page was opened" in get_page_text(form.submit())
    assert Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP).exists()


def test_double_regeneration_displays_valid_recovery_codes(user, two_factor_client):
    form, old_codes = open_named_form(two_factor_client, "mfa_generate_recovery_codes"), list_recovery_codes(user)
    pages = [form.submit() for _ in range(2)]
    assert [page.status_code for page in pages] == [200, 200]
    new_codes = list_recovery_codes(user)
    assert (len(new_codes), set(new_codes) & set(old_codes)) == (10, set())
    assert all(code in pages[-1].text for code in new_codes)


def test_stale_regeneration_after_deactivation_creates_no_recovery_codes(user, two_factor_client):
    form = open_named_form(two_factor_client, "mfa_generate_recovery_codes")
    open_named_form(two_factor_client, "mfa_deactivate_totp").submit()
    assert form.submit().status_code == 200
    assert not Authenticator.objects.filter(user=user).exists()


def test_password_change_from_a_new_page_is_applied(user, user_client):
    for old_password, new_password in [(factories.PASSWORD, NEW_PASSWORD), (NEW_PASSWORD, factories.PASSWORD)] * 2:
        values = {"oldpassword": old_password} | build_password_values(new_password)
        open_named_form(user_client, "account_change_password").submit(values)
        assert has_password(user, new_password)


def test_double_sign_in_keeps_the_session(user, client):
    form = open_named_form(client, "account_login")
    assert submit_twice(form, {"login": user.email, "password": factories.PASSWORD}) == [200, 200]
    assert get_signed_in_id(client) == user.pk


def test_stale_sign_in_does_not_replace_the_signed_in_user(user):
    client, other_user = Client(enforce_csrf_checks=True), factories.make_user()
    stale_form = open_named_form(client, "account_login")
    open_named_form(client, "account_login").submit({"login": user.email, "password": factories.PASSWORD})
    page = stale_form.submit({"login": other_user.email, "password": factories.PASSWORD})
    assert (page.status_code, "The form has expired" in page.text) == (403, True)
    assert get_signed_in_id(client) == user.pk


def test_double_sign_out_ends_the_session(user_client):
    assert submit_twice(open_named_form(user_client, "account_logout")) == [200, 200]
    assert get_signed_in_id(user_client) is None


def test_stale_sign_out_does_not_end_a_later_session(user):
    client, values = Client(enforce_csrf_checks=True), {"login": user.email, "password": factories.PASSWORD}
    open_named_form(client, "account_login").submit(values)
    stale_form = open_named_form(client, "account_logout")
    open_named_form(client, "account_logout").submit()
    open_named_form(client, "account_login").submit(values)
    assert stale_form.submit().status_code == 403
    assert get_signed_in_id(client) == user.pk


def test_double_second_factor_sign_in_uses_one_recovery_code(user):
    clients.add_second_factor(user)
    client, page = sign_in(user)
    code, *other_codes = list_recovery_codes(user)
    assert submit_twice(find_form(page), {"code": code}) == [200, 200]
    assert (get_signed_in_id(client), list_recovery_codes(user)) == (user.pk, other_codes)


def test_stale_second_factor_sign_in_rejects_the_code_of_a_replaced_authenticator(user):
    old_secret = clients.add_second_factor(user)
    client, page = sign_in(user)
    Authenticator.objects.filter(user=user).delete()
    clients.add_second_factor(user)
    assert "Incorrect code" in find_form(page).submit({"code": compute_totp_code(old_secret)}).text
    assert get_signed_in_id(client) is None


def test_double_reauthentication_keeps_the_session(user, user_client):
    form = open_named_form(user_client, "account_reauthenticate")
    assert submit_twice(form, {"password": factories.PASSWORD}) == [200, 200]
    assert get_signed_in_id(user_client) == user.pk


def test_double_second_factor_reauthentication_uses_one_recovery_code(user, two_factor_client):
    code, *other_codes = list_recovery_codes(user)
    assert submit_twice(open_named_form(two_factor_client, "mfa_reauthenticate"), {"code": code}) == [200, 200]
    assert (get_signed_in_id(two_factor_client), list_recovery_codes(user)) == (user.pk, other_codes)


@pytest.mark.parametrize("url_name", ["account_reauthenticate", "mfa_reauthenticate"])
def test_stale_reauthentication_does_not_restore_an_ended_session(user, two_factor_client, url_name):
    form, codes = open_named_form(two_factor_client, url_name), list_recovery_codes(user)
    delete_user_sessions(user.pk)
    page = form.submit({"password": factories.PASSWORD, "code": codes[0]})
    assert page.request["PATH_INFO"] == reverse("account_login")
    assert (get_signed_in_id(two_factor_client), list_recovery_codes(user)) == (None, codes)


@pytest.fixture
def code_request_form(user, client):
    """Return the reauthentication form of a user who signed up through ORCID, and so has no password."""
    user.set_unusable_password()
    user.save()
    client.force_login(user)
    return find_form(client.get(reverse("account_set_password"), follow=True))


def read_emailed_code():
    factories.run_pending_jobs()
    return re.search(r"^[A-Z0-9-]{6,}$", mail.outbox[-1].body, re.MULTILINE)[0]


def can_set_password(client):
    return client.get(reverse("account_set_password")).status_code == 200


def test_double_code_request_and_double_code_entry_reauthenticate(client, code_request_form):
    _, page = code_request_form.submit(), code_request_form.submit()
    assert submit_twice(find_form(page), {"code": read_emailed_code()}) == [200, 200]
    assert can_set_password(client)


def test_stale_code_forms_do_not_restore_an_ended_session(user, client, code_request_form):
    code_form, code = find_form(code_request_form.submit()), read_emailed_code()
    delete_user_sessions(user.pk)
    pages = [code_form.submit({"code": code}), code_request_form.submit()]
    assert [page.request["PATH_INFO"] for page in pages] == [reverse("account_login")] * 2
    assert not can_set_password(client)


@pytest.fixture
def set_password_form(client, code_request_form):
    find_form(code_request_form.submit()).submit({"code": read_emailed_code()})
    return open_named_form(client, "account_set_password")


def test_double_password_creation_applies_once(user, set_password_form):
    assert_second_submission_is_recognised(set_password_form, build_password_values(NEW_PASSWORD))
    assert has_password(user, NEW_PASSWORD)


def test_stale_password_creation_does_not_replace_a_password(user, client, set_password_form):
    open_named_form(client, "account_set_password").submit(build_password_values(OTHER_PASSWORD))
    page = set_password_form.submit(build_password_values(NEW_PASSWORD))
    assert page.request["PATH_INFO"] == reverse("account_change_password")
    assert has_password(user, OTHER_PASSWORD)


def test_double_resend_keeps_a_valid_confirmation_link(user, user_client):
    request_email_change(user_client, NEW_EMAIL)
    assert submit_twice(open_named_form(user_client, "account_email"), {"action_send": ""}) == [200, 200]
    open_confirmation_form(user_client, NEW_EMAIL).submit()
    assert get_addresses(user) == {NEW_EMAIL: True}


def test_stale_resend_sends_nothing_to_a_cancelled_address(user_client):
    request_email_change(user_client, NEW_EMAIL)
    form = open_named_form(user_client, "account_email")
    form.submit({"action_remove": ""})
    recipients = list_recipients()
    cache.clear()  # Otherwise the rate limit would prevent the email.
    assert "Confirmation email sent" not in form.submit({"action_send": ""}).text
    assert list_recipients() == recipients


def test_double_reset_request_keeps_the_first_link_valid(user, client):
    form = open_named_form(client, "account_reset_password")
    form.submit({"email": user.email})
    first_link = read_last_link(user.email)
    assert form.submit({"email": user.email}).status_code == 200
    find_form(client.get(first_link, follow=True)).submit(build_password_values(NEW_PASSWORD))
    assert has_password(user, NEW_PASSWORD)


def test_stale_reset_request_sends_no_link_to_a_replaced_address(user, user_client):
    form, old_email = open_named_form(Client(), "account_reset_password"), user.email
    request_email_change(user_client, NEW_EMAIL)
    open_confirmation_form(user_client, NEW_EMAIL).submit()
    assert form.submit({"email": old_email}).status_code == 200
    assert list_recipients()[-1] == old_email
    assert "/password/reset/key/" not in mail.outbox[-1].body
