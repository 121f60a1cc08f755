import subprocess

import pytest

from prespec.operations.deployment_checks import is_public_https
from tests.support.live_registry import build_environment
from tests.support.server_process import PRESPEC_EXECUTABLE

PUBLIC_URL = "https://prespec.example.org"
SERVE_COMMAND = [PRESPEC_EXECUTABLE, "serve", "--port", "0"]
GUNICORN_COMMAND = [
    PRESPEC_EXECUTABLE.with_name("gunicorn"),
    "--config",
    "python:prespec.gunicorn",
    "--bind",
    "127.0.0.1:0",
]


def run_failing_server(command, data_directory, **variables):
    """Run `command`, and return its exit status and standard error. If the server starts, the call times out.

    The environment is that of `data_directory`, with the additional `variables`.
    """
    environment = build_environment(data_directory, PRESPEC_URL=PUBLIC_URL, **variables)
    completed_process = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=90, check=False
    )
    assert "Traceback" not in completed_process.stderr
    return completed_process.returncode, completed_process.stderr


@pytest.mark.parametrize(
    ("command", "expected_status"), [(SERVE_COMMAND, 2), (GUNICORN_COMMAND, 1)], ids=["serve", "gunicorn"]
)
@pytest.mark.parametrize("email_url", ["", "consolemail://", "dummymail://"])
def test_entry_points_reject_same_public_configuration(tmp_path, command, expected_status, email_url):
    (tmp_path / "worker-keys").mkdir()
    (tmp_path / "worker-keys" / "vault.key").touch()
    status, stderr = run_failing_server(command, tmp_path, EMAIL_URL=email_url)
    assert status == expected_status
    assert "must not have the vault's private key" in stderr
    assert ("Set EMAIL_URL" in stderr) == (email_url != "dummymail://")


def test_serve_rejects_public_url_before_creating_vault_key(tmp_path):
    status, stderr = run_failing_server(SERVE_COMMAND, tmp_path, EMAIL_URL="dummymail://")
    assert (status, "gunicorn" in stderr, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (PUBLIC_URL, True),
        ("https://192.0.2.1:8443/", True),
        ("https://localhost.example.org", True),
        ("https://localhost:8443", False),
        ("https://127.0.0.1", False),
        ("https://[::1]:8443", False),
        ("http://prespec.example.org", False),
        ("", False),
    ],
)
def test_is_public_https_excludes_loopback_and_plain_http(monkeypatch, url, expected):
    monkeypatch.setenv("PRESPEC_URL", url)
    assert is_public_https() == expected
