import subprocess
import sys
import time

import httpx
import pytest

from tests.support.factories import make_cohort_files
from tests.support.server_process import PRESPEC_EXECUTABLE, run_server


def wait_for_deposit(client, cohort):
    deadline = time.monotonic() + 120
    while (state := client.get(f"cohorts/{cohort}/").json()["state"]) == "uploaded" and time.monotonic() < deadline:
        time.sleep(0.3)
    return state


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the server's memory from /proc")
def test_embedded_server_processes_large_upload_in_constant_memory(tmp_path):
    large_file = tmp_path / "large.csv"
    with large_file.open("wb") as file:
        file.truncate(200 * 2**20)
    with (
        run_server(tmp_path / "home") as service,
        httpx.Client(base_url=f"{service.url}api/v1/", timeout=120) as client,
    ):
        files = [("files", pair) for pair in make_cohort_files().items()]
        assert client.get("studies/").json()["results"] == []
        initial_peak_megabytes = service.read_peak_megabytes()
        with large_file.open("rb") as stream:
            assert client.post("cohorts/", files=[("files", stream)]).status_code == 401
            client.headers.update(service.make_custodian_headers())
            response = client.post("cohorts/", files=[*files, ("files", stream)])
        assert wait_for_deposit(client, response.json()["id"]) == "accepted"
        assert service.read_peak_megabytes() - initial_peak_megabytes < 50

        second_server_command = [PRESPEC_EXECUTABLE, "serve", "--port", str(client.base_url.port)]
        result = subprocess.run(
            second_server_command, env=service.environment, capture_output=True, text=True, check=False
        )
        assert (result.returncode, "--port" in result.stderr) == (2, True)
    assert service.process.returncode == 0
    for path in (large_file, *(tmp_path / "home" / "vault").iterdir()):
        path.unlink()
