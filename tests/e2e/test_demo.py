import json
import os
import re
import subprocess

import httpx
import pytest

from tests.support.server_process import PRESPEC_EXECUTABLE


def test_demo_writes_verifiable_results_and_is_idempotent(tmp_path):
    environment = os.environ | {"HOME": str(tmp_path), "PRESPEC_HOME": ""}
    demo_command = [PRESPEC_EXECUTABLE, "demo", "--out", tmp_path / "out"]
    result = subprocess.run([*demo_command, "--no-serve"], env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr

    results = {path.parent.name: json.loads(path.read_text()) for path in tmp_path.glob("out/*/results.json")}
    gbsg = {
        estimate["metric"]: estimate["estimate"] for estimate in results["gbsg"]["estimates"] if not estimate["where"]
    }
    assert (gbsg["harrell_c"], gbsg["uno_c"]) == pytest.approx((0.675, 0.657), abs=5e-4)
    assert gbsg["calibration_slope"] == pytest.approx(1.14, abs=5e-3)
    flagged_rules = {
        estimate["rule"]
        for estimate in results["simulated-flawed-omics"]["findings"]
        if estimate["status"] == "flagged"
    }
    assert {"duplicate-samples", "batch-confounding"} <= flagged_rules
    trial = results["simulated-predictive-trial"]
    assert trial["success"]
    assert not [estimate["rule"] for estimate in trial["findings"] if estimate["status"] == "flagged"]
    verify_arguments = re.search(r"prespec (verify .*)", result.stdout)[1].split()
    assert subprocess.run([PRESPEC_EXECUTABLE, *verify_arguments], capture_output=True, check=False).returncode == 0

    edited_plan = tmp_path / "out" / "gbsg" / "plan.yaml"
    edited_plan.write_text("title: Edited")
    for command in ([PRESPEC_EXECUTABLE, "serve"], demo_command):
        assert list_served_studies(command, environment) == [("reported", False)] * len(results)
    assert edited_plan.read_text() == "title: Edited"
    assert list_served_studies([PRESPEC_EXECUTABLE, "serve", "--no-demo"], environment) == []


def list_served_studies(command, environment):
    with subprocess.Popen([*command, "--port", "0"], env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(filter(None, (re.match(r"Serving (http://[^/]+)/", line) for line in process.stdout)))[1]
            return [
                (study["state"], study["post_hoc"]) for study in httpx.get(f"{url}/api/v1/studies/").json()["results"]
            ]
        finally:
            process.terminate()
