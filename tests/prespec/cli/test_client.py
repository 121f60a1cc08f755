"""Tests of `prespec submit`, `deposit` and `status` for cases that the guides do not cover."""

import json
import re
import socket
from datetime import timedelta
from unittest import mock

import httpx
import pytest
from click.testing import CliRunner
from django.core.handlers.wsgi import WSGIHandler
from django.utils import timezone
from tenacity import nap

from prespec.cli import main
from prespec.client import Client
from registry.core.base.errors import InputError
from registry.models import Cohort, Study
from tests.support import clients, factories


def run_cli(*arguments, token=""):
    return CliRunner().invoke(main, list(map(str, arguments)), env={"PRESPEC_TOKEN": token, "PRESPEC_SERVER": None})


@pytest.fixture(autouse=True)
def mock_time():
    with mock.patch.object(nap, "time") as time:
        yield time


@pytest.fixture
def mock_transport(transactional_db, mock_time):
    """Yield a mock HTTP transport that calls the application in this process. Each sleep of the client runs pending
    jobs.
    """
    mock_time.sleep.side_effect = lambda _: factories.run_pending_jobs()
    application = httpx.WSGITransport(WSGIHandler())
    with mock.patch.object(
        httpx.HTTPTransport, "handle_request", side_effect=application.handle_request
    ) as mock_transport:
        yield mock_transport


@pytest.fixture
def submit_command(mock_transport, tmp_path):
    token, cohort = clients.make_api_token(factories.make_user()), factories.make_cohort()
    (tmp_path / "signature.yaml").write_text(json.dumps(factories.SIGNATURE))

    def run_submit(*arguments, **plan):
        references = {"signature": "signature.yaml", "cohorts": cohort.pk}
        (tmp_path / "plan.yaml").write_text(json.dumps(factories.PLAN | references | plan))
        return run_cli("submit", tmp_path, *arguments, token=token)

    return run_submit


def test_failed_preflight_exits_with_bad_input_without_locking(submit_command):
    failed_result = submit_command("--lock", covariates=["weight"])
    study = Study.objects.get(state="draft")
    assert failed_result.exit_code == 2
    assert "weight" in failed_result.stderr
    assert f"--study {study.pk}" in failed_result.stderr


def test_submit_locks_amends_and_requests_embargoed_study(submit_command):
    embargo_date = timezone.localdate() + timedelta(days=9)
    assert submit_command("--embargo", embargo_date).exit_code == 2
    study = re.search(r"(PS-\S+) \(locked\)", submit_command("--lock", "--embargo", embargo_date).stdout)[1]
    assert f"Under embargo until {embargo_date}" in run_cli("status", study.lower()).stdout

    assert "Add --lock" in submit_command("--study", study, "--request", seed=2).stderr
    assert "--reason" in submit_command("--study", study, "--lock", seed=2).stderr
    assert (
        submit_command("--study", study, "--lock", "--reason", "This would lock the waiting amendment.").exit_code == 2
    )
    assert "+seed: 2" in submit_command("--study", study, "--lock", "--reason", "Another seed.", seed=2).stdout
    assert "(requested)" in submit_command("--study", study, "--request", seed=2).stdout
    assert json.loads(run_cli("status", study, "--json").stdout)["next"]["actor"] == "custodian"


def test_inapplicable_embargo_or_reason_is_rejected(submit_command):
    assert "--study" in submit_command("--lock", "--reason", "This was meant to amend a study.").stderr
    assert not Study.objects.exists()
    submit_command()
    study = Study.objects.get().pk
    assert "Omit --reason" in submit_command("--study", study, "--lock", "--reason", "It is only a draft.").stderr
    assert submit_command("--study", study, "--lock").exit_code == 0
    late_embargo_result = submit_command(
        "--study", study, "--lock", "--request", "--embargo", timezone.localdate() + timedelta(days=9)
    )
    assert (late_embargo_result.exit_code, Study.objects.get().state) == (2, "locked")
    assert "no embargo, and is public" in late_embargo_result.stderr


def test_repeated_lock_downloads_same_receipt(submit_command, tmp_path):
    options = ["--lock", "--embargo", timezone.localdate() + timedelta(days=9)]
    submit_command(*options)
    (receipt,) = tmp_path.glob("*-receipt-1.json")
    original_receipt = receipt.read_text()
    receipt.unlink()
    assert submit_command("--study", Study.objects.get().pk, *options).exit_code == 0
    assert receipt.read_text() == original_receipt


def test_deposit_retry_after_lost_response_is_idempotent(mock_transport, tmp_path):
    files = factories.make_cohort_files()
    (tmp_path / "specs").mkdir()
    (tmp_path / "samples.csv").write_bytes(files["samples.csv"])
    (tmp_path / "specs" / "trial.yaml").write_text(json.dumps(factories.COHORT | {"samples": "../samples.csv"}))
    deliver = mock_transport.side_effect

    def drop_response(request):
        deliver(request).close()
        mock_transport.side_effect = deliver
        raise httpx.ReadError("The connection was reset.")

    mock_transport.side_effect = drop_response
    result = run_cli(
        "deposit", tmp_path / "specs" / "trial.yaml", token=clients.make_api_token(factories.make_custodian())
    )
    assert result.stdout.strip() == Cohort.objects.get(state="accepted").pk
    assert Cohort.objects.count() == 1


def test_invalid_cohort_is_not_uploaded(mock_transport, tmp_path):
    for name, data in factories.make_cohort_files(id="specimen").items():
        (tmp_path / name).write_bytes(data)
    result = run_cli("deposit", tmp_path, token="any")
    assert (result.exit_code, mock_transport.call_count) == (2, 0)
    assert "specimen" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "token", "cause"),
    [
        (["status", "PS-00000-00000"], "", "Not found"),
        (["status", "PS-00000-00000"], "revoked", "unknown, or was revoked"),
        (["status", "PS-00000-00000", "--server", "http://127.0.0.1/elsewhere"], "", "without a JSON body"),
        (["status", "PS-00000-00000", "--server", "registry"], "", "not a valid http or https URL"),
        (["status", "PS-00000-00000", "--server", "http://registry.invalid"], "any", "unencrypted"),
        (["status", "../me"], "", "is not an id"),
        (["deposit", "cohort.yaml"], "", "PRESPEC_TOKEN"),
    ],
)
def test_client_errors_name_their_cause(mock_transport, arguments, token, cause):
    result = run_cli(*arguments, token=token)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("status", "headers", "expected_delays"),
    [
        (503, {}, [0.2, 0.4, 0.8, 1.6]),
        (429, {"Retry-After": "7"}, [7] * 4),
        (429, {"Retry-After": "3600"}, [60] * 4),
        (500, {}, []),
        (409, {}, []),
    ],
)
def test_only_transient_errors_are_retried_with_one_idempotency_key(mock_time, status, headers, expected_delays):
    def send_error(request):
        return httpx.Response(status, headers=headers, json={"detail": "The last error."})

    with (
        mock.patch.object(httpx.HTTPTransport, "handle_request", side_effect=send_error) as transport,
        Client("http://127.0.0.1") as client,
        pytest.raises(InputError, match="The last error"),
    ):
        client.post_json("studies/", json={})
    assert [call.args[0] for call in mock_time.sleep.call_args_list] == expected_delays
    assert transport.call_count == len(expected_delays) + 1
    assert len({call.args[0].headers["Idempotency-Key"] for call in transport.call_args_list}) == 1


def test_unreachable_server_is_reported():
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        result = run_cli(
            "status", "PS-00000-00000", "--server", f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        )
    assert result.exit_code == 2
    assert "cannot be reached" in result.stderr
