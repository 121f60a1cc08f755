"""Authenticated test clients, with two-factor authentication where the user's role requires it."""

import json

from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from rest_framework.test import APIClient

from registry.accounts import two_factor
from registry.actions.tokens import create_token


def add_second_factor(user):
    """Activate TOTP and recovery codes for `user`, and return the TOTP secret."""
    secret = generate_totp_secret()
    TOTP.activate(user, secret)
    RecoveryCodes.activate(user)
    return secret


def make_session_client(user=None, client=None):
    """Return a client with a session for `user`, two-factor verified if required. It is anonymous if `user` is None.

    `client` is an existing client to use in place of a new one.
    """
    client = client or Client()
    if user:
        _ensure_second_factor(user)
        client.force_login(user)
        session = client.session
        session[two_factor.SESSION_KEY] = user.pk
        session.save()
    return client


def make_api_token(user):
    _ensure_second_factor(user)
    return create_token(actor=user, name=f"Token {user.tokens.count() + 1}")[1]


def make_api_client(user=None):
    """Return a JSON API client with a new token for `user`. It is anonymous if `user` is None."""
    return APIClient(headers={"Authorization": f"Bearer {make_api_token(user)}"} if user else None)


def _ensure_second_factor(user):
    if two_factor.is_required(user) and not two_factor.get_authenticators(user).exists():
        add_second_factor(user)


def build_upload_data(tables=None, **specs):
    """Return form data whose `files` are `tables`, by file name, and each of `specs` as `<name>.yaml`."""
    files = {f"{name}.yaml": json.dumps(spec).encode() for name, spec in specs.items()} | (tables or {})
    return {"files": [SimpleUploadedFile(name, data) for name, data in files.items()]}
