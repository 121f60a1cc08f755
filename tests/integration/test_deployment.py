import json
import os
import re
import signal
import subprocess

import httpx
import pytest
import yaml

from tests.integration.deployment import COMPOSE_PATH, SERVICES
from tests.integration.servers import find_executable
from tests.support import factories
from tests.support.live_registry import TIMEOUT_SECONDS, run_prespec, wait_until

pytestmark = pytest.mark.services


def test_compose_file_is_valid_and_mounts_private_key_only_in_workers(tmp_path):
    directory = tmp_path / "docker"
    directory.mkdir()
    # Debian 12's docker-compose is older than the key `name`.
    (directory / "compose.yaml").write_text(COMPOSE_PATH.read_text().replace("\nname: prespec\n", "\n"))
    command = [find_executable("docker-compose"), "--file", "compose.yaml", "config"]
    partial_variables = "POSTGRES_PASSWORD=secret\nREDIS_PASSWORD=another\nPRESPEC_URL=https://prespec.example.org\n"
    for variables, status in (("", 1), (partial_variables, 1), (f"{partial_variables}EMAIL_URL=smtp://127.0.0.1\n", 0)):
        (directory / ".env").write_text(variables)
        result = subprocess.run(command, cwd=directory, env={}, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
    services = yaml.safe_load(result.stdout)["services"]
    services_with_keys = {name for name, service in services.items() if "worker-keys" in str(service.get("volumes"))}
    assert services_with_keys == {"prepare", "short-worker", "long-worker"}
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"prepare"}


def test_health_checks_pass_and_worker_check_requires_broker(production, servers):
    service_names = [
        name for name, service in SERVICES.items() if service["image"] == "prespec" and "healthcheck" in service
    ]
    assert {name: production.is_healthy(name) for name in service_names} == dict.fromkeys(service_names, True)
    servers.redis.stop()
    assert (production.is_healthy("web"), production.is_healthy("long-worker")) == (True, False)


def test_web_process_does_not_start_with_private_key(production):
    command = [*SERVICES["web"]["command"][:-1], "127.0.0.1:0"]
    result = subprocess.run(
        command, env=production.environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert (result.returncode, "must not have the vault's private key" in result.stderr) == (1, True)


@pytest.mark.parametrize("unset", [{}, {"EMAIL_URL": ""}])
def test_web_process_does_not_start_without_email_url(production, unset):
    command = [*SERVICES["web"]["command"][:-1], "127.0.0.1:0"]
    environment_without_email = {name: value for name, value in production.environment.items() if name != "EMAIL_URL"}
    result = subprocess.run(
        command, env=environment_without_email | unset, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert (result.returncode, "Set EMAIL_URL" in result.stderr) == (1, True)


def test_missing_bucket_prints_one_error(production):
    missing_bucket_environment = production.environment | {"PRESPEC_S3_BUCKET": "absent"}
    assert "NoSuchBucket" in run_prespec(missing_bucket_environment, "doctor", status=2)


def test_failed_sign_ins_are_counted_in_redis_across_the_web_processes(production):
    def sign_in():
        with httpx.Client(base_url=production.url, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
            token = client.get("/accounts/login/").cookies["csrftoken"]
            form = {"login": "nobody@example.org", "password": "a guess", "csrfmiddlewaretoken": token}
            return "Too many failed login attempts" in client.post("/accounts/login/", data=form).text

    assert [sign_in() for _ in range(6)] == [False] * 5 + [True]


def test_long_job_does_not_block_short_jobs_and_metrics_show_queue(production, study, baseline):
    users = production.users
    users.approve(study)
    wait_until(production.long_worker.list_children)
    (child,) = production.long_worker.list_children()
    os.kill(child, signal.SIGSTOP)
    try:
        users.reproduce(baseline.study)
        users.wait_for_deposit(users.deposit(factories.make_cohort_files()))
        metrics = users.investigator.get(f"{production.url}/metrics").text
        # A worker that is asked to stop finishes its job first.
        production.long_worker.send_signal(signal.SIGTERM)
    finally:
        os.kill(child, signal.SIGCONT)
    for state in ("queued", "running"):
        assert f'prespec_jobs{{queue="long",state="{state}"}} 1.0' in metrics
    assert production.long_worker.process.wait(120) == 0
    assert (users.wait_for_results(study), production.get_job_state("run", study)) == (baseline.result, ("done", 0))


def test_repeatedly_crashing_run_fails_without_blocking_queue(production, study, baseline):
    users, killed_pids = production.users, set()
    users.approve(study)
    while len(killed_pids) < 5:
        (child,) = wait_until(lambda: set(production.long_worker.list_children()) - killed_pids)
        os.kill(child, signal.SIGKILL)
        killed_pids.add(child)
    wait_until(lambda: users.get_json(f"studies/{study}/")["state"] == "failed")
    assert users.get_json(f"studies/{study}/")["failure"] == "worker-lost"
    assert users.wait_for_reproductions(users.reproduce(baseline.study))[-1] == "same"


def test_logs_are_json_without_patient_data_or_secrets(production, baseline):
    users = production.users
    samples = factories.simulate_samples(seed=1)
    rejected_cohort = users.deposit(factories.make_cohort_files(samples.assign(marker="a-private-cell")))
    wait_until(lambda: "cohort-rejected" in users.list_events(rejected_cohort))
    users.investigator.get(f"{production.url}/accounts/confirm-email/a-private-link/")
    logs = production.read_logs()
    # Celery itself prints when it starts as root, and when it stops.
    application_logs = re.sub(
        r"(?s)\S+ SecurityWarning: You're running.*?_security_error.*?\n|worker: Warm shutdown.*?\n", "", logs
    )
    lines = [json.loads(line) for line in application_logs.splitlines() if line]
    assert any(line.get("subject") == baseline.study and line["kind"] == "run" for line in lines)
    assert any(line.get("route") == "account_confirm_email" for line in lines)
    assert [secret for secret in ("a-private", *users.tokens, *samples["id"]) if secret in logs] == []


def test_concurrent_transitions_are_serialized_on_postgresql(production, baseline):
    production.users.assert_transitions_are_atomic(baseline.cohort)
    production.wait_until_idle()
    production.run_command("doctor")
