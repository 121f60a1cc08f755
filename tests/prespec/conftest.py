import shutil

import pytest


@pytest.fixture
def data_directory(transactional_db, settings, tmp_path):
    """Return a data directory with a per-test vault, checkpoints and keys, which the test may corrupt."""
    directory = tmp_path / "home"
    settings.KEYS_DIR = shutil.copytree(settings.KEYS_DIR, directory / "keys")
    settings.WORKER_KEYS_DIR = shutil.copytree(settings.WORKER_KEYS_DIR, directory / "worker-keys")
    settings.STORAGES = settings.STORAGES | {
        name: settings.STORAGES[name] | {"OPTIONS": {"location": directory / name}} for name in ("vault", "checkpoints")
    }
    return directory
