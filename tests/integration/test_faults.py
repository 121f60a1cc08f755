"""Fault injection tests: each study must end with exactly the baseline result, and `prespec doctor` must pass.

A table lock blocks a worker at an exact statement, so no test depends on timing.
"""

import json
import signal
from base64 import b64decode
from pathlib import Path

import psycopg
import pytest
from celery import Celery
from redis import Redis

from tests.support.factories import make_cohort_files
from tests.support.live_registry import wait_until

pytestmark = pytest.mark.services


@pytest.fixture(autouse=True)
def _verify_registry(production):
    yield
    production.wait_until_idle()
    production.run_command("doctor")


def kill_worker(worker):
    children = worker.list_children()
    worker.stop()
    wait_until(lambda: not any(map(is_running, children)))


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_study_completes_when_worker_is_killed_at_each_stage(production, baseline):
    users = production.users

    def kill_on_table_write(table, worker, action):
        with production.block_table_writes(table) as wait_until_blocked:
            subject = action()
            wait_until_blocked()
            kill_worker(worker)
        worker.start()
        return subject

    cohort = kill_on_table_write("registry_fingerprint", production.short_worker, lambda: users.deposit(baseline.files))
    users.wait_for_deposit(cohort)
    assert (production.get_job_state("accept", cohort), users.list_events(cohort).count("cohort-accepted")) == (
        ("done", 2),
        1,
    )

    study = users.lock_and_request(
        kill_on_table_write("registry_decryption", production.short_worker, lambda: users.draft_study(cohort))
    )
    production.wait_until_idle()

    # Kill the worker after it claims the run, during the evaluation, while it stores results, and before the PDF.
    kill_on_table_write("registry_decryption", production.long_worker, lambda: users.approve(study))
    wait_until(
        lambda: production.get_job_state("run", study) == ("running", 2) and production.long_worker.list_children()
    )
    kill_on_table_write(
        "audits_finding",
        production.long_worker,
        lambda: (kill_worker(production.long_worker), production.long_worker.start()),
    )
    assert users.get_json(f"studies/{study}/")["state"] == "running"
    kill_on_table_write("audits_report", production.long_worker, lambda: None)
    assert users.wait_for_results(study) == baseline.result
    assert production.get_job_state("run", study) == ("done", 4)
    assert users.investigator.get(f"studies/{study}/report.pdf").content.startswith(b"%PDF")

    kill_on_table_write("registry_decryption", production.long_worker, lambda: users.reproduce(study))
    assert users.wait_for_reproductions(study) == ["same"]


def test_job_is_redispatched_after_redis_restart(production, servers, study, baseline):
    servers.redis.stop()
    production.users.approve(study)
    assert production.get_job_state("run", study) == ("queued", 0)
    assert production.users.get_json(f"{production.url}/readyz") == {"status": "degraded", "failed": ["broker"]}
    servers.redis.start()
    assert production.users.wait_for_results(study) == baseline.result


def test_job_is_redispatched_after_redis_flush(production, study, baseline):
    for process in (production.long_worker, production.sweeper):
        process.stop()
    production.users.approve(study)
    with Redis.from_url(production.environment["REDIS_URL"]) as broker:
        (message,) = broker.lrange("long", 0, -1)
        broker.flushall()
    assert json.loads(b64decode(json.loads(message)["body"]))[0] == [get_job_id(production, study)]
    for process in (production.long_worker, production.sweeper):
        process.start()
    assert production.users.wait_for_results(study) == baseline.result


def get_job_id(production, study):
    return production.query("SELECT id FROM registry_job WHERE kind = 'run' AND subject = %s", study)[0][0]


def test_duplicate_deliveries_run_job_once(production, study, baseline):
    production.add_long_worker()

    def deliver_task():
        with Celery(broker=production.environment["REDIS_URL"], set_as_current=False) as app:
            task = app.send_task("run", [get_job_id(production, study)], queue="long").id
        wait_until(lambda: f"run[{task}] succeeded" in production.read_logs())

    with production.block_table_writes("audits_finding"):
        production.users.approve(study)
        wait_until(lambda: production.get_job_state("run", study)[0] == "running")
        deliver_task()
    assert production.users.wait_for_results(study) == baseline.result
    deliver_task()
    assert production.get_job_state("run", study) == ("done", 1)


def test_stalled_worker_cannot_commit_after_lease_expires(production, study, baseline):
    production.users.approve(study)
    wait_until(production.long_worker.list_children)
    production.long_worker.send_signal(signal.SIGSTOP)
    try:
        production.add_long_worker()
        assert production.users.wait_for_results(study) == baseline.result
    finally:
        production.long_worker.send_signal(signal.SIGCONT)
    wait_until(
        lambda: f"job {get_job_id(production, study)} is no longer held" in production.long_worker.log.read_text()
    )
    assert production.users.wait_for_results(study) == baseline.result


def test_run_completes_when_worker_stalls_holding_write_lock(production, study, baseline):
    with production.block_table_writes("audits_finding") as wait_until_blocked:
        production.users.approve(study)
        wait_until_blocked()
        production.long_worker.send_signal(signal.SIGSTOP)
    try:
        production.add_long_worker()
        assert production.users.wait_for_results(study) == baseline.result
    finally:
        production.long_worker.send_signal(signal.SIGCONT)
    # PostgreSQL ended its session, which to the worker is an outage.
    wait_until(lambda: production.get_job_state("run", study) == ("done", 1))
    assert production.users.wait_for_results(study) == baseline.result


def test_run_completes_after_postgresql_crash_during_result_write(production, servers, study, baseline):
    def get_probe(path):
        return production.users.investigator.get(f"{production.url}/{path}")

    with production.block_table_writes("audits_finding") as wait_until_blocked:
        production.users.approve(study)
        wait_until_blocked()
        servers.postgresql.stop()
    assert (get_probe("healthz").status_code, get_probe("readyz").status_code) == (200, 503)
    assert 'prespec_check_passing{check="database"} 0.0' in get_probe("metrics").text
    servers.postgresql.start()
    assert production.users.wait_for_results(study) == baseline.result
    assert production.get_job_state("run", study) == ("done", 1)


def test_truncated_upload_is_rejected_and_next_is_evaluated(production, baseline):
    users, initial_files = production.users, production.list_stored_files()
    assert users.deposit_truncated(baseline.files) == 400
    assert production.list_stored_files() == initial_files
    assert users.evaluate_files(baseline.files) == baseline.result


def test_run_resumes_after_corrupt_bucket_file_is_restored(production, servers, study, baseline):
    query = "SELECT stored_as FROM registry_vaultfile WHERE cohort_id = %s AND path = 'samples.csv'"
    ((name,),) = production.query(query, baseline.cohort)
    object_location = {"Bucket": production.environment["PRESPEC_S3_BUCKET"], "Key": f"vault/{name}"}
    with servers.s3.open_client() as s3:
        original_bytes = s3.get_object(**object_location)["Body"].read()
        s3.put_object(**object_location, Body=original_bytes[:-1])
        production.users.approve(study)
        wait_until(lambda: production.users.get_json(f"studies/{study}/")["next"]["actor"] == "operator")
        s3.put_object(**object_location, Body=original_bytes)
    assert production.users.wait_for_results(study) == baseline.result
    assert production.get_job_state("run", study) == ("done", 1)


def test_ledger_rollback_blocks_writes_until_accepted(production):
    cohort = production.users.wait_for_deposit(production.users.deposit(make_cohort_files()))
    production.wait_until_idle()

    def set_minimum(minimum):
        return production.users.custodian.post(f"cohorts/{cohort}/minimum/", json={"minimum": minimum}).status_code

    ((size, nodes),) = production.query(
        "SELECT count(*), ARRAY(SELECT position FROM registry_node) FROM registry_checkpoint"
    )
    production.sweeper.stop()
    assert set_minimum(6) == 200
    with psycopg.connect(production.environment["DATABASE_URL"]) as database:
        database.execute("SET LOCAL session_replication_role = replica")
        database.execute("DELETE FROM registry_ledgerentry WHERE index >= %s", [size])
        database.execute("DELETE FROM registry_checkpoint WHERE size > %s", [size])
        database.execute("DELETE FROM registry_node WHERE position <> ALL(%s)", [nodes])
    assert {set_minimum(7) for _ in range(6)} == {409}
    production.sweeper.start()
    wait_until(lambda: production.users.get_json(f"{production.url}/readyz")["failed"] == ["ledger"])
    production.run_command("manage", "prepare", "--accept-rollback")
    assert set_minimum(7) == 200
