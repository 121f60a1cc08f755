"""Tests of queued email against a real SMTP server on loopback."""

import email
import email.policy
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from unittest import mock

import httpx
import pytest
from aiosmtpd.controller import Controller
from allauth.mfa.totp.internal.auth import SECRET_SESSION_KEY, format_hotp_value, hotp_value
from cryptography.fernet import Fernet
from django.core.cache import cache
from django.db import connection
from django.test import Client, override_settings

from registry import jobs, keys, notifications, tasks
from registry.models import Job, Notice, User
from tests.support import factories
from tests.support.live_registry import build_environment, find_free_port
from tests.support.server_process import PRESPEC_EXECUTABLE, run_server

pytestmark = pytest.mark.django_db
NEW_PASSWORD = "another long password"
SIGNUP_FORM = {"name": "Newcomer", "email": "newcomer@example.org", "password1": factories.PASSWORD}


class MailServer:
    """An aiosmtpd handler. `replies` overrides its reply to MAIL, RCPT or DATA."""

    def __init__(self):
        self.port, self.messages, self.replies = find_free_port(), [], {}

    @contextmanager
    def run(self):
        controller = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=60)
        controller.start()
        try:
            yield
        finally:
            controller.stop()

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        envelope.mail_from = address
        return self.replies.get("MAIL", "250 OK")

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        envelope.rcpt_tos.append(address)
        return self.replies.get("RCPT", "250 OK")

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if "DATA" not in self.replies:
            self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.replies.get("DATA", "250 OK")


@pytest.fixture
def smtp(settings):
    """Return the configured mail server, which is down outside `smtp.run()`."""
    server = MailServer()
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
    return server


def attempt_delivery(rounds=1):
    """Make `rounds` attempts at each unfinished message, without the delays between them."""
    for _ in range(rounds):
        for job in Job.objects.filter(kind=Job.Kind.NOTIFY, state__in=jobs.UNFINISHED_STATES):
            Job.objects.filter(pk=job.pk).update(state=Job.State.QUEUED)
            tasks.notify.run(job.pk)


def exceed_attempt_limit():
    attempt_delivery(jobs.MAX_ATTEMPTS[Job.Kind.NOTIFY] + 2)


def queue_notice():
    notifications.queue_email(["custodian@example.org"], "Decide", "A study waits.", "/")


def sign_in_new_user():
    client = Client()
    client.post("/accounts/login/", {"login": factories.make_user().email, "password": factories.PASSWORD})
    client.post("/accounts/reauthenticate/", {"password": factories.PASSWORD})
    return client


def sign_up():
    return Client().post("/accounts/signup/", SIGNUP_FORM)


def sign_up_with_existing_address():
    return Client().post("/accounts/signup/", SIGNUP_FORM | {"email": factories.make_user().email})


def request_password_reset():
    return Client().post("/accounts/password/reset/", {"email": factories.make_user().email})


def request_reset_for_unknown_address():
    return Client().post("/accounts/password/reset/", {"email": "nobody@example.org"})


def change_password():
    form = {"oldpassword": factories.PASSWORD, "password1": NEW_PASSWORD, "password2": NEW_PASSWORD}
    return sign_in_new_user().post("/accounts/password/change/", form)


def add_email_address():
    return sign_in_new_user().post("/accounts/email/", {"email": "second@example.org", "action_add": ""})


def activate_two_factor():
    client = sign_in_new_user()
    client.get("/accounts/2fa/totp/activate/")
    code = format_hotp_value(hotp_value(client.session[SECRET_SESSION_KEY], int(time.time()) // 30))
    return client.post("/accounts/2fa/totp/activate/", {"code": code})


@pytest.mark.parametrize(
    ("submit_form", "expected_subject"),
    [
        (sign_up, "Please Confirm Your Email Address"),
        (sign_up_with_existing_address, "Account Already Exists"),
        (request_password_reset, "Password Reset Email"),
        (request_reset_for_unknown_address, "Unknown Account"),
        (change_password, "Password Changed"),
        (add_email_address, "Please Confirm Your Email Address"),
        (activate_two_factor, "Authenticator App Activated"),
    ],
)
@pytest.mark.django_db(transaction=True)  # allauth sends some mail on commit.
def test_account_mail_is_delivered_once_after_an_outage(smtp, submit_form, expected_subject):
    assert submit_form().status_code == 302
    exceed_attempt_limit()
    with smtp.run():
        attempt_delivery(2)
    assert [message["Subject"] for message in smtp.messages] == [f"[Prespec] {expected_subject}"]
    assert not Notice.objects.exists()


def test_notice_is_delivered_after_a_long_outage(smtp):
    queue_notice()
    exceed_attempt_limit()
    with smtp.run():
        attempt_delivery()
    assert [message["To"] for message in smtp.messages] == ["custodian@example.org"]


def test_reset_link_is_encrypted_in_the_queue_and_works_after_delivery(smtp, caplog):
    request_password_reset()
    attempt_delivery()
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM registry_notice")
        (stored_row,) = cursor.fetchall()
    with smtp.run():
        attempt_delivery()
    link = re.search(r"/accounts/password/reset/key/(\S+)/", smtp.messages[0].get_content())
    assert link[1] not in str(stored_row) + caplog.text
    client = Client()
    client.post(client.get(link[0]).url, {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD})
    assert User.objects.get().check_password(NEW_PASSWORD)


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        ("MAIL", "421 4.3.2 Service shutting down"),
        ("MAIL", "530 5.7.0 Authentication required"),
        ("MAIL", "550 Address not verified"),
        ("RCPT", "450 4.2.0 Greylisted"),
        ("RCPT", "554 5.7.1 Relay access denied"),
        ("RCPT", "550 relay not permitted"),
        ("RCPT", "550 5.1.8 Sender domain not found"),
        ("DATA", "451 4.3.0 Queue file write error"),
        ("DATA", "550 5.4.5 Daily sending quota exceeded"),
    ],
)
def test_temporary_or_configuration_error_is_retried(smtp, command, reply, caplog):
    queue_notice()
    with smtp.run():
        smtp.replies = {command: reply}
        exceed_attempt_limit()
        assert reply[4:] in caplog.text
        smtp.replies = {}
        attempt_delivery()
    assert len(smtp.messages) == 1


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        ("RCPT", "550 5.1.1 User unknown in relay recipient table"),
        ("RCPT", "550 No such user"),
        ("DATA", "554 5.6.0 Message rejected"),
    ],
)
def test_permanent_rejection_ends_the_job_and_deletes_the_message(smtp, command, reply):
    queue_notice()
    smtp.replies = {command: reply}
    with smtp.run():
        attempt_delivery()
    assert Job.objects.values_list("state", "failure", "attempts").get() == ("failed", "mail-rejected", 1)
    assert not Notice.objects.exists()


def test_unresponsive_server_times_out_once_for_all_queued_messages(smtp, settings):
    settings.EMAIL_TIMEOUT = 0.1
    for _ in range(3):
        queue_notice()
    with (
        socket.create_server(("127.0.0.1", smtp.port)),
        mock.patch.object(tasks, "send_mail", wraps=tasks.send_mail) as send_mail,
    ):
        attempt_delivery()
    assert send_mail.call_count == 1
    settings.EMAIL_TIMEOUT = 60
    cache.clear()  # Simulates the expiry of the timeout flag.
    with smtp.run():
        attempt_delivery()
    assert len(smtp.messages) == 3


def test_worker_with_another_notes_key_retains_the_message(smtp, tmp_path):
    sign_up()
    (tmp_path / keys.NOTES_KEY_FILE_NAME).write_bytes(Fernet.generate_key())
    with smtp.run():
        with override_settings(KEYS_DIR=tmp_path):
            exceed_attempt_limit()
        assert smtp.messages == []
        attempt_delivery()
    assert len(smtp.messages) == 1


def test_embedded_service_prints_account_mail_without_email_url(tmp_path):
    with run_server(tmp_path) as service, httpx.Client(base_url=service.url, timeout=120, trust_env=False) as client:
        csrf_token = client.get("accounts/signup/").cookies["csrftoken"]
        assert client.post("accounts/signup/", data=SIGNUP_FORM | {"csrfmiddlewaretoken": csrf_token}).is_redirect
        watchdog = threading.Timer(120, service.process.terminate)
        watchdog.start()
        link = next((line for line in service.process.stdout if "/accounts/confirm-email/" in line), "")
        watchdog.cancel()
        assert "newcomer@example.org" in client.get(re.search(r"http://\S+", link)[0]).text


def test_standalone_worker_does_not_start_without_email_url(tmp_path):
    command = [
        PRESPEC_EXECUTABLE.with_name("celery"),
        "--quiet",
        "--app",
        "prespec.celery",
        "worker",
        "--queues",
        "short",
    ]
    completed_process = subprocess.run(
        command, env=build_environment(tmp_path), capture_output=True, text=True, timeout=120
    )
    assert (completed_process.returncode, "Set EMAIL_URL" in completed_process.stderr) == (1, True)
