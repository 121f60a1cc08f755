import errno
import io
import threading
import tracemalloc

import pyrage
import pytest
from django.conf import settings
from django.http.multipartparser import MultiPartParser
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart

from registry import keys
from registry.core.base.errors import InputError
from registry.core.base.key_files import read_keys
from registry.vault import upload_encryption
from tests.support import clients, factories

CSV_BYTES = b"patient,outcome\nP1,relapse\n" * 20_000


def decrypt_upload(upload):
    identity = pyrage.x25519.Identity.from_str(read_keys(settings.WORKER_KEYS_DIR / keys.IDENTITY_KEY_FILE_NAME)[0])
    with upload:
        return pyrage.decrypt(upload.read(), [identity])


def parse_multipart(body):
    request_meta = {"CONTENT_TYPE": MULTIPART_CONTENT, "CONTENT_LENGTH": len(body)}
    return MultiPartParser(request_meta, io.BytesIO(body), [upload_encryption.EncryptingUploadHandler()]).parse()[1]


def build_multipart_body(*contents):
    return encode_multipart(BOUNDARY, {"files": [io.BytesIO(content) for content in contents]})


def test_each_uploaded_file_is_encrypted_to_vault_key():
    files = parse_multipart(build_multipart_body(CSV_BYTES, b"")).getlist("files")
    assert [file.size for file in files] == [len(CSV_BYTES), 0]
    assert b"relapse" not in files[0].read()
    files[0].seek(0)
    assert [decrypt_upload(file) for file in files] == [CSV_BYTES, b""]


def test_encryption_needs_no_private_key(settings, tmp_path):
    settings.WORKER_KEYS_DIR = tmp_path
    with upload_encryption.encrypt_stream("rows.csv", io.BytesIO(CSV_BYTES)) as upload:
        assert upload.read(21) == b"age-encryption.org/v1"


def test_truncated_upload_yields_no_file_and_leaks_no_thread():
    thread_count = threading.active_count()
    assert not parse_multipart(build_multipart_body(CSV_BYTES)[: len(CSV_BYTES) // 2])
    assert threading.active_count() == thread_count


@pytest.mark.parametrize("free_bytes", [0, 100_000, len(CSV_BYTES)], ids=["at once", "midway", "on the last write"])
def test_full_disk_raises_error(monkeypatch, free_bytes):
    class LimitedDisk(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > free_bytes:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    monkeypatch.setattr(upload_encryption, "TemporaryFile", lambda **_: LimitedDisk())
    with pytest.raises(OSError, match="could not be stored"):
        upload_encryption.encrypt_stream("rows.csv", io.BytesIO(CSV_BYTES))


def test_oversized_file_is_rejected_while_streaming(monkeypatch):
    monkeypatch.setattr(upload_encryption, "MAX_FILE_BYTES", 1000)
    source = io.BytesIO(CSV_BYTES)
    with pytest.raises(InputError, match=r"rows\.csv: The file exceeds the size limit"):
        upload_encryption.encrypt_stream("rows.csv", source)
    assert source.tell() < len(CSV_BYTES)


def test_memory_use_is_independent_of_file_size():
    body = build_multipart_body(bytes(2**26))
    tracemalloc.start()
    try:
        parse_multipart(body)["files"].close()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2**23


@pytest.mark.django_db
def test_oversized_form_upload_returns_400(settings):
    settings.FILE_UPLOAD_MAX_MEMORY_SIZE = 1000
    user = factories.make_signature().team.members.get()
    response = clients.make_session_client(user).post(
        "/signatures/new/", clients.build_upload_data({"weights.csv": bytes(2000)})
    )
    assert (response.status_code, b"too large" in response.content) == (400, True)
