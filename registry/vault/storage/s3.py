"""The S3 storage backend of the vault."""

from operator import attrgetter

from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from s3transfer.exceptions import RetriesExceededError
from storages.backends.s3 import S3Storage


class BucketStorage(S3Storage):
    errors = (Boto3Error, BotoCoreError, ClientError, RetriesExceededError)
    """The exception types that this backend raises instead of OSError."""
    client_config = Config(connect_timeout=5, read_timeout=60, retries={"mode": "standard", "total_max_attempts": 3})
    max_memory_size = 16 * 2**20
    """The download size in bytes above which ciphertext is spooled to disk. The default is unlimited."""

    def delete(self, name: str) -> None:
        """Delete all versions of `name`. In a versioned bucket, a plain delete only adds a marker and
        retains the data.
        """
        key = self._normalize_name(name)
        if self.bucket.Object(key).delete().get("DeleteMarker"):
            # Delete the latest marker last, so that an interruption cannot restore the file.
            for version in sorted(self.bucket.object_versions.filter(Prefix=key), key=attrgetter("is_latest")):
                if version.key == key:
                    version.delete()
