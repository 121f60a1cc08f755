import re

import pytest
from django.db import connection
from rest_framework.test import APIClient

from tests.support import clients, factories

pytestmark = pytest.mark.django_db


def get_current_user(secret):
    return APIClient().get("/api/v1/me/", headers={"Authorization": f"Bearer {secret}"})


def test_token_is_shown_once_stored_hashed_and_revocable():
    user = factories.make_user()
    browser = clients.make_session_client(user)
    page = browser.post("/account/tokens/new/", {"name": "Laptop"})
    secret = re.search(r"PRESPEC_TOKEN=([-\w]+)", page.text)[1]
    assert "no-store" in page["Cache-Control"]
    assert get_current_user(secret).json()["email"] == user.email
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            assert secret[-20:] not in repr(cursor.fetchall())
    assert "already have a token" in browser.post("/account/tokens/new/", {"name": "Laptop"}).text
    browser.post(f"/account/tokens/{user.tokens.get().pk}/revoke/")
    assert get_current_user(secret).status_code == 401


def test_session_can_create_token_through_api():
    browser = clients.make_session_client(factories.make_user())
    response = browser.post("/api/v1/tokens/", {"name": "Laptop"}, content_type="application/json")
    assert get_current_user(response.json()["secret"]).status_code == 200


def test_token_of_inactive_user_is_rejected():
    assert get_current_user(clients.make_api_token(factories.make_user(is_active=False))).status_code == 401


def test_token_does_not_authenticate_html_views(client):
    headers = {"Authorization": f"Bearer {clients.make_api_token(factories.make_user())}"}
    assert client.get("/workspace/", headers=headers).status_code == 302
