"""Load test of a production deployment on loopback: journal checks among 100,000 studies, and scaling to two workers.

python -m benchmarks.load

It has the same requirements as `make test-services`, and exits after about five minutes.
"""

import json
import math
import os
import random
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import django

from tests.integration.deployment import SERVICES, Deployment, deploy_services
from tests.integration.servers import PostgreSQL, Redis, Servers, run_servers
from tests.support.live_registry import wait_until

STUDY_COUNT, REPORTED_COUNT = 100_000, 1000
BATCH_SIZE = 6
DURATION_SECONDS, MAX_REQUESTS = 20, 10_000


def main(directory: Path, servers: Servers) -> None:
    with deploy_services(directory, servers, PRESPEC_JOB_LEASE_SECONDS="60", PRESPEC_THREADS="1") as deployment:
        os.environ.update(
            deployment.environment, DJANGO_SETTINGS_MODULE="prespec.settings", PRESPEC_LOG_LEVEL="WARNING"
        )
        django.setup()
        from benchmarks.seed_database import copy_study
        from tests.support import factories

        deployment.start_all()
        users = deployment.users
        cohort = users.wait_for_deposit(
            users.deposit(factories.make_cohort_files(factories.simulate_samples(1, patients=700)))
        )
        plan = {"covariates": ["age"], "subgroups": ["grade"], "resamples": 2000}
        first_study = users.approve(users.lock_and_request(users.draft_study(cohort, **plan)))
        estimates = [
            estimate for estimate in users.wait_for_results(first_study)["estimates"] if estimate["lower"] is not None
        ][:3]
        reported_ids = copy_study(first_study, STUDY_COUNT, REPORTED_COUNT)
        print(
            f"{users.get_json('studies/')['count']:,} studies, {users.get_json('ledger/entries/')['count']:,} ledger "
            "entries"
        )

        studies = [users.lock_and_request(users.draft_study(cohort, **plan)) for _ in range(2 * BATCH_SIZE + 2)]
        one_worker = _time_evaluations(deployment, studies[:BATCH_SIZE])
        deployment.add_long_worker()
        _time_evaluations(deployment, studies[-2:])  # Warm up the second worker, as the first already is.
        two_workers = _time_evaluations(deployment, studies[BATCH_SIZE:-2])
        print(
            f"{BATCH_SIZE} evaluations: {one_worker:.1f} s on one worker, {two_workers:.1f} s on two, "
            f"{one_worker / two_workers:.2f} times as fast"
        )

        _apply_cpu_shares(deployment)
        for study_ids, client_count in ((reported_ids[:20], 8), (reported_ids, 8), (reported_ids, 32)):
            for study in studies:  # Requesting a reproduction that is already pending is a no-op.
                users.reproduce(study)
            summary = _run_check_load(
                deployment.port, [_build_check_request(study, estimates) for study in study_ids], client_count
            )
            finished_count = len(studies) - _count_unfinished_jobs()
            print(
                f"{client_count} clients on {len(study_ids):,} studies: {summary}; "
                f"{finished_count} evaluations finished"
            )


def _apply_cpu_shares(deployment: Deployment) -> None:
    """Emulate the Compose file's `cpu_shares` for the workers of `deployment` by setting their autogroup niceness.

    Linux schedules each session as a group, like a container. Each niceness step changes the weight by a factor of
    1.25.
    """
    niceness = round(math.log(1024 / SERVICES["long-worker"]["cpu_shares"], 1.25))
    for process in deployment.processes:
        if process.command[0] == "celery":
            Path(f"/proc/{process.process.pid}/autogroup").write_text(str(niceness))
            time.sleep(0.2)  # The kernel limits unprivileged autogroup writes to ten per second.


def _count_unfinished_jobs() -> int:
    from registry.models import Job

    return Job.objects.filter(finished_at=None).count()


def _time_evaluations(deployment: Deployment, studies: Sequence[str]) -> float:
    deployment.wait_until_idle()
    started_at = time.perf_counter()
    for study in studies:
        deployment.users.approve(study)
    wait_until(lambda: not _count_unfinished_jobs())
    seconds = time.perf_counter() - started_at
    assert len({json.dumps(deployment.users.wait_for_results(study)) for study in studies}) == 1
    return seconds


def _build_check_request(study: str, estimates: Sequence[dict]) -> bytes:
    claims = [
        {"metric": estimate["metric"], "where": estimate["where"]}
        | {key: f"{estimate[key]:.2f}" for key in ("estimate", "lower", "upper")}
        for estimate in estimates
    ]
    return json.dumps({"study": study, "claims": claims}).encode()


def _run_check_load(port: int, manuscripts: Sequence[bytes], client_count: int) -> str:
    """Run `client_count` closed-loop clients and return a throughput summary. Any verdict but `pass` is an error.

    Each client posts random `manuscripts` to the loopback `port`.
    """
    started_at = time.perf_counter()

    def run_client(seed: int) -> list[tuple[float, bool]]:
        samples = []
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            for body in random.Random(seed).choices(manuscripts, k=MAX_REQUESTS):  # noqa: S311
                if (sent_at := time.perf_counter()) > started_at + DURATION_SECONDS:
                    break
                connection.request("POST", "/api/v1/checks/", body, {"Content-Type": "application/json"})
                has_passed = b'"verdict":"pass"' in connection.getresponse().read()
                samples.append((1000 * (time.perf_counter() - sent_at), has_passed))
        return samples

    with ThreadPoolExecutor(client_count) as pool:
        samples = [sample for client_samples in pool.map(run_client, range(client_count)) for sample in client_samples]
    rate = len(samples) / (time.perf_counter() - started_at)
    percentiles = statistics.quantiles((milliseconds for milliseconds, _ in samples), n=100)
    error_count = sum(not has_passed for _, has_passed in samples)
    median_ms, p99_ms = percentiles[49], percentiles[98]
    return f"{rate:.0f} a second, median {median_ms:.0f} ms, 99% within {p99_ms:.0f} ms, {error_count} errors"


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory, run_servers(PostgreSQL, Redis) as (postgresql, redis):
        main(Path(temporary_directory), Servers(postgresql, redis))
