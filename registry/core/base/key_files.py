"""Atomic reading and writing of secret key files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile


def create_key_file(path: Path, text: str) -> None:
    """Atomically write `text` to `path` with owner-only permissions. Do nothing if `path` exists."""
    if not path.exists():
        with _write_temporary_file(path, [text]) as temporary_path, suppress(FileExistsError):
            path.hardlink_to(temporary_path)


def replace_key_file(path: Path, keys: Iterable[str]) -> None:
    """Atomically replace `path` with `keys`. A concurrent reader gets either the old keys or the new."""
    with _write_temporary_file(path, keys) as temporary_path:
        temporary_path.replace(path)


@contextmanager
def _write_temporary_file(path: Path, keys: Iterable[str]) -> Iterator[Path]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent, delete=False) as temporary_file:
        try:
            temporary_file.writelines(f"{key}\n" for key in keys)
            temporary_file.flush()
            os.fsync(temporary_file.fileno())
            yield Path(temporary_file.name)
        finally:
            Path(temporary_file.name).unlink(missing_ok=True)
    # The directory entry must be durable before any data is encrypted with the key.
    directory_fd = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_fd)
    finally:
        os.close(directory_fd)


def read_keys(path: Path) -> list[str]:
    """Return the keys in `path`, one per line. The first is active; the others are retired but still decrypt."""
    return path.read_text().split()
