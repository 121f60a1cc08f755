"""Runs the services of docker/compose.yaml as local processes, each with its command and only its mounted keys."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import psycopg
import yaml

from tests.integration.servers import Process
from tests.support.live_registry import (
    ApiSession,
    build_environment,
    find_free_port,
    make_tokens,
    run_prespec,
    wait_until,
)

COMPOSE_PATH = Path(__file__).parents[2] / "docker" / "compose.yaml"
SERVICES = yaml.safe_load(COMPOSE_PATH.read_text())["services"]
LEASE_SECONDS = 8


class Deployment:
    def __init__(self, directory, servers, *, s3=False, **variables):
        self.directory, self.port, self.processes = directory, find_free_port(), []
        self._servers = servers
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = (
            build_environment(
                directory / "data",
                DATABASE_URL=servers.postgresql.create_database(),
                REDIS_URL=servers.redis.create_database(),
                PRESPEC_URL=self.url,
                PRESPEC_KEYS=str(directory / "keys"),
                PRESPEC_WORKER_KEYS=str(directory / "worker-keys"),
                PRESPEC_JOB_LEASE_SECONDS=str(LEASE_SECONDS),
                PRESPEC_LOG_LEVEL="INFO",
                EMAIL_URL="dummymail://",
                WEB_CONCURRENCY="2",
            )
            | (servers.s3.create_bucket() if s3 else {})
            | variables
        )

    def start_all(self, tokens=None):
        """Start one process per service. If `tokens` is None, also create the user accounts."""
        # The lease also sets the idle-in-transaction timeout, which a migration can exceed on a slow machine.
        prepare_environment = self.environment | {"PRESPEC_JOB_LEASE_SECONDS": "60"}
        subprocess.run(SERVICES["prepare"]["command"], env=prepare_environment, capture_output=True, check=True)
        self.web, self.short_worker, self.long_worker, self.sweeper = map(
            self.start, ("web", "short-worker", "long-worker", "sweeper")
        )
        self.users = ApiSession(self.url, tokens or make_tokens(self.environment))
        wait_until(lambda: self.users.investigator.get(f"{self.url}/readyz").is_success)

    def start(self, service):
        log_path = self.directory / f"{service}-{len(self.processes)}.log"
        command = self._localize_command(SERVICES[service]["command"])
        self.processes.append(
            Process(command, log_path, env=self._build_service_environment(service), cwd=self.directory).start()
        )
        return self.processes[-1]

    def add_long_worker(self):
        worker = self.start("long-worker")
        wait_until(lambda: " ready." in worker.log.read_text())

    def is_healthy(self, service):
        _, *command = self._localize_command(SERVICES[service]["healthcheck"]["test"])
        return (
            subprocess.run(command, env=self._build_service_environment(service), capture_output=True).returncode == 0
        )

    def run_command(self, *arguments, status=0):
        return run_prespec(self.environment, *arguments, status=status)

    def query(self, statement, *parameters):
        with psycopg.connect(self.environment["DATABASE_URL"], autocommit=True) as connection:
            return connection.execute(statement, parameters).fetchall()

    def get_job_state(self, kind, subject):
        """Return the state and the counted attempts of the job of `kind` for `subject`."""
        (job_row,) = self.query(
            "SELECT state, attempts - excused FROM registry_job WHERE kind = %s AND subject = %s", kind, subject
        )
        return job_row

    def list_stored_files(self):
        """Return the bucket's file count, the cohort and vault file row counts, and the data directory's entries."""
        with self._servers.s3.open_client() as s3:
            files = s3.list_objects_v2(Bucket=self.environment["PRESPEC_S3_BUCKET"], Prefix="vault/")["KeyCount"]
        rows = [self.query(f"SELECT count(*) FROM {table}") for table in ("registry_cohort", "registry_vaultfile")]
        return files, rows, list((self.directory / "data").iterdir())

    def wait_until_idle(self):
        wait_until(lambda: not self.query("SELECT 1 FROM registry_job WHERE finished_at IS NULL"))

    @contextmanager
    def block_table_writes(self, table):
        """Lock `table` against writes. Yield a function that waits until a writer is blocked."""
        waiting_query = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = %s::regclass"
        connection = psycopg.connect(self.environment["DATABASE_URL"])
        try:
            connection.execute(f"LOCK TABLE {table} IN SHARE MODE")
            yield lambda: wait_until(lambda: self.query(waiting_query, table))
        finally:
            connection.close()

    def read_logs(self):
        return "".join(process.log.read_text() for process in self.processes)

    def stop_all(self):
        for process in self.processes:
            process.stop()

    def _localize_command(self, command):
        return [argument.replace("0.0.0.0", "127.0.0.1").replace(":8000", f":{self.port}") for argument in command]

    def _build_service_environment(self, service):
        is_mounted = any(volume.startswith("worker-keys:") for volume in SERVICES[service]["volumes"])
        return self.environment | ({} if is_mounted else {"PRESPEC_WORKER_KEYS": str(self.directory / "not-mounted")})


@contextmanager
def deploy_services(directory, servers, **options):
    deployment = Deployment(directory, servers, **options)
    try:
        yield deployment
    finally:
        deployment.stop_all()
