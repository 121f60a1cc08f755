"""The production settings with a temporary data directory. Set DATABASE_URL to run the tests on PostgreSQL."""

import atexit
import os
import shutil
import tempfile
from unittest import mock

_data_directory = tempfile.mkdtemp(prefix="prespec-tests-")
atexit.register(shutil.rmtree, _data_directory, ignore_errors=True)
_environment = {name: value for name, value in os.environ.items() if not name.startswith(("PRESPEC_", "REDIS_"))}
with mock.patch.dict(os.environ, _environment | {"PRESPEC_HOME": _data_directory}, clear=True):
    from prespec.settings import *  # noqa: F403
    from prespec.settings import DATABASES, HOME, INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # Use a database file, so that threads contend for its lock as they do in production.
    DATABASES["default"]["TEST"] = {"NAME": HOME / "tests.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
