"""A study on real runner processes and a real registry, with each killed at every stage."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

from tests.support import factories
from tests.support.live_registry import (
    ApiSession,
    build_environment,
    find_free_port,
    make_tokens,
    run_prespec,
    wait_until,
)
from tests.support.server_process import PRESPEC_EXECUTABLE
from tests.support.sites import POOLED_HYPOTHESIS, write_cohort

# Runs `prespec runner start --once`, and kills it when it calls the function that its arguments name.
KILL_SCRIPT = """
import os, pkgutil, signal, sys
from prespec.cli import main
setattr(pkgutil.resolve_name(sys.argv[1]), sys.argv[2], lambda *_: os.kill(os.getpid(), signal.SIGKILL))
main(["runner", "start", "--once"])
"""
BEFORE_READING = ("prespec.runner.execution", "read_deposit")
BEFORE_STORING = ("prespec.runner.state:SiteState", "save_evaluation")
BEFORE_SENDING = ("prespec.runner.state:SiteState", "log_request")
AFTER_SENDING = ("prespec.runner.connection:logger", "info")


def kill_runner(environment, stage):
    result = subprocess.run([sys.executable, "-c", KILL_SCRIPT, *stage], env=environment, check=False)
    assert result.returncode == -signal.SIGKILL


def send_half_of_upload(port, path, body):
    content = json.dumps(body).encode()
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(content)}\r\n"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"POST /api/v1/{path} HTTP/1.1\r\n{headers}\r\n".encode() + content[: len(content) // 2])


def test_killed_runners_a_cut_upload_and_a_restart_end_in_one_result(tmp_path):
    port = find_free_port()
    url, environment = f"http://127.0.0.1:{port}", build_environment(tmp_path / "registry", PRESPEC_DEMO="true")
    with ExitStack() as processes:

        def start_registry():
            command = [PRESPEC_EXECUTABLE, "serve", "--port", str(port)]
            process = processes.enter_context(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
            processes.callback(process.kill)
            process.stdout.readline()
            return process

        def wait_for_sites():
            wait_until(lambda: "Waiting for the runner" in users.get_json(f"studies/{study}/")["next"]["text"])

        registry = start_registry()
        users = ApiSession(url, make_tokens(environment))
        sites, cohort_ids = [], []
        for seed, name in enumerate(("North", "South", "West")):
            write_cohort(tmp_path / name, factories.simulate_samples(seed, patients=200))
            variables = {"PRESPEC_RUNNER_HOME": str(tmp_path / name / "home"), "PRESPEC_TOKEN": users.tokens[1]}
            sites.append(build_environment(tmp_path / name / "unused", PRESPEC_SERVER=url, **variables))
            cohort_ids.append(run_prespec(sites[-1], "runner", "register", tmp_path / name).split()[0])
        plan = factories.PLAN | {"signature": "signature", "cohorts": cohort_ids, "hypotheses": [POOLED_HYPOTHESIS]}
        study = users.post_json("studies/", plan=plan, signature=factories.SIGNATURE)["id"]
        wait_for_sites()
        kill_runner(sites[0], BEFORE_READING)
        for site in sites:
            run_prespec(site, "runner", "start", "--once")
        wait_until(lambda: users.get_json(f"studies/{study}/preflight/")["state"] == "passed")
        digest = users.get_json(f"studies/{study}/")["plan_digest"]
        users.post_json(f"studies/{study}/lock/", digest=digest)
        users.post_json(f"studies/{study}/request/")
        signature_digest = users.get_json(f"signatures/{users.get_json(f'studies/{study}/')['signature']}/")["digest"]
        for site in sites:
            run_prespec(site, "runner", "approve", study, "--digest", digest, "--digest", signature_digest)
        wait_for_sites()

        kill_runner(sites[0], BEFORE_STORING)
        kill_runner(sites[1], BEFORE_SENDING)
        kill_runner(sites[2], AFTER_SENDING)
        stored_paths = sorted(tmp_path.glob("*/home/*/evaluations/*.json"))
        stored_contents = [path.read_bytes() for path in stored_paths]
        assert len(stored_paths) == 2
        [west_log] = tmp_path.glob("West/home/*/sent.jsonl")
        last_upload = json.loads(west_log.read_text().splitlines()[-1])
        send_half_of_upload(port, f"sites/{cohort_ids[1]}/answers/", last_upload["body"])
        registry.kill()
        registry.wait()
        start_registry()
        for site in sites:
            run_prespec(site, "runner", "start", "--once")

        results = users.wait_for_results(study)
        events = [entry["event"] for entry in users.get_json(f"ledger/entries/?subject={study}")["results"]]
        assert (events.count("evaluation-reported"), results["flow"]["analysed"], results["success"]) == (1, 600, True)
        assert [path.read_bytes() for path in stored_paths] == stored_contents
        (tmp_path / "bundle.zip").write_bytes(users.investigator.get(f"studies/{study}/bundle.zip").content)
        registry_key = users.investigator.get("ledger/keys").text.strip()
        cohort_runs = users.get_json(f"studies/{study}/results/")["cohort_runs"]
    site_options = [option for run in cohort_runs for option in ("--site-key", run["key"])]
    output = run_prespec(environment, "verify", tmp_path / "bundle.zip", "--key", registry_key, *site_options)
    assert output.count("signed its results with a key that you gave") == 3
