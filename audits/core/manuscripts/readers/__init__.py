"""Parsing of a manuscript's bytes into a `Document`. The format is detected from the content, not the file name."""

import io
import re
import zipfile

from audits.core.manuscripts.document import Document
from registry.core.base.errors import InputError, Problem

MAX_EXPANDED_BYTES = 200 * 2**20
FORMATS_HINT = "Send a DOCX, PDF, JATS XML, text, CSV or Excel file."

_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_XML_START_PATTERN = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|html|article|pmc-articleset)", re.IGNORECASE)


def read_document(content: bytes) -> Document:
    """Parse `content`. Raise InputError if its format is unsupported, or it has no text.

    Each reader is imported on use, because importing all their libraries takes longer than parsing.
    """
    if b"%PDF-" in content[:1024]:
        from audits.core.manuscripts.readers.pdf import read_pdf

        return read_pdf(content)
    if content.startswith(b"PK\x03\x04"):
        return _read_archive(content)
    if content.startswith(_COMPOUND_FILE_SIGNATURE) and "Workbook".encode("utf-16-le") in content:
        from audits.core.manuscripts.readers.workbook import read_workbook

        return read_workbook(content)
    if content.startswith((_COMPOUND_FILE_SIGNATURE, b"{\\rtf")):
        message = "The file is a legacy Word or RTF document, or is password-protected."
        raise InputError(Problem("unsupported-format", message, "Save it as DOCX or PDF, without a password."))
    text = _decode_text(content)
    if _XML_START_PATTERN.match(text):
        from audits.core.manuscripts.readers.jats import read_jats

        return read_jats(content)
    from audits.core.manuscripts.readers.text import read_text

    return read_text(text)


def _read_archive(content: bytes) -> Document:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        member_names = archive.namelist()
        expanded_size = sum(member.file_size for member in archive.infolist())
        is_spreadsheet = "mimetype" in member_names and b"spreadsheet" in archive.open("mimetype").read(100)
    if expanded_size > MAX_EXPANDED_BYTES:
        message = f"The file expands to more than {MAX_EXPANDED_BYTES // 2**20} MiB."
        raise InputError(Problem("too-large", message, "Remove its images, or save it as PDF."))
    if any(name.startswith("word/") for name in member_names):
        from audits.core.manuscripts.readers.word import read_docx

        return read_docx(content)
    if is_spreadsheet or any(name.startswith("xl/") for name in member_names):
        from audits.core.manuscripts.readers.workbook import read_workbook

        return read_workbook(content)
    raise InputError(Problem("unsupported-format", "The file is an archive, and not a document.", FORMATS_HINT))


def _decode_text(content: bytes) -> str:
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return content.decode("utf-16")
    if re.search(rb"[\x00\x01\x04-\x06\x0e-\x19]", content):
        raise InputError(Problem("unsupported-format", "The file is an image or other binary data.", FORMATS_HINT))
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
