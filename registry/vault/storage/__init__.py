"""Storage backends for encrypted vault files and persisted checkpoints."""

from django.core.files.storage import storages


def get_storage_error_types() -> tuple[type[Exception], ...]:
    """Return the exception types that the vault's backend raises if it is full or unreachable, or a file is missing."""
    return (OSError, *getattr(storages["vault"], "errors", ()))
