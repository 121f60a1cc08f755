"""Storing and deleting encrypted vault files. A `VaultFile` row references each file for as long as it may exist."""

import secrets
from datetime import timedelta

from django.core.files import File
from django.core.files.storage import storages
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from registry.models import Cohort, VaultFile
from registry.vault.storage import get_storage_error_types
from registry.vault.upload_encryption import EncryptedUpload, NotStoredError


def generate_file_name() -> str:
    return f"{secrets.token_hex(16)}.age"


def store_upload(upload: EncryptedUpload, name: str) -> None:
    """Save `upload` to the vault as `name` and close it. Raise NotStoredError on a storage error."""
    try:
        with upload:
            storages["vault"].save(name, File(upload.file))
    except get_storage_error_types() as error:
        raise NotStoredError(error) from error


def delete_unreferenced_files() -> None:
    """Delete the files of rejected, destroyed and abandoned deposits. Also runs periodically, to
    recover from crashes.
    """
    delete_files(VaultFile.objects.filter(cohort__state__in=[Cohort.State.REJECTED, Cohort.State.DESTROYED]))
    delete_files(VaultFile.objects.filter(cohort=None, created_at__lt=timezone.now() - timedelta(days=1)))


def discard_files(files: QuerySet[VaultFile]) -> None:
    """Detach `files` from their cohort, and delete them and their rows once the transaction commits."""
    detached_files = VaultFile.objects.filter(pk__in=list(files.values_list("pk", flat=True)))
    if detached_files.update(cohort=None):
        transaction.on_commit(lambda: delete_files(detached_files), robust=True)


def delete_files(files: QuerySet[VaultFile]) -> None:
    for file in files.exclude(stored_as=""):
        storages["vault"].delete(file.stored_as)
        files.filter(pk=file.pk).update(stored_as="")
    files.filter(cohort=None, stored_as="").delete()
