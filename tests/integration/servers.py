"""PostgreSQL, Redis and an S3 server, each on a loopback port with its own directory."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3
import psycopg
from botocore.config import Config

from tests.support.live_registry import TIMEOUT_SECONDS, find_free_port, wait_until

S3_ACCOUNT = {"aws_access_key_id": "tests:operator", "aws_secret_access_key": "testing"}
_name_counter = count(1)


class Process:
    """A restartable subprocess whose stdout and stderr are appended to the file `log`."""

    stop_signal = signal.SIGKILL

    def __init__(self, command, log, **options):
        self.command, self.log, self._options = command, log, options
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **self._options
            )
        return self

    def send_signal(self, signal_number):
        """Send `signal_number` to the process group. A worker's sandbox child is outside that group."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal_number)

    def stop(self):
        if self.process:
            self.send_signal(self.stop_signal)
            self.process.wait(TIMEOUT_SECONDS)

    def list_children(self):
        return list_child_pids(self.process.pid)


def list_child_pids(pid):
    child_pids = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            child_pids += [int(status.parent.name)] * (f"\nPPid:\t{pid}\n" in status.read_text())
    return child_pids


class Server(Process):
    def __init__(self, command, log, port, **options):
        super().__init__(command, log, **options)
        self.port = port

    def start(self):
        super().start()
        wait_until(self._has_started)
        return self

    def _has_started(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.is_ready()

    def is_ready(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True


class PostgreSQL(Server):
    stop_signal = signal.SIGQUIT  # Immediate shutdown, so the next start runs crash recovery.

    def __init__(self, directory):
        data_directory, port = directory / "postgresql", find_free_port()
        data_directory.mkdir()
        options = {"cwd": data_directory, "env": {"LC_ALL": "C.UTF-8"}}
        if os.geteuid() == 0:  # PostgreSQL cannot run as root.
            unprivileged_user = pwd.getpwnam("nobody")
            os.chown(data_directory, unprivileged_user.pw_uid, unprivileged_user.pw_gid)
            options |= {"user": unprivileged_user.pw_uid, "group": unprivileged_user.pw_gid, "extra_groups": []}
        initdb_command = [
            find_executable("initdb"),
            "--pgdata",
            data_directory,
            "--username=prespec",
            "--auth=trust",
            "--no-sync",
        ]
        subprocess.run(initdb_command, stdout=subprocess.DEVNULL, check=True, **options)
        command = [find_executable("postgres"), "-D", data_directory, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        super().__init__(command, directory / "postgresql.log", port, **options)

    def send_signal(self, signal_number):
        self.process.send_signal(signal_number)

    def is_ready(self):
        ready_command = [
            find_executable("pg_isready"),
            "--quiet",
            "--host",
            "127.0.0.1",
            "--port",
            str(self.port),
            "-U",
            "prespec",
        ]
        return subprocess.run([*ready_command, "--dbname", "postgres"], check=False).returncode == 0

    def build_url(self, database):
        return f"postgres://prespec@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Create a database and return its URL."""
        name = f"prespec{next(_name_counter)}"
        with psycopg.connect(self.build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.build_url(name)


class Redis(Server):
    def __init__(self, directory):
        port = find_free_port()
        command = [
            find_executable("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            str(port),
            "--save",
            "",
            "--dir",
            directory,
        ]
        super().__init__(command, directory / "redis.log", port)

    def create_database(self):
        return f"redis://127.0.0.1:{self.port}/{next(_name_counter) % 16}"


class S3(Server):
    """An S3 server backed by Debian's OpenStack Swift, with the memcached that it requires."""

    def __init__(self, directory):
        port, cache_port = find_free_port(), find_free_port()
        cache_command = [find_executable("memcached"), "--listen=127.0.0.1", f"--port={cache_port}", "--user=nobody"]
        self._cache = Server(cache_command, directory / "memcached.log", cache_port)
        swift_command = ["/usr/bin/python3", "-I", Path(__file__).with_name("swift_node.py"), directory / "swift"]
        super().__init__([*swift_command, str(port), str(cache_port)], directory / "s3.log", port, env={})

    def start(self):
        self._cache.start()
        return super().start()

    def stop(self):
        super().stop()
        self._cache.stop()

    def open_client(self):
        endpoint = f"http://127.0.0.1:{self.port}"
        return closing(boto3.client("s3", "us-east-1", endpoint_url=endpoint, config=Config(proxies={}), **S3_ACCOUNT))

    def create_bucket(self):
        """Create a bucket, and return environment variables that select it and only this server."""
        name = f"prespec{next(_name_counter)}"
        with self.open_client() as client:
            client.create_bucket(Bucket=name)
        return {
            "PRESPEC_S3_BUCKET": name,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_DEFAULT_REGION": "us-east-1",
            **{name.upper(): value for name, value in S3_ACCOUNT.items()},
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }


def find_executable(name):
    """Return the path of `name`, from PATH or Debian's server directories."""
    executable = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or max(
        Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None
    )
    if not executable:
        raise FileNotFoundError(f"{name} is not installed. .ci/run lists the Debian packages that the tests need.")
    return executable


@dataclass
class Servers:
    postgresql: PostgreSQL
    redis: Redis
    s3: S3 | None = None


@contextmanager
def run_servers(*server_classes):
    with TemporaryDirectory(prefix="prespec-services-") as temporary_directory, ExitStack() as stack:
        Path(temporary_directory).chmod(0o711)
        servers = [server_class(Path(temporary_directory)) for server_class in server_classes]
        for server in servers:
            stack.callback(server.stop)
            server.start()
        yield servers
