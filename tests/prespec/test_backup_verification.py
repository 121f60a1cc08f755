"""Tests of `backup` and `restore` with corrupt vault files, on a registry and a backup written by Prespec 0.1.0."""

import json
import shutil
import sqlite3
from contextlib import closing

import pyrage
import pytest

from prespec.operations.backup.file_format import Backup, BackupWriter
from tests.support.live_registry import build_environment, run_prespec
from tests.support.version_1_archive import extract_version_1_registry


class StoredRegistry:
    def __init__(self, directory):
        extract_version_1_registry(directory)
        self.data_directory, self.backup = directory / "home", directory / "backup"
        self.vault = self.data_directory / "vault"
        self.passphrase = json.loads((directory / "manifest.json").read_text())["passphrase"]
        self.environment = build_environment(self.data_directory, PRESPEC_BACKUP_PASSPHRASE=self.passphrase)
        with closing(sqlite3.connect(self.data_directory / "registry.sqlite3")) as database:
            query = "SELECT stored_as FROM registry_vaultfile WHERE stored_as <> '' AND digest <> '' ORDER BY id"
            self.names = [name for (name,) in database.execute(query)]

    def read_vault(self):
        return {path.name: path.read_bytes() for path in self.vault.iterdir()}

    def delete_database(self):
        for path in self.data_directory.glob("registry.sqlite3*"):
            path.unlink()

    def encrypt_other_content(self):
        recipient = pyrage.x25519.Recipient.from_str(
            (self.data_directory / "keys" / "vault.pub").read_text().split()[0]
        )
        return pyrage.encrypt(b"id,outcome\n", [recipient])

    def rewrite_backup(self, replacements):
        """Rewrite the backup with the files `replacements` and their checksums, as 0.1.0 did for a corrupt vault."""
        original_directory = self.backup.rename(self.backup.with_name("original"))
        backup, writer = Backup.open(original_directory, self.passphrase), BackupWriter(self.backup, self.passphrase)
        files = {
            name: (original_directory / "vault" / name).read_bytes() for name in backup.contents.vault
        } | replacements
        checksums = {name: writer.write(f"vault/{name}", [content]) for name, content in files.items()}
        database = writer.write_database(backup.iter_batches())
        writer.finish(backup.contents.model_copy(update={"vault": checksums, "database": database}))


@pytest.fixture
def stored_registry(tmp_path):
    return StoredRegistry(tmp_path)


def flip_last_bit(content):
    return content[:-1] + bytes([content[-1] ^ 1])


def test_backup_reports_and_omits_damaged_files(stored_registry, tmp_path):
    intact_files = stored_registry.read_vault()
    flipped_name, truncated_name, empty_name, swapped_name = stored_registry.names[:4]
    damaged_files = {
        flipped_name: flip_last_bit(intact_files[flipped_name]),
        truncated_name: intact_files[truncated_name][:-20],
        empty_name: b"",
        swapped_name: stored_registry.encrypt_other_content(),
    }
    for name, content in damaged_files.items():
        (stored_registry.vault / name).write_bytes(content)
    output = run_prespec(stored_registry.environment, "backup", tmp_path / "new", status=1)
    assert {name for name in intact_files if name in output} == damaged_files.keys()
    assert {path.name for path in (tmp_path / "new" / "vault").iterdir()} == intact_files.keys() - damaged_files.keys()

    stored_registry.delete_database()
    (stored_registry.vault / flipped_name).write_bytes(intact_files[flipped_name])
    output = run_prespec(stored_registry.environment, "restore", tmp_path / "new")
    assert {name for name in intact_files if name in output} == {truncated_name, empty_name, swapped_name}


def test_restore_takes_the_intact_copy_of_each_file(stored_registry):
    intact_files = stored_registry.read_vault()
    flipped_in_backup, swapped_in_backup, flipped_in_vault, swapped_in_vault, deleted_name, untouched_name = (
        stored_registry.names[:6]
    )
    stored_registry.rewrite_backup(
        {
            flipped_in_backup: flip_last_bit(intact_files[flipped_in_backup]),
            swapped_in_backup: stored_registry.encrypt_other_content(),
        }
    )
    (stored_registry.vault / flipped_in_vault).write_bytes(flip_last_bit(intact_files[flipped_in_vault]))
    (stored_registry.vault / swapped_in_vault).write_bytes(stored_registry.encrypt_other_content())
    (stored_registry.vault / deleted_name).unlink()
    changed_at = (stored_registry.vault / untouched_name).stat().st_ctime_ns
    stored_registry.delete_database()

    run_prespec(stored_registry.environment, "restore", stored_registry.backup)
    assert stored_registry.read_vault() == intact_files
    assert (stored_registry.vault / untouched_name).stat().st_ctime_ns == changed_at
    run_prespec(stored_registry.environment, "doctor")


def test_restore_completes_and_fails_when_no_copy_is_intact(stored_registry):
    intact_files = stored_registry.read_vault()
    only_in_backup, in_both = stored_registry.names[:2]
    stored_registry.rewrite_backup({name: flip_last_bit(intact_files[name]) for name in (only_in_backup, in_both)})
    shutil.rmtree(stored_registry.data_directory)
    stored_registry.vault.mkdir(parents=True)
    (stored_registry.vault / in_both).write_bytes(intact_files[in_both][:-20])

    output = run_prespec(stored_registry.environment, "restore", stored_registry.backup, status=1)
    assert {name for name in intact_files if name in output} == {only_in_backup, in_both}
    damaged_files = {only_in_backup: flip_last_bit(intact_files[only_in_backup]), in_both: intact_files[in_both][:-20]}
    assert stored_registry.read_vault() == intact_files | damaged_files

    for name in damaged_files:
        (stored_registry.vault / name).write_bytes(intact_files[name])
    run_prespec(stored_registry.environment, "doctor")
