"""The archive of a simulated registry that Prespec 0.1.0 wrote."""

import tarfile
from pathlib import Path

ARCHIVE_PATH = Path(__file__).parents[1] / "compatibility" / "version_1" / "registry.tar.xz"


def extract_version_1_registry(directory):
    with tarfile.open(ARCHIVE_PATH) as archive:
        # Python 3.11.2, which Debian 12 ships, has no `filter` parameter and no `data_filter`.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(directory)
