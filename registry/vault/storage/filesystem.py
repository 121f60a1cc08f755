"""The filesystem storage backend of the vault."""

import os

from django.core.files import File
from django.core.files.storage import FileSystemStorage


class DiskStorage(FileSystemStorage):
    """A filesystem storage that fsyncs each file and its directory before the referencing row can commit."""

    def _save(self, name: str, content: "File[bytes]") -> str:
        name = super()._save(name, content)  # type: ignore[misc]
        for path in (self.path(name), self.location):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        return name
