"""The zip container of a bundle. Members are read in memory and never extracted to disk."""

import io
import zipfile
import zlib
from collections.abc import Mapping

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File

MAX_BYTES = 256 * 2**20
MAX_MEMBERS = 2000

_CENTRAL_DIRECTORY_SIGNATURE = b"PK\x01\x02"
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    RuntimeError,
    ValueError,
    OverflowError,
)


def pack_archive(files: Mapping[str, bytes]) -> bytes:
    """Return a deterministic zip archive of `files`, keyed by member name."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unpack_archive(file: File) -> list[tuple[str, bytes]]:
    """Return the name and content of each member of `file`, as a list because a zip can repeat a name."""
    with file.open() as stream:
        content = stream.read(MAX_BYTES + 1)
    try:
        return _read_members(content, file.name)
    except InputError:
        raise
    except _CORRUPTION_ERRORS:
        raise _make_bundle_error("The file is not a zip file, or is corrupt.", file.name) from None


def _read_members(content: bytes, file_name: str) -> list[tuple[str, bytes]]:
    size_error = _make_bundle_error(
        f"The archive exceeds the bundle limits ({MAX_MEMBERS} files, {MAX_BYTES >> 20} MiB).", file_name
    )
    # Counted before zipfile parses the directory, which could list millions.
    if len(content) > MAX_BYTES or content.count(_CENTRAL_DIRECTORY_SIGNATURE) > MAX_MEMBERS:
        raise size_error
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [member for member in archive.infolist() if member.file_size or not member.filename.endswith("/")]
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise size_error
        # zipfile can bound the output size of deflate, but not of the other compression methods.
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise _make_bundle_error(
                "The archive uses an unsupported compression method: it must be stored or deflate.", file_name
            )
        return [(member.orig_filename, _decompress_member(archive, member)) for member in members]


def _decompress_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as stream:
        # Without a size, `read` would decompress the whole stream before truncating it to the declared size.
        return stream.read(member.file_size + 1)


def _make_bundle_error(message: str, file_name: str) -> InputError:
    return InputError(Problem("not-a-bundle", message, "Download the study's bundle.zip again.", file_name))
