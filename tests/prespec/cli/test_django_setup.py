import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from django.contrib.auth import authenticate
from django.core.management import CommandError, call_command

from registry import keys, ledger
from registry.models import Event, User
from tests.integration.deployment import SERVICES
from tests.support import doc_runner


def test_production_settings_pass_deployment_checks_with_private_key_file(tmp_path):
    environment = {
        "PATH": os.environ["PATH"],
        "PRESPEC_HOME": str(tmp_path),
        "PRESPEC_URL": "https://prespec.example.org",
        "DATABASE_URL": "postgres://prespec@localhost/prespec",
        "REDIS_URL": "redis://localhost",
    }
    command = [sys.executable, "manage.py", "check", "--deploy", "--fail-level", "WARNING"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "no issues (0 silenced)" in result.stdout, result.stderr
    assert (tmp_path / "keys" / "django.key").stat().st_mode & 0o077 == 0


@pytest.mark.django_db
def test_migrations_match_models():
    output = io.StringIO()
    call_command("makemigrations", check=True, dry_run=True, stdout=output)
    assert "No changes" in output.getvalue()


@pytest.mark.django_db(transaction=True)
def test_prepare_generates_keys_only_for_empty_ledger(settings, tmp_path):
    original_keys_directory = settings.KEYS_DIR
    settings.KEYS_DIR = tmp_path / "first"
    call_command("prepare", verbosity=0)
    ledger.append_entry(Event.PLAN_LOCKED, "PS-1")
    settings.KEYS_DIR = tmp_path / "lost"
    with pytest.raises(CommandError, match="keys are missing"):
        call_command("prepare", verbosity=0)
    assert len(keys.list_missing_keys()) == 3
    settings.KEYS_DIR = original_keys_directory
    with pytest.raises(CommandError, match="other keys"):
        call_command("prepare", verbosity=0)


@pytest.mark.django_db
def test_make_operator_prints_valid_password():
    output = io.StringIO()
    call_command("make_operator", "Operator@Example.org", stdout=output)
    password = output.getvalue().split()[-1]
    assert authenticate(email="operator@example.org", password=password) == User.objects.get(is_operator=True)
    with pytest.raises(CommandError, match="not an email"):
        call_command("make_operator", "operator")


def test_worker_and_web_process_import_no_statistics_library(tmp_path):
    """Test that only the sandbox process imports them. The embedded service imports the worker and web modules."""
    script = "import sys, prespec.wsgi, prespec.urls, audits.tasks; print(*sys.modules)"
    environment = {"PRESPEC_HOME": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert not {
        "lifelines",
        "sklearn",
        "scipy.stats",
        "numba",
        "audits.core.runner.sandbox_process",
        "audits.core.runner.handlers",
    } & set(result.stdout.split())


def test_maintenance_commands_do_not_import_pandas(tmp_path):
    script = (
        "import sys, prespec.wsgi, prespec.operations.integrity, prespec.operations.backup.create; assert 'pandas' "
        "not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], env={"PRESPEC_HOME": str(tmp_path)}, check=True)


def test_operator_guide_documents_every_setting_and_compose_command():
    guide = (doc_runner.GUIDES_DIRECTORY / "operator.md").read_text(encoding="utf-8")
    source = "".join(path.read_text() for path in Path("prespec/settings").glob("*.py"))
    variables = set(re.findall(r"env\.\w+\(\s*\"([A-Z0-9_]+)\"", source))
    assert len(variables) > 20
    assert [name for name in variables if f"`{name}`" not in guide] == []
    commands = [" ".join(service["command"]) for service in SERVICES.values() if service["image"] == "prespec"]
    assert [command for command in commands if f"`{command.replace('0.0.0.0', '127.0.0.1')}`" not in guide] == []


def test_embedded_database_is_private_in_world_readable_directory(tmp_path):
    tmp_path.chmod(0o755)
    script = "import prespec.settings"
    subprocess.run([sys.executable, "-c", script], env={"PRESPEC_HOME": str(tmp_path)}, umask=0o022, check=True)
    assert (tmp_path / "registry.sqlite3").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("command", "variables", "cause"),
    [
        ("manage make_operator operator@example.org", {"PRESPEC_PROXIES": ""}, "contains no registry"),
        ("manage rotate_keys ledger", {"PRESPEC_LOG_LEVEL": "info"}, "contains no registry"),
        ("manage prepare", {"PRESPEC_JOB_SECONDS": "4h"}, "PRESPEC_JOB_SECONDS must be an integer"),
        ("manage prepare", {"PRESPEC_LOG_LEVEL": "all"}, "PRESPEC_LOG_LEVEL must be one of"),
        ("manage prepare", {"PRESPEC_THREADS": "0"}, "PRESPEC_THREADS must be a positive integer"),
        ("doctor", {"PRESPEC_URL": "prespec.example.org"}, "PRESPEC_URL must begin with"),
        ("serve --port 0", {"ORCID_CLIENT_ID": "APP-TEST"}, "ORCID_CLIENT_SECRET"),
    ],
)
def test_invalid_setting_or_missing_registry_prints_one_line_error(tmp_path, command, variables, cause):
    arguments = [Path(sys.executable).with_name("prespec"), *command.split()]
    environment = {"PRESPEC_HOME": str(tmp_path), **variables}
    result = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert cause in result.stderr
