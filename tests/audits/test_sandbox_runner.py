"""Tests of the sandbox runner, with real child processes."""

import json
import os
from pathlib import Path

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import storages
from pyrage import x25519

from audits import sandbox_runner
from audits.core.runner.requests import DepositRequest
from registry import jobs, keys, ledger
from registry.models import Job
from tests.support import factories

pytestmark = pytest.mark.django_db

WRITE_PROCESS_STATE_SCRIPT = """
import json
from evaluations.core.data import deposit_summary

def summarize_and_write_state(*arguments, summarize=deposit_summary.summarize_deposit, **keywords):
    summary = summarize(*arguments, **keywords)
    coredump_filter = pathlib.Path("/proc/self/coredump_filter")
    state = {
        "coredump_filter": coredump_filter.exists() and int(coredump_filter.read_text(), 16),
        "environment": list(os.environ),
        "modules": list(sys.modules),
        "pid": os.getpid(),
    }
    fault_path.with_name("state.json").write_text(json.dumps(state))
    return summary

deposit_summary.summarize_deposit = summarize_and_write_state
"""


@pytest.fixture
def cohort(db):
    return factories.make_cohort()


def execute_request(cohort):
    jobs.enqueue_job(Job.Kind.RUN, "PS-1")
    lease = jobs.claim_job(jobs.get_job(Job.Kind.RUN, "PS-1").pk)
    return sandbox_runner.SandboxRunner(lease).execute(DepositRequest(cohort_id=cohort.pk, min_cell_size=5))


def test_child_has_no_django_or_credentials_and_can_use_retired_key(cohort, faults, monkeypatch, settings, tmp_path):
    for name in (keys.IDENTITY_KEY_FILE_NAME, keys.FINGERPRINT_KEY_FILE_NAME):
        new_key_line = f"{x25519.Identity.generate()}\n" if name == keys.IDENTITY_KEY_FILE_NAME else ""
        (tmp_path / name).write_text(new_key_line + (settings.WORKER_KEYS_DIR / name).read_text())
    settings.WORKER_KEYS_DIR = tmp_path
    monkeypatch.setenv("REDIS_URL", "redis://:password@localhost")
    with faults.inject(WRITE_PROCESS_STATE_SCRIPT):
        assert execute_request(cohort).exact_totals == cohort.exact_totals
    child_state = json.loads((faults.directory / "state.json").read_text())
    assert child_state["pid"] != os.getpid()
    assert not child_state["coredump_filter"]
    assert "REDIS_URL" not in child_state["environment"]
    assert not {"django", "celery"} & set(child_state["modules"])


@pytest.mark.parametrize(
    ("handler_body", "limits", "code"),
    [
        ("time.sleep(600)", {"JOB_SECONDS": 0.3}, "out-of-time"),
        ("bytearray(2**33)", {"JOB_MEMORY_BYTES": 2**32}, "out-of-memory"),
        ("import signal; os.kill(os.getpid(), signal.SIGKILL)", {}, "worker-lost"),
    ],
)
def test_failed_child_has_error_code_and_recorded_decryption(cohort, faults, settings, handler_body, limits, code):
    for name, value in limits.items():
        setattr(settings, name, value)
    with faults.replace_handler(handler_body), pytest.raises(jobs.JobError, match=code):
        execute_request(cohort)
    assert [decryption.purpose for decryption in cohort.decryptions.all()] == ["deposit", "deposit"]


def test_child_reports_corrupt_file_before_remaining_files_are_sent(cohort):
    Path(storages["vault"].path(cohort.files.get(path="cohort.yaml").stored_as)).write_bytes(bytes(2**20))
    with pytest.raises(jobs.UnavailableError, match=r"'cohort\.yaml' .* is damaged"):
        execute_request(cohort)


def test_file_truncated_during_read_fails_without_timeout(cohort, monkeypatch, settings):
    settings.JOB_SECONDS, get_size = 5, sandbox_runner._get_ciphertext_size
    monkeypatch.setattr(
        sandbox_runner, "_get_ciphertext_size", lambda file: get_size(file) + (file.path == "samples.csv")
    )
    with pytest.raises(jobs.UnavailableError, match="changed while"):
        execute_request(cohort)


def test_no_cohort_is_decrypted_after_ledger_rollback(cohort, settings, tmp_path):
    checkpoint_storage = settings.STORAGES["checkpoints"] | {"OPTIONS": {"location": tmp_path}}
    settings.STORAGES = settings.STORAGES | {"checkpoints": checkpoint_storage}
    storages["checkpoints"].save(f"{ledger.get_latest_checkpoint().size + 1}-{'0' * 64}.txt", ContentFile(b""))
    with pytest.raises(jobs.UnavailableError, match="rolled back"):
        execute_request(cohort)
    assert cohort.decryptions.count() == 1
