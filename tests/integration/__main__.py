"""The `make test-services` entry point: runs this directory's tests, and the non-browser database tests on PostgreSQL.

The tests in this directory start their own servers, because they also stop them.
"""

import os
import subprocess
import sys

from tests.integration.servers import PostgreSQL, run_servers

PYTEST_ARGUMENTS = ["-m", "services or (database and not browser)", "--numprocesses", "2", "--dist", "loadgroup"]

with run_servers(PostgreSQL) as (postgresql,):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "tests.integration.pytest_plugin",
        *PYTEST_ARGUMENTS,
        *sys.argv[1:],
    ]
    result = subprocess.run(command, env=os.environ | {"DATABASE_URL": postgresql.build_url("postgres")}, check=False)
sys.exit(result.returncode)
