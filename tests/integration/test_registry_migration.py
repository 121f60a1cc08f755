"""Tests of migrating a registry: from a backup to an empty machine, and from SQLite to PostgreSQL."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

import pytest

from tests.integration.deployment import deploy_services
from tests.integration.servers import list_child_pids
from tests.support import doc_runner
from tests.support.factories import make_cohort_files
from tests.support.live_registry import ApiSession, build_environment, make_tokens, run_prespec, wait_until
from tests.support.server_process import run_server

pytestmark = pytest.mark.services


def run_guide(marker, environment, directory, **variables):
    (block,) = (block for block in doc_runner.extract_shell_blocks("operator.md") if marker in block)
    return doc_runner.run_shell_block(block, directory, **(environment | variables))


@contextmanager
def generate_load(users, cohort):
    """Send deposits and updates of `cohort` as `users` continuously until the block exits."""
    stop_event = Event()

    def repeat_action(action):
        for _ in range(5000):
            action()
            if stop_event.is_set():
                return

    actions = [
        lambda: users.wait_for_deposit(users.deposit(make_cohort_files())),
        lambda: users.custodian.post(f"cohorts/{cohort}/minimum/", json={"minimum": next(minimums)}).raise_for_status(),
    ]
    minimums = iter([6, 5] * 2500)
    with ThreadPoolExecutor(len(actions)) as pool:
        futures = [pool.submit(repeat_action, action) for action in actions]
        try:
            yield
        finally:
            stop_event.set()
    for future in futures:
        future.result()


def test_backup_under_load_restores_and_results_reproduce(servers, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    with deploy_services(tmp_path / "old", servers, s3=True) as old_deployment:
        old_deployment.start_all()
        users = old_deployment.users
        cohort = users.wait_for_deposit(users.deposit(make_cohort_files()))
        reported_study, running_study = (
            users.lock_and_request(users.draft_study(cohort, seed=seed)) for seed in (1, 2)
        )
        results = {reported_study: users.wait_for_results(users.approve(reported_study))}
        report = users.investigator.get(f"studies/{reported_study}/report.pdf").content
        users.approve(running_study)
        (child,) = wait_until(old_deployment.long_worker.list_children)
        os.kill(child, signal.SIGSTOP)  # Ensures that the run is unfinished during the backup.
        try:
            with generate_load(users, cohort):
                initial_size = users.get_json("ledger/entries/")["count"]
                run_guide('prespec backup "$BACKUP"\ncurl', old_deployment.environment, tmp_path, BACKUP="backup")
        finally:
            os.kill(child, signal.SIGCONT)
        backup_size = int((tmp_path / "backup" / "checkpoint.txt").read_text().split()[1])
        assert initial_size < backup_size < users.get_json("ledger/entries/")["count"]
        results[running_study] = users.wait_for_results(running_study)

    with deploy_services(tmp_path / "new", servers, s3=True) as new_deployment:
        checkpoint_option = ("--checkpoint", tmp_path / "checkpoint.txt")
        assert "rolled back" in new_deployment.run_command("restore", tmp_path / "backup", *checkpoint_option, status=1)
        run_guide('prespec restore "$BACKUP"\nprespec doctor', new_deployment.environment, tmp_path, BACKUP="backup")
        new_deployment.start_all(users.tokens)
        assert {study: new_deployment.users.wait_for_results(study) for study in results} == results
        assert [
            new_deployment.users.wait_for_reproductions(new_deployment.users.reproduce(study)) for study in results
        ] == [["same"]] * 2
        assert new_deployment.users.investigator.get(f"studies/{reported_study}/report.pdf").content == report
        new_deployment.wait_until_idle()
        new_deployment.run_command("doctor", "--checkpoint", tmp_path / "backup" / "checkpoint.txt")


def test_embedded_registry_recovers_from_sigkill_and_migrates_to_postgresql(servers, tmp_path):
    data_directory = tmp_path / "embedded"
    embedded_environment = build_environment(data_directory)
    save_script, compare_script = doc_runner.extract_shell_blocks("../threat-model.md")
    with (
        run_server(data_directory, **embedded_environment) as service,
        closing(ApiSession(service.url, make_tokens(embedded_environment))) as users,
    ):
        assert users.deposit_truncated(make_cohort_files()) == 400
        assert users.get_json("ledger/entries/")["count"] == 0
        cohort = users.wait_for_deposit(users.deposit(make_cohort_files()))
        baseline_result = users.wait_for_results(users.approve(users.lock_and_request(users.draft_study(cohort))))
        study = users.approve(users.lock_and_request(users.draft_study(cohort)))
        wait_until(lambda: list_child_pids(service.process.pid))
        service.process.kill()
    with (
        run_server(data_directory, **embedded_environment) as service,
        closing(ApiSession(service.url, users.tokens)) as users,
    ):
        assert users.wait_for_results(study) == baseline_result
        users.assert_transitions_are_atomic(cohort)
        doc_runner.run_shell_block(save_script, tmp_path, PRESPEC_SERVER=service.url.rstrip("/"))
    run_prespec(embedded_environment, "doctor")

    with deploy_services(tmp_path, servers) as migrated_deployment:
        run_guide(
            "$EMBEDDED_HOME",
            migrated_deployment.environment,
            tmp_path,
            EMBEDDED_HOME=str(data_directory),
            BACKUP="backup",
        )
        migrated_deployment.start_all(users.tokens)
        assert migrated_deployment.users.wait_for_results(study) == baseline_result
        doc_runner.run_shell_block(compare_script, tmp_path, PRESPEC_SERVER=migrated_deployment.url, STUDY=study)
        run_guide("rotate_keys", migrated_deployment.environment, tmp_path)
        assert migrated_deployment.users.wait_for_reproductions(migrated_deployment.users.reproduce(study)) == ["same"]
        assert (
            migrated_deployment.users.wait_for_results(
                migrated_deployment.users.approve(
                    migrated_deployment.users.lock_and_request(migrated_deployment.users.draft_study(cohort))
                )
            )
            == baseline_result
        )
        run_prespec(embedded_environment, "verify", tmp_path / "bundle.zip", "--key", tmp_path / "keys.txt")
        doc_runner.run_shell_block(compare_script, tmp_path, PRESPEC_SERVER=migrated_deployment.url, STUDY=study)
        assert "prespec_jobs" in run_guide(
            "/healthz", migrated_deployment.environment, tmp_path, WEB=migrated_deployment.url
        )
        run_guide("prespec manage prepare\nprespec doctor", migrated_deployment.environment, tmp_path)
