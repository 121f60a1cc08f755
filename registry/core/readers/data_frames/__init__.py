"""Readers for the binary data files of R, Stata, SPSS, SAS and AnnData.

Each reads from memory and evaluates nothing. Its module and library are imported only for a file in that format.
"""

import re
from typing import BinaryIO

from registry.core.base.errors import InputError, Problem
from registry.core.readers.data_frames.frame import Frame, FrameRequest
from registry.core.readers.streams import decompress_in_memory, read_prefix

__all__ = ["FrameRequest", "read_frame"]

MAGIC_LENGTH = 32
_MAGIC_BY_FORMAT = {
    "R": rb"RD[XAB][23]\n|X\n\x00\x00\x00[\x02\x03]|B\n[\x02\x03]\x00\x00\x00|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "AnnData": rb"\x89HDF\r\n\x1a\n",
}


def read_frame(stream: BinaryIO, request: FrameRequest) -> Frame | None:
    """Return the table in `stream` that `request` describes, or None if the file is in none of these formats."""
    prefix = read_prefix(request.file_name, stream, MAGIC_LENGTH)
    file_format = next((name for name, magic in _MAGIC_BY_FORMAT.items() if re.match(magic, prefix)), None)
    if file_format is None:
        return None
    try:
        return _read_format(file_format, decompress_in_memory(request.file_name, stream), request)
    except (InputError, ImportError):
        raise
    except Exception:  # noqa: BLE001 - the libraries raise many types on corrupt input, and their text may quote cells
        message = f"The {file_format} file is corrupt, truncated or in an unsupported version."
        hint = "Save it again with a current version, or export it as CSV. If it is not UTF-8, set `encoding`."
        raise InputError(Problem("damaged-file", message, hint, request.file_name)) from None


def _read_format(file_format: str, stream: BinaryIO, request: FrameRequest) -> Frame:
    if file_format == "R":
        from registry.core.readers.data_frames.r_data import read_r_frame

        return read_r_frame(stream, request)
    if file_format == "AnnData":
        from registry.core.readers.data_frames.h5ad import read_h5ad_frame

        return read_h5ad_frame(stream, request)
    from registry.core.readers.data_frames.readstat import read_readstat_frame

    return read_readstat_frame(file_format, stream, request)
