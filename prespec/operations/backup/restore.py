"""Backup restoration. The database is loaded in one transaction, so a failed restore can be retried."""

from collections.abc import Sequence

from django.conf import settings
from django.core.files import File
from django.core.files.storage import FileSystemStorage, storages
from django.db import connection, transaction

from prespec.operations.backup import database_dump
from prespec.operations.backup.file_format import VAULT_DIRECTORY_NAME, Backup, make_newer_release_error
from registry import keys
from registry.core.base.errors import InputError, Problem
from registry.core.base.key_files import read_keys, replace_key_file
from registry.core.ledger.checkpoints import Signer
from registry.ledger import rollback_detection
from registry.ledger.rollback_detection import TreeHead
from registry.vault.maintenance import VaultKeys, get_retained_files_by_name, is_intact


class Restoration:
    """A restore into an empty database. Existing keys and vault files are retained and merged with the backup's."""

    def __init__(self, backup: Backup) -> None:
        if not database_dump.are_migrations_known(backup.contents.migrations):
            raise make_newer_release_error(backup.directory)
        if connection.introspection.table_names():
            message = f"The database {settings.DATABASES['default']['NAME']} is not empty."
            hint = "Restore to a new PRESPEC_HOME or DATABASE_URL, before the service has started there."
            raise InputError(Problem("not-empty", message, hint))
        backup_keys = backup.contents.keys
        existing_keys = {
            name: read_keys(keys.get_key_path(name)) if keys.get_key_path(name).exists() else [] for name in backup_keys
        }
        if existing_keys[keys.FINGERPRINT_KEY_FILE_NAME] not in ([], backup_keys[keys.FINGERPRINT_KEY_FILE_NAME]):
            message, hint = "The key file belongs to another registry.", "Restore to directories that contain no keys."
            raise InputError(
                Problem("other-keys", message, hint, str(keys.get_key_path(keys.FINGERPRINT_KEY_FILE_NAME)))
            )
        self._backup = backup
        self._keys = {name: _merge_keys(existing_keys[name], backup_keys[name]) for name in backup_keys}
        self.public_keys = [Signer.parse(key).key for key in self._keys[keys.LEDGER_KEY_FILE_NAME]]

    def restore_backup(self, checkpoints: Sequence[TreeHead], *, accept_rollback: bool) -> list[str]:
        """Restore the backup, and return the names of the vault files of which no intact copy was found.

        Raise RollbackError if its ledger lacks a persisted checkpoint or one of `checkpoints`. If `accept_rollback` is
        true, record the rollback in the ledger instead.
        """
        with connection.constraint_checks_disabled(), transaction.atomic():
            database_dump.load_tables(self._backup.contents.migrations, self._backup.iter_batches())
            database_dump.set_sequence_values(self._backup.contents.last_ids)
            database_dump.migrate_loaded_tables()
            if not accept_rollback:
                rollback_detection.require_no_rollback(checkpoints)
            missing_files = self._restore_vault_files()
            for name, lines in self._keys.items():
                replace_key_file(keys.get_key_path(name), lines)
            if accept_rollback:
                rollback_detection.accept_rollback_in_ledger(checkpoints)
        rollback_detection.persist_checkpoint()
        return missing_files

    def _restore_vault_files(self) -> list[str]:
        """Restore the missing or corrupt vault files from the backup, and return the names that have no intact copy.

        The backup's copy is verified too, because an earlier release backed up corrupt files undetected.
        """
        vault, backup_vault = storages["vault"], FileSystemStorage(self._backup.directory / VAULT_DIRECTORY_NAME)
        vault_keys, missing_files = VaultKeys.parse(self._keys), []
        for name, file in get_retained_files_by_name().items():
            if is_intact(vault, file, vault_keys):
                continue
            is_backup_intact = is_intact(backup_vault, file, vault_keys)
            if not is_backup_intact:
                missing_files.append(name)
            # A copy that fails verification only replaces a missing file: its decryption key may be recovered later.
            if is_backup_intact or (name in self._backup.contents.vault and not vault.exists(name)):
                vault.delete(name)
                with backup_vault.open(name) as ciphertext:
                    vault.save(name, File(ciphertext.file))
        return sorted(missing_files)


def _merge_keys(existing_keys: list[str], backup_keys: list[str]) -> list[str]:
    """Return the union of `existing_keys` and `backup_keys`, active key first.

    If `existing_keys` contains the backup's newest key, it is at least as recent, so its first key stays active.
    """
    return list(
        dict.fromkeys(existing_keys + backup_keys if backup_keys[0] in existing_keys else backup_keys + existing_keys)
    )
