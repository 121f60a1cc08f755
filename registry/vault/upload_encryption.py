"""Streaming encryption of uploaded cohort files. The web process has only the public key and stores no plaintext."""

import logging
import os
import posixpath
import shutil
import threading
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from tempfile import TemporaryFile
from typing import IO, Any

import pyrage
from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler, MemoryFileUploadHandler

from registry import keys
from registry.core.base.errors import InputError, Problem

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 2 * 2**30


class NotStoredError(OSError):
    """The disk is full, or the vault cannot be reached. The message is safe to show, and the cause is logged."""

    def __init__(self, cause: Exception | None) -> None:
        super().__init__("The upload could not be stored. Nothing was deposited. Contact the operator, then retry.")
        logger.error("An upload could not be stored: %s", cause)


class EncryptedUpload(UploadedFile):
    """An encrypted upload. Reading it returns ciphertext; `size` and `checksum` describe the plaintext."""

    checksum = 0


def get_upload_identity(file: UploadedFile) -> tuple[str | None, int | None, int]:
    """Return the name, size and CRC-32 of `file`, which distinguish a retried upload from an edited one."""
    if isinstance(file, EncryptedUpload):
        return file.name, file.size, file.checksum
    checksum = reduce(lambda crc, chunk: zlib.crc32(chunk, crc), file.chunks(), 0)
    file.seek(0)
    return file.name, file.size, checksum


def index_uploads_by_path(files: Sequence[Any], paths: Sequence[str] = ()) -> dict[str, EncryptedUpload]:
    """Return `files` keyed by `paths`, or by file name if `paths` is empty. Multipart file names lose their
    directories.
    """
    if paths and len(paths) != len(files):
        message = f"`paths` has {len(paths)} entries, but `files` has {len(files)}."
        raise InputError(Problem("bad-path", message, "Give one path for each file, in order.", key="paths"))
    names = [posixpath.normpath(path) for path in paths or (file.name for file in files)]
    if duplicate_names := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            Problem("bad-path", f"Two files are named '{duplicate_names[0]}'.", "Rename one.", key="files")
        )
    return dict(zip(names, files, strict=True))


class StreamEncryptor:
    """A writable stream that encrypts its input. pyrage reads from a stream, so it runs in a thread behind a pipe."""

    def __init__(self, name: str) -> None:
        self._name, self._size, self._checksum = name, 0, 0
        recipient = keys.load_recipient()
        # An unnamed file is removed even if the process dies. /tmp is avoided because it may be a tmpfs.
        try:
            self._ciphertext = TemporaryFile(dir=settings.HOME)  # noqa: SIM115
        except OSError as error:
            raise NotStoredError(error) from error
        read_descriptor, write_descriptor = os.pipe()
        self._pipe = os.fdopen(write_descriptor, "wb")
        arguments = (os.fdopen(read_descriptor, "rb"), _CiphertextWriter(self._ciphertext), recipient)
        self._thread = threading.Thread(target=_encrypt_pipe, args=arguments, daemon=True)
        self._output = arguments[1]
        self._thread.start()

    def write(self, data: bytes) -> int:
        self._size += len(data)
        self._checksum = zlib.crc32(data, self._checksum)
        if self._size > MAX_FILE_BYTES:
            raise InputError(
                Problem("too-large", "The file exceeds the size limit of 2 GB.", "Compress it with gzip.", self._name)
            )
        # A broken pipe means that encryption failed; `finish` raises the cause.
        with suppress(BrokenPipeError):
            self._pipe.write(data)
        return len(data)

    def finish(self) -> EncryptedUpload:
        self._close_pipe()
        if not self._output.is_complete:
            self.abort()
            raise NotStoredError(self._output.error)
        self._ciphertext.seek(0)
        upload = EncryptedUpload(self._ciphertext, self._name, size=self._size)
        upload.checksum = self._checksum
        return upload

    def abort(self) -> None:
        self._close_pipe()
        with suppress(OSError):
            self._ciphertext.close()

    def _close_pipe(self) -> None:
        with suppress(BrokenPipeError):
            self._pipe.close()
        self._thread.join()


class _CiphertextWriter:
    """A file wrapper that records write errors, because pyrage ignores an error in the last write."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.error: OSError | None = None
        self.is_complete = False

    def write(self, data: bytes) -> int:
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            self.error = error
            raise
        return len(data)

    def flush(self) -> None:
        """Do nothing, because `write` already flushes."""


def _encrypt_pipe(source: IO[bytes], output: _CiphertextWriter, recipient: Any) -> None:
    with source, suppress(OSError, pyrage.EncryptError):
        pyrage.encrypt_io(source, output, [recipient])
        output.is_complete = output.error is None


def encrypt_stream(name: str, stream: IO[bytes]) -> EncryptedUpload:
    """Encrypt `stream` as an upload called `name`, for files that do not arrive over HTTP."""
    encryptor = StreamEncryptor(name)
    try:
        shutil.copyfileobj(stream, encryptor)
    except BaseException:
        encryptor.abort()
        raise
    return encryptor.finish()


class SmallUploadHandler(MemoryFileUploadHandler):
    """The in-memory handler for all requests except deposits. It raises where Django's silently drops
    oversized files.
    """

    def handle_raw_input(self, *args: Any, **kwargs: Any) -> None:
        super().handle_raw_input(*args, **kwargs)
        if not self.activated:
            raise RequestDataTooBig("The files exceed settings.FILE_UPLOAD_MAX_MEMORY_SIZE.")


class EncryptingUploadHandler(FileUploadHandler):
    """A handler that encrypts uploads. It must be the request's only handler, installed before the body is read."""

    chunk_size = 2**20
    _encryptor: StreamEncryptor | None = None

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        self._encryptor = StreamEncryptor(self.file_name or "")

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        assert self._encryptor
        self._encryptor.write(raw_data)

    def file_complete(self, file_size: int) -> EncryptedUpload:
        assert self._encryptor
        encryptor, self._encryptor = self._encryptor, None
        return encryptor.finish()

    def upload_interrupted(self) -> None:
        if self._encryptor:
            self._encryptor.abort()

    def __del__(self) -> None:
        # Django does not notify handlers when reading the request raises an exception.
        self.upload_interrupted()
