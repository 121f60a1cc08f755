"""Verification and re-encryption of vault files. Files are streamed in chunks, and each decryption is recorded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from types import SimpleNamespace
from typing import Self

import pyrage
from django.core.files.storage import Storage, storages
from django.db.models import QuerySet

from registry import keys, ledger
from registry.actions.deposits import record_decryption
from registry.actions.vault_files import delete_files, generate_file_name, store_upload
from registry.core.base.errors import InputError
from registry.core.base.key_files import read_keys
from registry.core.ledger.digests import create_keyed_hash
from registry.models import Cohort, Decryption, VaultFile
from registry.vault.upload_encryption import StreamEncryptor


class CorruptFileError(Exception):
    """A missing or corrupt vault file. The message is a predicate that follows the file's name, such as
    "is missing".
    """


def get_retained_files() -> QuerySet[VaultFile]:
    """Return the files of uploaded, draft and accepted cohorts, which must exist in the vault."""
    return VaultFile.objects.filter(
        cohort__state__in=[Cohort.State.UPLOADED, Cohort.State.DRAFT, Cohort.State.ACCEPTED]
    )


def get_retained_files_by_name() -> dict[str, VaultFile]:
    """Return the retained files keyed by `stored_as`.

    Only the columns that verification needs are loaded, because a backup may precede this release's migrations.
    """
    return {file.stored_as: file for file in get_retained_files().only("stored_as", "cohort", "digest")}


def verify_vault_files() -> list[str]:
    """Return an error message for each file that is missing, cannot be decrypted or does not match its digest."""
    return list(_process_files(lambda file: _decrypt_file(file, len)))


def reencrypt_vault_files() -> list[str]:
    """Re-encrypt each file with the active key, and return an error message for each file that failed."""
    return list(_process_files(_reencrypt_file))


def _process_files(operation: Callable[[VaultFile], None]) -> Iterator[str]:
    for cohort, files in groupby(
        get_retained_files().select_related("cohort").order_by("cohort_id"), attrgetter("cohort")
    ):
        with suppress(InputError):  # The cohort was destroyed concurrently.
            record_decryption(cohort=cohort, purpose=Decryption.Purpose.UPKEEP, study=None)
            for file in files:
                try:
                    operation(file)
                except CorruptFileError as error:
                    if _filter_unchanged_file(file).exists():
                        yield f"The file {file.stored_as} of {cohort.pk} {error}."


def _filter_unchanged_file(file: VaultFile) -> QuerySet[VaultFile]:
    return get_retained_files().filter(pk=file.pk, stored_as=file.stored_as)


@dataclass(frozen=True)
class VaultKeys:
    """The keys that decrypt a vault file and compute its keyed digest."""

    identities: Sequence[pyrage.x25519.Identity]
    fingerprint_key: bytes = field(repr=False)

    @classmethod
    def parse(cls, key_files: Mapping[str, Sequence[str]]) -> Self:
        """Parse `key_files`, which maps each key file's name to its lines."""
        identities = [pyrage.x25519.Identity.from_str(line) for line in key_files[keys.IDENTITY_KEY_FILE_NAME]]
        return cls(identities, bytes.fromhex(key_files[keys.FINGERPRINT_KEY_FILE_NAME][0]))

    @classmethod
    def load(cls) -> Self:
        return cls.parse({name: read_keys(keys.get_key_path(name)) for name in keys.WORKER_KEY_NAMES})


def is_intact(storage: Storage, file: VaultFile, vault_keys: VaultKeys) -> bool:
    """Return whether `storage` holds a copy of `file` that `vault_keys` decrypt to the accepted content.

    The plaintext goes only into its keyed digest. Unlike `verify_vault_files`, this appends no ledger entry.
    """
    try:
        _decrypt_copy(storage, file, vault_keys, len)
    except CorruptFileError:
        return False
    return True


def _decrypt_file(file: VaultFile, write_plaintext: Callable[[bytes], int]) -> None:
    _decrypt_copy(storages["vault"], file, VaultKeys.load(), write_plaintext)


def _decrypt_copy(
    storage: Storage, file: VaultFile, vault_keys: VaultKeys, write_plaintext: Callable[[bytes], int]
) -> None:
    hasher = create_keyed_hash(vault_keys.fingerprint_key, str(file.cohort_id))

    def write_chunk(chunk: bytes) -> int:
        hasher.update(chunk)
        return write_plaintext(chunk)

    try:
        stored_file = storage.open(file.stored_as)
    except FileNotFoundError:
        raise CorruptFileError("is missing") from None
    with stored_file:
        # An S3 object is downloaded here, so that an outage is not misreported as corruption.
        ciphertext = stored_file.file
        try:
            pyrage.decrypt_io(ciphertext, SimpleNamespace(write=write_chunk, flush=lambda: None), vault_keys.identities)
        except (pyrage.DecryptError, OSError):
            raise CorruptFileError("is damaged, or no vault key decrypts it") from None
    if file.digest and file.digest != hasher.hexdigest():
        raise CorruptFileError("does not match the accepted digest")


def _reencrypt_file(file: VaultFile) -> None:
    encryptor = StreamEncryptor(file.path)
    # As in a deposit, a row references the new file before it exists. After the swap, that row references the old file.
    temporary_row = VaultFile.objects.create(path=file.path, size=file.size, stored_as=generate_file_name())
    temporary_rows = VaultFile.objects.filter(pk=temporary_row.pk)
    try:
        _decrypt_file(file, encryptor.write)
        store_upload(encryptor.finish(), temporary_row.stored_as)
        with ledger.write_transaction():
            if _filter_unchanged_file(file).update(stored_as=temporary_row.stored_as):
                temporary_rows.update(stored_as=file.stored_as)
    finally:
        encryptor.abort()
        delete_files(temporary_rows)
