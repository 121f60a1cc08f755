"""Startup checks that reject an unsafe configuration of a web process or a worker.

They read the environment directly: loading the settings would create files, and `serve` has yet to choose its address.
"""

import os
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from prespec.operations.data_directory import get_data_directory
from registry.core.base.errors import Problem
from registry.keys import IDENTITY_KEY_FILE_NAME


def is_public_https() -> bool:
    """Return whether PRESPEC_URL is an https address whose host is not a loopback name or address."""
    scheme, _, remainder = os.environ.get("PRESPEC_URL", "").partition("://")
    if scheme != "https":
        return False
    try:
        hostname = urlsplit(f"//{remainder}").hostname or ""
        return not (hostname == "localhost" or hostname.endswith(".localhost") or ip_address(hostname).is_loopback)
    except ValueError:
        return True


def find_mail_problems() -> list[Problem]:
    """Return an error message if EMAIL_URL is unset or, on a public https address, selects the console."""
    email_url = os.environ.get("EMAIL_URL", "")
    if email_url and not (email_url.startswith("consolemail:") and is_public_https()):
        return []
    message = "EMAIL_URL names no mail server, so password reset links would be written to the log."
    return [Problem("console-mail", message, "Set EMAIL_URL for every process.")]


def find_web_process_problems(*, runs_workers: bool) -> list[Problem]:
    """Return the reasons why this process must not serve a production site.

    If `runs_workers` is true, the process always has the vault's private key: it creates the key if there is none yet.
    """
    return [*find_mail_problems(), *_find_vault_key_problems(runs_workers=runs_workers)]


def _find_vault_key_problems(*, runs_workers: bool) -> list[Problem]:
    # An attacker who compromised the web process could otherwise decrypt every cohort.
    rule = "The web process must not have the vault's private key"
    if runs_workers:
        message = f"{rule}, and `prespec serve` is the web process and the workers in one."
        hint = "For a public https PRESPEC_URL, run gunicorn and separate workers, as in the operator's guide."
        return [Problem("exposed-vault-key", message, hint)]
    default_directory = get_data_directory() / "worker-keys"
    directories = Path(os.environ.get("PRESPEC_WORKER_KEYS") or default_directory), default_directory
    hint = "Keep that directory outside PRESPEC_HOME, and give PRESPEC_WORKER_KEYS only to workers and to `prepare`."
    return [
        Problem("exposed-vault-key", f"{rule}, and it is in {directory}.", hint)
        for directory in dict.fromkeys(directories)
        if os.access(directory / IDENTITY_KEY_FILE_NAME, os.R_OK)
    ]
