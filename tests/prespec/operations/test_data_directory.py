import os
from unittest import mock

import pytest

from prespec.operations import data_directory


@pytest.fixture(autouse=True)
def environment(tmp_path):
    with mock.patch.dict(os.environ, {"HOME": str(tmp_path)}, clear=True):
        yield


@pytest.mark.parametrize("is_named", [True, False])
def test_latest_demo_is_found_and_separate_from_data_directory(tmp_path, is_named):
    os.environ["PRESPEC_HOME"] = str(tmp_path / "home") if is_named else ""
    assert data_directory.find_demo_directory() is None
    for output_name in ("first", "second"):
        demo_directory = data_directory.choose_demo_directory(tmp_path / output_name)
        demo_directory.mkdir(parents=True, exist_ok=True)
        assert data_directory.find_demo_directory().resolve() == demo_directory != data_directory.get_data_directory()


def test_existing_registry_takes_precedence_over_demo(tmp_path):
    os.environ["PRESPEC_HOME"] = str(tmp_path)
    data_directory.choose_demo_directory(tmp_path / "out").mkdir()
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys" / "ledger.key").touch()
    assert data_directory.find_demo_directory() is None
    assert data_directory.choose_demo_directory(tmp_path / "out") == tmp_path / "out" / ".registry"


def test_demo_ignores_database_environment_variables(tmp_path):
    os.environ.update(PRESPEC_HOME=str(tmp_path / "real"), DATABASE_URL="sqlite:///real", PRESPEC_S3_BUCKET="real")
    data_directory.configure_demo_environment(data_directory.choose_demo_directory(tmp_path / "out"))
    assert not any("real" in value.replace(str(tmp_path), "") for value in os.environ.values())
    assert not (tmp_path / "real").exists()
