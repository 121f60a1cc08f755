"""File sources: the local disk, or an upload, whose files can reference only other files in the same upload."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

from registry.core.base.errors import InputError, Problem


class File(Protocol):
    @property
    def name(self) -> str:
        """Return the file name to use in error messages."""

    def open(self) -> BinaryIO:
        """Return a new, seekable binary stream of the file's content."""

    def resolve_sibling(self, path: str) -> "File":
        """Return the file at `path`, relative to this file's directory."""


@dataclass(frozen=True)
class DiskFile:
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    def open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "not a valid path"
            raise InputError(
                Problem(
                    "unreadable-file", f"The file cannot be opened ({cause.lower()}).", "Check the path.", self.name
                )
            ) from error

    def resolve_sibling(self, path: str) -> "DiskFile":
        return DiskFile(self.path.parent / path)


@dataclass(frozen=True)
class UploadedFile:
    """A file in an upload, identified by its relative POSIX path."""

    name: str
    upload: Mapping[str, Callable[[], BinaryIO]]

    def open(self) -> BinaryIO:
        if self.name not in self.upload:
            raise InputError(
                Problem("unreadable-file", "The file is not in the upload.", "Add it to the upload.", self.name)
            )
        return self.upload[self.name]()

    def resolve_sibling(self, path: str) -> "UploadedFile":
        return UploadedFile(posixpath.normpath(posixpath.join(posixpath.dirname(self.name), path)), self.upload)


@contextmanager
def open_output_directory(output_directory: Path) -> Iterator[Path]:
    """Create `output_directory`, and convert an OSError raised in the block to an InputError."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        yield output_directory
    except OSError as error:
        message = f"The directory cannot be written to ({(error.strerror or 'unknown cause').lower()})."
        hint = "Choose another output directory."
        raise InputError(Problem("unwritable-folder", message, hint, str(output_directory))) from error
