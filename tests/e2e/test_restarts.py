"""Tests of stopping the embedded service with SIGTERM during a run, more times than the run's attempt limit."""

from contextlib import closing

from tests.support.child_faults import BLOCK_IN_EVALUATION_SCRIPT, ChildFaults
from tests.support.factories import make_cohort_files
from tests.support.live_registry import ApiSession, build_environment, make_tokens, wait_until
from tests.support.server_process import run_server

RESTART_COUNT = 5


def test_sigterm_restart_of_embedded_service_is_not_counted_as_attempt(tmp_path):
    child_faults, data_directory = ChildFaults(tmp_path / "faults"), tmp_path / "home"
    environment = build_environment(data_directory)
    environment["PYTHONPATH"] += f":{child_faults.directory}"
    study = None
    with child_faults.inject(BLOCK_IN_EVALUATION_SCRIPT):
        for restart_index in range(RESTART_COUNT):
            with run_server(data_directory, **environment) as service:
                if study is None:
                    tokens = make_tokens(environment)
                    with closing(ApiSession(service.url, tokens)) as users:
                        cohort = users.wait_for_deposit(users.deposit(make_cohort_files()))
                        study = users.approve(users.lock_and_request(users.draft_study(cohort)))
                wait_until(lambda index=restart_index: len(child_faults.get_blocked_pids()) > index)
            assert service.process.returncode == 0
    with run_server(data_directory, **environment) as service, closing(ApiSession(service.url, tokens)) as users:
        assert users.wait_for_results(study)["success"]
