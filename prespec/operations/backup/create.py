"""Creation of a backup while the registry is running."""

from pathlib import Path

from django.core.files.storage import FileSystemStorage, storages
from django.utils import timezone

from prespec.operations.backup import database_dump
from prespec.operations.backup.file_format import (
    CHECKPOINT_FILE_NAME,
    VAULT_DIRECTORY_NAME,
    BackupContents,
    BackupWriter,
)
from registry import keys, ledger
from registry.core.base.errors import InputError, Problem
from registry.core.base.key_files import read_keys
from registry.db.snapshot_isolation import read_snapshot
from registry.keys.validation import find_key_error
from registry.models import VaultFile
from registry.vault.maintenance import VaultKeys, get_retained_files_by_name, is_intact


def create_backup(output_directory: Path, passphrase: str) -> BackupContents:
    if key_error := find_key_error(worker=True):
        raise InputError(Problem("missing-key", key_error, "Run the backup on a machine that has the worker keys."))
    migrations = database_dump.list_applied_migrations()
    if not database_dump.are_migrations_known(migrations):
        message = "A later release has migrated the database: `django_migrations` lists migrations unknown to this one."
        raise InputError(Problem("newer-database", message, "Run `prespec backup` with that release."))
    writer, digest_by_name = BackupWriter(output_directory, passphrase), dict[str, str | None]()
    while True:
        with read_snapshot():
            taken_at, checkpoint, files = timezone.now(), ledger.get_latest_checkpoint(), get_retained_files_by_name()
            database_digest = writer.write_database(database_dump.dump_tables(migrations))
        names = files.keys()
        digest_by_name |= {name: _copy_and_verify(files[name], writer) for name in names - digest_by_name.keys()}
        missing_names = {name for name in names if digest_by_name[name] is None}
        # Retry with a new snapshot if a missing file was deleted legitimately after this one.
        if missing_names <= get_retained_files_by_name().keys():
            break
    for name in (digest_by_name.keys() - names) | missing_names:
        (output_directory / VAULT_DIRECTORY_NAME / name).unlink(missing_ok=True)
    contents = BackupContents(
        taken_at=taken_at,
        entries=checkpoint.size,
        migrations=migrations,
        last_ids=database_dump.get_sequence_values(migrations),
        keys={name: read_keys(keys.get_key_path(name)) for name in (*keys.SHARED_KEY_NAMES, *keys.WORKER_KEY_NAMES)},
        database=database_digest,
        vault={name: digest_by_name[name] for name in names - missing_names},
        missing=sorted(missing_names),
    )
    writer.write(CHECKPOINT_FILE_NAME, [checkpoint.note.encode()])
    writer.finish(contents)
    return contents


def _copy_and_verify(file: VaultFile, writer: BackupWriter) -> str | None:
    """Copy `file` to the backup with `writer`, and return the copy's SHA-256.

    Return None if `file` is missing, or if the copy fails verification.
    """
    digest = _copy_vault_file(file.stored_as, writer)
    return (
        digest
        if digest and is_intact(FileSystemStorage(writer.directory / VAULT_DIRECTORY_NAME), file, VaultKeys.load())
        else None
    )


def _copy_vault_file(name: str, writer: BackupWriter) -> str | None:
    try:
        file = storages["vault"].open(name)
    except FileNotFoundError:
        return None
    with file:
        return writer.write(f"{VAULT_DIRECTORY_NAME}/{name}", file.chunks(2**20))
