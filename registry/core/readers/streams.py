"""Byte and line streams that enforce the input size limits."""

import bz2
import codecs
import io
import lzma
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from isal import igzip, isal_zlib

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.readers import limits

BLOCK_CHARACTERS = 2**18
_DECOMPRESSORS: tuple[tuple[bytes, Callable[[BinaryIO], Any]], ...] = (
    (b"\x1f\x8b", igzip.open),
    (b"BZh[1-9]1AY&SY", bz2.open),
    (b"\xfd7zXZ\x00", lzma.open),
)
_DECOMPRESSION_ERRORS: Any = (OSError, EOFError, isal_zlib.error, lzma.LZMAError)
ENCODING_HINT = "Save the file as UTF-8: in Excel, as 'CSV UTF-8' or .xlsx; in R, with fileEncoding = 'UTF-8'."
# Allow for an empty line after every row, which Python's csv module writes on Windows.
MAX_LINES = 2 * limits.MAX_ROWS + 1000


@contextmanager
def open_bytes(file: File) -> Iterator[BinaryIO]:
    with file.open() as stream:
        if get_stream_size(stream) > limits.MAX_FILE_BYTES:
            raise limits.make_size_error(file.name, limits.MAX_FILE_BYTES, "bytes", "Compress the file with gzip.")
        yield stream


def get_stream_size(stream: BinaryIO) -> int:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    return size


def starts_with(stream: BinaryIO, magic: bytes) -> bool:
    prefix = stream.read(len(magic))
    stream.seek(0)
    return prefix == magic


def make_encoding_error(file_name: str) -> InputError:
    return InputError(Problem("not-utf-8", "The file is not valid UTF-8 text.", ENCODING_HINT, file_name))


def make_damaged_file_error(file_name: str) -> InputError:
    return InputError(
        Problem("damaged-file", "The file is corrupt or truncated.", "Copy or download it again.", file_name)
    )


def _open_decompressed(stream: BinaryIO) -> BinaryIO:
    """Return a stream of the content of `stream`, which is `stream` itself unless it is gzip, bzip2 or xz data."""
    stream.seek(0)
    prefix = stream.read(10)
    stream.seek(0)
    return next((open_stream(stream) for magic, open_stream in _DECOMPRESSORS if re.match(magic, prefix)), stream)


def read_prefix(file_name: str, stream: BinaryIO, size: int) -> bytes:
    """Return the first `size` bytes of the content of `stream`, decompressed if necessary."""
    try:
        return _open_decompressed(stream).read(size)
    except _DECOMPRESSION_ERRORS:
        raise make_damaged_file_error(file_name) from None
    finally:
        stream.seek(0)


def decompress_in_memory(file_name: str, stream: BinaryIO) -> BinaryIO:
    """Return a stream of the content of `stream` that supports fast random access."""
    if (decompressed_stream := _open_decompressed(stream)) is stream:
        return stream
    buffer = io.BytesIO()
    try:
        while chunk := decompressed_stream.read(2**22):
            buffer.write(chunk)
            if buffer.tell() > (limit := limits.compute_uncompressed_limit(stream.tell())):
                raise limits.make_size_error(file_name, limit, "uncompressed bytes")
    except _DECOMPRESSION_ERRORS:
        raise make_damaged_file_error(file_name) from None
    buffer.seek(0)
    return buffer


class TextBlock(NamedTuple):
    """Consecutive lines of a text file, each of which ends in a newline."""

    first_line: int
    text: str

    def iter_lines(self) -> Iterator[tuple[int, str]]:
        # `find` is several times faster than `split` on the long lines of a matrix.
        line_number, start, text = self.first_line, 0, self.text
        while (end := text.find("\n", start)) >= 0:
            yield line_number, text[start:end]
            line_number, start = line_number + 1, end + 1


class LineReader:
    """Iterable of (line number, text) for a plain or compressed text file. Each iteration restarts at line 1."""

    def __init__(self, name: str, stream: BinaryIO, encoding: str | None = None) -> None:
        self.name = name
        self._raw_stream = stream
        self._encoding = None if encoding is None or codecs.lookup(encoding).name.startswith("utf-8") else encoding
        if self._encoding and read_prefix(name, stream, len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            raise self._make_encoding_error()
        self._text = io.TextIOWrapper(_open_decompressed(stream), encoding=self._encoding or "utf-8-sig")

    def __iter__(self) -> Iterator[tuple[int, str]]:
        return chain.from_iterable(map(TextBlock.iter_lines, self.iter_blocks()))

    def iter_blocks(self) -> Iterator[TextBlock]:
        try:
            yield from self._iter_checked_blocks()
        except UnicodeError:
            raise self._make_encoding_error() from None
        except _DECOMPRESSION_ERRORS:
            raise make_damaged_file_error(self.name) from None

    def _iter_checked_blocks(self) -> Iterator[TextBlock]:
        self._text.seek(0)
        line_count = character_count = 0
        while text := self._text.read(BLOCK_CHARACTERS):
            last_line_start = text.rfind("\n") + 1
            text += self._text.readline(limits.MAX_LINE_CHARACTERS + 1)
            if len(text) - last_line_start > limits.MAX_LINE_CHARACTERS:
                raise limits.make_size_error(self.name, limits.MAX_LINE_CHARACTERS, "characters in a line")
            if "\0" in text:
                message = "The file contains NUL characters, so it is not UTF-8 plain text."
                line_number = line_count + 1 + text.count("\n", 0, text.index("\0"))
                raise InputError(Problem("not-utf-8", message, ENCODING_HINT, self.name, line_number))
            # Base the limit on the bytes read so far, not the file size, to reject a large decompression bomb early.
            character_count += len(text)
            if character_count > (limit := limits.compute_uncompressed_limit(self._raw_stream.tell())):
                raise limits.make_size_error(self.name, limit, "uncompressed bytes")
            block = TextBlock(line_count + 1, text if text.endswith("\n") else f"{text}\n")
            line_count += block.text.count("\n")
            if line_count > MAX_LINES:
                raise limits.make_size_error(self.name, limits.MAX_ROWS, "rows")
            yield block

    def _make_encoding_error(self) -> InputError:
        if self._encoding:
            message = f"The file is not {self._encoding} text, which cohort.yaml declares."
            hint = "Correct `encoding`. It applies to all of the cohort's text files."
            return InputError(Problem("wrong-encoding", message, hint, self.name))
        (problem,) = make_encoding_error(self.name).problems
        hint = f"{problem.mend} Alternatively, declare a cohort's `encoding` in cohort.yaml, such as windows-1252."
        return InputError(replace(problem, mend=hint))

    def read_first_line(self) -> str:
        """Return the first non-blank line, stripped, or "" if there is none."""
        return next((line.strip() for _, line in self if line.strip()), "")

    def close(self) -> None:
        self._text.close()
