import io
import random

import pytest

from registry.vault.storage.s3 import BucketStorage

pytestmark = pytest.mark.services


@pytest.fixture
def vault(servers, monkeypatch):
    variables = servers.s3.create_bucket()
    for name, value in (variables | {"NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    storage = BucketStorage(bucket_name=variables["PRESPEC_S3_BUCKET"], location="vault")
    yield storage
    storage.connection.meta.client.close()


def test_multipart_file_round_trips(vault):
    data = random.Random(1).randbytes(20 * 2**20)
    vault.save("large.age", io.BytesIO(data))
    with vault.open("large.age") as stored_file:
        assert (stored_file.size, b"".join(stored_file.chunks()) == data) == (len(data), True)


def test_delete_removes_all_object_versions(vault):
    vault.bucket.Versioning().enable()
    for name in ("a.age", "a.age", "b.age"):
        vault.save(name, io.BytesIO(b"ciphertext"))
    vault.delete("a.age")
    assert [version.key for version in vault.bucket.object_versions.all()] == ["vault/b.age"]
