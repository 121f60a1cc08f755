import io
import shutil

import pyrage
import pytest
from allauth.mfa.models import Authenticator
from click.testing import CliRunner
from django.core.management import CommandError, call_command
from pyrage import x25519

from audits.core.runner.requests import DepositRequest
from audits.queries.bundles import build_bundle
from audits.sandbox_runner import SandboxRunner
from evaluations.actions.reproductions import queue_reproduction
from prespec.cli import main
from registry import jobs, keys, ledger
from registry.core.base.key_files import read_keys, replace_key_file
from registry.models import Job, VaultFile
from tests.support import clients, factories


def rotate_keys(*key_names):
    output = io.StringIO()
    call_command("rotate_keys", *key_names, stdout=output)
    return output.getvalue()


def get_exit_code(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).exit_code


def test_old_bundles_checkpoints_and_digests_verify_after_key_rotation(data_directory, tmp_path):
    study, rejected_cohort = factories.make_study(), factories.make_cohort(id="absent")
    clients.add_second_factor(rejected_cohort.depositor)
    factors = Authenticator.objects.filter(user=rejected_cohort.depositor).order_by("type")
    codes = factors.first().wrap().get_unused_codes()
    old_bundle, new_bundle, checkpoint_file = (tmp_path / name for name in ("old.zip", "new.zip", "checkpoint.txt"))
    old_bundle.write_bytes(build_bundle(study))
    checkpoint = ledger.get_latest_checkpoint()
    checkpoint_file.write_text(checkpoint.note)
    old_key, problems = keys.load_signer().key, rejected_cohort.problems
    old_identity = x25519.Identity.from_str(read_keys(keys.get_key_path(keys.IDENTITY_KEY_FILE_NAME))[0])

    output = rotate_keys("ledger", "vault", "notes")
    new_key = keys.load_signer().key
    assert (keys.load_public_keys(), str(new_key) in output) == ([new_key, old_key], True)
    new_bundle.write_bytes(build_bundle(study, since=checkpoint.size))
    assert get_exit_code("verify", old_bundle, "--key", old_key) == 0
    assert get_exit_code("verify", new_bundle, "--key", new_key, "--checkpoint", checkpoint_file) == 0
    assert get_exit_code("verify", new_bundle, "--key", old_key) == 1

    files = list((data_directory / "vault").iterdir())
    assert len(files) == VaultFile.objects.exclude(stored_as="").count() == 2
    for file in files:
        with pytest.raises(pyrage.DecryptError):
            pyrage.decrypt(file.read_bytes(), [old_identity])
    for name in (keys.IDENTITY_KEY_FILE_NAME, keys.NOTES_KEY_FILE_NAME):
        replace_key_file(keys.get_key_path(name), read_keys(keys.get_key_path(name))[:1])
    rejected_cohort.refresh_from_db()
    assert rejected_cohort.problems == problems != []
    assert factors.first().wrap().get_unused_codes() == codes
    assert not factors.last().wrap().validate_code("wrong")
    queue_reproduction(study=study)
    factories.run_pending_jobs()
    assert study.reproductions.get().answer == "same"
    assert get_exit_code("doctor", "--checkpoint", checkpoint_file) == 0


def test_worker_with_stale_key_raises_unavailable_error(data_directory, settings, tmp_path):
    cohort = factories.make_cohort()
    stale_keys_directory = shutil.copytree(settings.WORKER_KEYS_DIR, tmp_path / "stale")
    rotate_keys("vault")
    settings.WORKER_KEYS_DIR = stale_keys_directory
    jobs.enqueue_job(Job.Kind.RUN, "PS-1")
    lease = jobs.claim_job(jobs.get_job(Job.Kind.RUN, "PS-1").pk)
    with pytest.raises(jobs.UnavailableError, match="newest key"):
        SandboxRunner(lease).execute(DepositRequest(cohort_id=cohort.pk, min_cell_size=5))
    with pytest.raises(CommandError, match="newest key"):
        rotate_keys("vault")


def test_rotation_reports_corrupt_file_and_reencrypts_the_rest(data_directory):
    cohort = factories.make_cohort()
    names_before = dict(cohort.files.values_list("path", "stored_as"))
    corrupt_file = data_directory / "vault" / names_before["samples.csv"]
    corrupt_file.write_bytes(corrupt_file.read_bytes()[:-1])
    with pytest.raises(CommandError, match=corrupt_file.name):
        rotate_keys("vault")
    names_after = dict(VaultFile.objects.values_list("path", "stored_as"))
    assert [path for path in names_before if names_before[path] == names_after[path]] == ["samples.csv"]
    assert {file.name for file in (data_directory / "vault").iterdir()} == set(names_after.values())
