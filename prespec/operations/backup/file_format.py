"""The on-disk backup format. Every later release must be able to read it.

backup.json      the format, a salt, and the encrypted `BackupContents`, including the keys. It is written last.
database         one encrypted `RowBatch` per line
vault/           the vault's files, which are ciphertext already
checkpoint.txt   the ledger's checkpoint, in plain text
"""

import hashlib
import os
import secrets
import unicodedata
import zlib
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import AwareDatetime, ValidationError

from registry.core.base.errors import InputError, Problem
from registry.core.base.frozen_model import FrozenModel
from registry.core.ledger.entry import Hex

BACKUP_FORMAT = "prespec backup v1"
HEADER_FILE_NAME, DATABASE_FILE_NAME, VAULT_DIRECTORY_NAME, CHECKPOINT_FILE_NAME = (
    "backup.json",
    "database",
    "vault",
    "checkpoint.txt",
)
MIN_PASSPHRASE_LENGTH = 16


class DamagedBackupError(Exception):
    """Raised when a backup file is missing or does not match its digest."""


class RowBatch(FrozenModel):
    table: str
    columns: list[str]
    rows: list[list[Any]]


class BackupContents(FrozenModel):
    taken_at: AwareDatetime
    entries: int
    migrations: list[tuple[str, str]]
    last_ids: dict[str, int]
    keys: dict[str, list[str]]
    """The lines of each key file."""
    database: Hex
    vault: dict[str, Hex]
    """The SHA-256 of each vault file, by name. `database` is the SHA-256 of the database dump."""
    missing: list[str]
    """Files that were missing from the vault or failed verification, and are therefore not in the backup."""


class _BackupHeader(FrozenModel):
    format: str
    salt: Hex
    contents: str


class BackupWriter:
    """Writer for a new backup. `finish` writes the header file, without which the backup cannot be restored."""

    def __init__(self, directory: Path, passphrase: str) -> None:
        if len(passphrase) < MIN_PASSPHRASE_LENGTH:
            message = "The passphrase is too short. It is the only protection for the cohort data in a backup."
            raise InputError(Problem("short-passphrase", message, f"Use {MIN_PASSPHRASE_LENGTH} characters or more."))
        if directory.exists() and any(directory.iterdir()):
            raise InputError(
                Problem(
                    "not-empty",
                    "The backup directory is not empty.",
                    "Use a new directory for each backup.",
                    str(directory),
                )
            )
        (directory / VAULT_DIRECTORY_NAME).mkdir(parents=True)
        self.directory, self._salt = directory, secrets.token_hex(32)
        self._cipher = _derive_cipher(passphrase, self._salt)

    def write(self, name: str, chunks: Iterable[bytes]) -> str:
        """Write `chunks` to the file `name`, sync it to disk, and return its SHA-256 in hex."""
        hasher = hashlib.sha256()
        with (self.directory / name).open("wb") as file:
            for chunk in chunks:
                hasher.update(chunk)
                file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
        return hasher.hexdigest()

    def write_database(self, batches: Iterable[RowBatch]) -> str:
        return self.write(DATABASE_FILE_NAME, (self._encrypt_record(batch) + b"\n" for batch in batches))

    def finish(self, contents: BackupContents) -> None:
        header = _BackupHeader(format=BACKUP_FORMAT, salt=self._salt, contents=self._encrypt_record(contents).decode())
        self.write(HEADER_FILE_NAME, [header.model_dump_json(indent=1).encode()])

    def _encrypt_record(self, record: FrozenModel) -> bytes:
        return self._cipher.encrypt(zlib.compress(record.model_dump_json().encode(), level=1))


@dataclass(frozen=True)
class Backup:
    directory: Path
    contents: BackupContents
    _cipher: Fernet

    @classmethod
    def open(cls, directory: Path, passphrase: str) -> Self:
        """Decrypt the header in `directory` with `passphrase`, and verify the digest of every file."""
        header = _read_header(directory)
        cipher = _derive_cipher(passphrase, header.salt)
        try:
            contents = BackupContents.model_validate_json(zlib.decompress(cipher.decrypt(header.contents)))
        except InvalidToken:
            message = "Cannot decrypt the backup: the passphrase is wrong or the file is corrupt."
            raise InputError(Problem("wrong-passphrase", message, file=str(directory / HEADER_FILE_NAME))) from None
        digests = {DATABASE_FILE_NAME: contents.database} | {
            f"{VAULT_DIRECTORY_NAME}/{name}": digest for name, digest in contents.vault.items()
        }
        if corrupt_files := [name for name, digest in digests.items() if _hash_file(directory / name) != digest]:
            raise DamagedBackupError(f"These backup files are missing or corrupt: {', '.join(corrupt_files)}")
        return cls(directory, contents, cipher)

    def iter_batches(self) -> Iterator[RowBatch]:
        with (self.directory / DATABASE_FILE_NAME).open("rb") as lines:
            for line in lines:
                yield RowBatch.model_validate_json(zlib.decompress(self._cipher.decrypt(line.strip())))


def _read_header(directory: Path) -> _BackupHeader:
    try:
        header = _BackupHeader.model_validate_json((directory / HEADER_FILE_NAME).read_bytes())
    except (FileNotFoundError, ValidationError):
        message = f"The directory has no readable {HEADER_FILE_NAME}: it is not a backup, or the backup is incomplete."
        raise InputError(Problem("no-backup", message, file=str(directory))) from None
    if header.format != BACKUP_FORMAT:
        raise make_newer_release_error(directory)
    return header


def make_newer_release_error(directory: Path) -> InputError:
    message = "The backup was created by a later release of Prespec."
    return InputError(Problem("newer-backup", message, "Restore it with that release or a later one.", str(directory)))


def _derive_cipher(passphrase: str, salt: str) -> Fernet:
    kdf = Scrypt(salt=bytes.fromhex(salt), length=32, n=2**17, r=8, p=1)
    return Fernet(urlsafe_b64encode(kdf.derive(os.fsencode(unicodedata.normalize("NFC", passphrase)))))


def _hash_file(path: Path) -> str | None:
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
