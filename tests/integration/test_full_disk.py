"""Tests of a full disk, with the data directory on a small tmpfs."""

import os
import shutil
import subprocess
from contextlib import closing, contextmanager

import pytest

from tests.support.factories import make_cohort_files
from tests.support.live_registry import ApiSession, build_environment, make_tokens, run_prespec
from tests.support.server_process import run_server

pytestmark = pytest.mark.services


@contextmanager
def mount_small_disk(directory):
    if os.geteuid():
        pytest.skip("only root can mount a file system")
    directory.mkdir(exist_ok=True)
    subprocess.run(["mount", "--types", "tmpfs", "--options", "size=32m,mode=700", "tmpfs", directory], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


def assert_upload_rejected(users, files, padding):
    multipart_files = [("files", pair) for pair in (files | {"notes.txt": bytes(padding)}).items()]
    response = users.custodian.post("cohorts/", files=multipart_files)
    assert (response.status_code, "Nothing was deposited" in response.text) == (507, True), response.text


def test_full_disk_rejects_upload_to_bucket(production, baseline):
    data_directory, initial_files = production.directory / "data", production.list_stored_files()
    with mount_small_disk(data_directory):
        assert_upload_rejected(production.users, baseline.files, 40 * 2**20)
        assert "No space left on device" in production.web.log.read_text()
        assert (production.list_stored_files(), shutil.disk_usage(data_directory).used) == (initial_files, 0)
        assert production.users.evaluate_files(baseline.files) == baseline.result
    production.wait_until_idle()
    production.run_command("doctor")


def test_full_disk_rejects_upload_without_corrupting_embedded_database(baseline, tmp_path):
    data_directory, environment = tmp_path / "home", build_environment(tmp_path / "home")
    with (
        mount_small_disk(data_directory),
        run_server(data_directory, **environment) as service,
        closing(ApiSession(service.url, make_tokens(environment))) as users,
    ):
        # The disk fills during the upload, at the first database write, and during the copy to the vault.
        for fraction, margin in ((1, -(2**20)), (1, 2**15), (0.6, 0)):
            assert_upload_rejected(
                users, make_cohort_files(), int(fraction * shutil.disk_usage(data_directory).free) - margin
            )
            assert (list(data_directory.glob("vault/*")), users.get_json("ledger/entries/")["count"]) == ([], 0)
        assert users.evaluate_files(baseline.files) == baseline.result
        run_prespec(environment, "doctor")
