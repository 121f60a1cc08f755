"""A `prespec serve` subprocess for tests."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PRESPEC_EXECUTABLE = Path(sys.executable).with_name("prespec")
_CREATE_CUSTODIAN_SCRIPT = """
from registry.actions.tokens import create_token
user = User.objects.create(email="custodian@example.org", name="Custodian", is_custodian=True)
print(create_token(actor=user, name="tests")[1])
"""


@dataclass
class ServerProcess:
    process: subprocess.Popen
    url: str
    environment: dict

    def make_custodian_headers(self):
        command = [PRESPEC_EXECUTABLE, "manage", "shell", "--command", _CREATE_CUSTODIAN_SCRIPT]
        token = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=True).stdout
        return {"Authorization": f"Bearer {token.split()[-1]}"}

    def read_peak_megabytes(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


@contextmanager
def run_server(data_directory, **variables):
    """Run a server on `data_directory` in demo mode, in which a custodian needs no second factor.

    `variables` are added to its environment.
    """
    environment = {"PATH": os.environ["PATH"], "PRESPEC_HOME": str(data_directory), "PRESPEC_DEMO": "true"} | variables
    with subprocess.Popen(
        [PRESPEC_EXECUTABLE, "serve", "--port", "0"], env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield ServerProcess(process, re.search(r"http://\S+/", process.stdout.readline())[0], environment)
        finally:
            process.terminate()
