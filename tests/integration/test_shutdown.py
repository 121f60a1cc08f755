"""Tests of stopping a Celery worker with SIGTERM during a run."""

import os
import signal

import pytest

from tests.integration.deployment import deploy_services
from tests.support.child_faults import BLOCK_IN_EVALUATION_SCRIPT, ChildFaults
from tests.support.factories import make_cohort_files
from tests.support.live_registry import wait_until

pytestmark = pytest.mark.services

RESTART_COUNT = 5


def test_sigterm_is_not_counted_as_attempt_even_if_worker_is_then_killed(servers, tmp_path):
    child_faults = ChildFaults(tmp_path / "faults")
    with deploy_services(tmp_path, servers) as deployment:
        deployment.environment["PYTHONPATH"] += f":{child_faults.directory}"
        deployment.start_all()
        users, worker = deployment.users, deployment.long_worker
        study = users.lock_and_request(users.draft_study(users.wait_for_deposit(users.deposit(make_cohort_files()))))
        with child_faults.inject(BLOCK_IN_EVALUATION_SCRIPT):
            users.approve(study)
            for restart_index in range(RESTART_COUNT):
                wait_until(lambda index=restart_index: len(child_faults.get_blocked_pids()) > index)
                worker.send_signal(signal.SIGTERM)
                wait_until(lambda: deployment.get_job_state("run", study) == ("running", 0), seconds=30)
                worker.stop()  # SIGKILL, as at the end of a supervisor's grace period.
                worker.start()
            wait_until(lambda: len(child_faults.get_blocked_pids()) > RESTART_COUNT)
            # systemd sends SIGTERM to the child process too.
            for pid in (*worker.list_children(), worker.process.pid):
                os.kill(pid, signal.SIGTERM)
        assert worker.process.wait(120) == 0
        assert users.wait_for_results(study)["success"]
        users.close()
