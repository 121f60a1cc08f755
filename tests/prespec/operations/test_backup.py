"""Tests of backup and restore. A restore needs an empty database, so it runs in a subprocess, always on SQLite."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from prespec.cli import main
from prespec.operations.backup import create
from prespec.operations.backup.file_format import Backup, DamagedBackupError
from registry import keys, ledger
from registry.actions.cohorts import destroy_data
from registry.actions.keys import rotate_ledger_key
from registry.core.base.errors import InputError
from registry.core.base.key_files import read_keys
from registry.ledger import rollback_detection
from registry.models import Event, Job, Notice, VaultFile
from tests.support import clients, factories
from tests.support.live_registry import PASSPHRASE, build_environment, run_prespec


def run_cli(*arguments, passphrase=PASSPHRASE):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=f"{passphrase}\n" * 2, catch_exceptions=False)
    return result.exit_code, result.output


def read_all_rows(backup_directory):
    return [(batch.table, batch.rows) for batch in Backup.open(backup_directory, PASSPHRASE).iter_batches()]


def test_backup_is_encrypted_and_restores_all_rows_files_and_keys(data_directory, tmp_path):
    study = factories.make_study(title="An embargoed title ✓")
    clients.make_api_token(factories.make_cohort(id="absent").depositor)
    assert run_cli("backup", tmp_path / "first")[0] == 0
    backup_bytes = b"".join(file.read_bytes() for file in (tmp_path / "first").rglob("*") if file.is_file())
    for secret in ("embargoed", study.pk, "example.org", *read_keys(keys.get_key_path(keys.IDENTITY_KEY_FILE_NAME))):
        assert secret.encode() not in backup_bytes

    restore_environment = build_environment(tmp_path / "restored")
    assert "2 vault files" in run_prespec(restore_environment, "restore", tmp_path / "first")
    run_prespec(restore_environment, "backup", tmp_path / "second")
    first_contents, second_contents = (
        Backup.open(tmp_path / name, PASSPHRASE).contents for name in ("first", "second")
    )
    assert (first_contents.keys, first_contents.vault, first_contents.last_ids) == (
        second_contents.keys,
        second_contents.vault,
        second_contents.last_ids,
    )
    # Every notice has been sent and deleted, but its job still names its id.
    assert (
        second_contents.last_ids["registry_notice"]
        >= Job.objects.filter(kind="notify").count()
        > Notice.objects.count()
    )
    assert _sort_rows(read_all_rows(tmp_path / "first")) == _sort_rows(read_all_rows(tmp_path / "second"))
    with closing(sqlite3.connect(tmp_path / "restored" / "registry.sqlite3")) as database:
        assert database.execute("SELECT title FROM registry_study").fetchall() == [("An embargoed title ✓",)]
        with pytest.raises(sqlite3.IntegrityError, match="locked rows"):
            database.execute("DELETE FROM registry_ledgerentry")
    assert "is not empty" in run_cli("restore", tmp_path / "first")[1]


def _sort_rows(batches):
    """Return the rows of `batches` in a canonical order, since SQLite and PostgreSQL collate text differently."""
    return sorted((table, json.dumps(row, sort_keys=True)) for table, rows in batches for row in rows)


def test_restore_that_loses_entries_requires_accept_rollback(data_directory, tmp_path):
    factories.make_cohort()
    create.create_backup(tmp_path / "backup", PASSPHRASE)
    (tmp_path / "saved.txt").write_text(
        ledger.build_receipt(ledger.append_entry(Event.MINIMUM_SET, "CO-1")).checkpoint.note
    )
    empty_environment = build_environment(tmp_path / "empty")
    assert "rolled back" in run_prespec(
        empty_environment, "restore", tmp_path / "backup", "--checkpoint", tmp_path / "saved.txt", status=1
    )
    assert not (tmp_path / "empty" / "vault").exists()

    # Only the database is lost. The keys have changed since the backup, and stay as they are.
    rotate_ledger_key()
    rollback_detection.persist_checkpoint()
    surviving_environment, ledger_keys = (
        build_environment(data_directory),
        read_keys(keys.get_key_path(keys.LEDGER_KEY_FILE_NAME)),
    )
    assert "prespec restore" in run_prespec(surviving_environment, "manage", "prepare", status=1)
    assert "rolled back" in run_prespec(surviving_environment, "restore", tmp_path / "backup", status=1)
    run_prespec(surviving_environment, "restore", tmp_path / "backup", "--accept-rollback")
    assert read_keys(keys.get_key_path(keys.LEDGER_KEY_FILE_NAME)) == ledger_keys
    with closing(sqlite3.connect(data_directory / "registry.sqlite3")) as database:
        assert database.execute("SELECT event FROM registry_ledgerentry").fetchall()[-1] == ("rollback-accepted",)


def test_backup_omits_cohort_destroyed_during_backup(data_directory, tmp_path, monkeypatch):
    retained_cohort, destroyed_cohort = factories.make_cohort(), factories.make_cohort()
    copy_vault_file = create._copy_vault_file

    def copy_and_destroy(name, writer):
        digest = copy_vault_file(name, writer)
        destroy_data(actor=destroyed_cohort.depositor, cohort=destroyed_cohort)
        return digest

    monkeypatch.setattr(create, "_copy_vault_file", copy_and_destroy)
    contents = create.create_backup(tmp_path / "backup", PASSPHRASE)
    files = {file.name for file in (tmp_path / "backup" / "vault").iterdir()}
    assert files == set(contents.vault) == set(retained_cohort.files.values_list("stored_as", flat=True))
    assert (contents.missing, contents.entries) == ([], ledger.get_latest_checkpoint().size)


def test_backup_without_passphrase_exits_with_bad_input(data_directory, tmp_path):
    result = CliRunner().invoke(main, ["backup", str(tmp_path / "backup")], input="")
    assert (result.exit_code, "PRESPEC_BACKUP_PASSPHRASE" in result.stderr) == (2, True)
    assert not (tmp_path / "backup").exists()


def test_backup_and_restore_errors_name_their_cause(data_directory, tmp_path):
    factories.make_cohort()
    backup = tmp_path / "backup"
    assert "16 characters" in run_cli("backup", backup, passphrase="short")[1]
    missing_name, other_name = VaultFile.objects.values_list("stored_as", flat=True)
    (data_directory / "vault" / missing_name).unlink()
    status, output = run_cli("backup", backup)
    assert (status, missing_name in output) == (1, True)
    assert "not empty" in run_cli("backup", backup)[1]

    with pytest.raises(InputError, match="passphrase is wrong"):
        Backup.open(backup, "another passphrase altogether")
    (backup / "database").write_bytes((backup / "database").read_bytes().split(b"\n", 1)[1])
    shutil.rmtree(backup / "vault")
    with pytest.raises(DamagedBackupError, match=f"database, vault/{other_name}"):
        Backup.open(backup, PASSPHRASE)
    (backup / "backup.json").write_text((backup / "backup.json").read_text().replace("backup v1", "backup v2"))
    assert "later release" in run_cli("restore", backup)[1]
    (backup / "backup.json").unlink()
    assert "backup is incomplete" in run_cli("restore", backup)[1]

    keys.get_key_path(keys.IDENTITY_KEY_FILE_NAME).unlink()
    status, output = run_cli("backup", tmp_path / "keyless")
    assert (status, "vault.key" in output) == (2, True)
