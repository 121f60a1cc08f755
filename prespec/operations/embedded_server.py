"""The embedded service: a web server, one Celery worker per queue and the scheduler, in a single process."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from wsgiref.types import StartResponse, WSGIEnvironment

from cheroot.wsgi import Server
from django.core.management import CommandError, call_command

from prespec.cli import _django_setup
from registry.core.base.errors import InputError, Problem

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
MAX_REQUEST_BYTES = 16 * 2**30
SHUTDOWN_TIMEOUT_SECONDS = 5
_shutdown_callbacks: list[Callable[[], object]] = []


@contextmanager
def bind_server(host: str, *ports: int) -> Iterator[Server]:
    """Yield a server bound to the first free port of `ports` on `host`, before any file is created.

    Port 0 selects any free port.
    """
    server = next(filter(None, (_try_bind(host, port) for port in ports)), None)
    if server is None:
        message = f"Port {ports[0]} on {host} cannot be opened. It may be in use."
        raise InputError(Problem("no-address", message, "Choose another port with --port."))
    bound_port = server.bind_addr[1]
    url_host = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host  # noqa: S104
    os.environ.setdefault("PRESPEC_URL", f"http://{url_host}:{bound_port}")
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, _interrupt_once)
    try:
        yield server
    finally:
        server.stop()


def _interrupt_once(*_: object) -> None:
    """Run the shutdown callbacks, restore the default signal handlers and raise KeyboardInterrupt.

    A second signal then kills the process. An exception inside `stop` would leave threads that never release the port.
    """
    # A wrapper such as make repeats the signal at once, which must not interrupt the callbacks.
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    for callback in _shutdown_callbacks:
        callback()
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)
    raise KeyboardInterrupt


def _try_bind(host: str, port: int) -> Server | None:
    server = Server((host, port), _handle_request, request_queue_size=128, timeout=60, shutdown_timeout=1)
    server.max_request_body_size, server.max_request_header_size = MAX_REQUEST_BYTES, 2**16
    try:
        server.prepare()
    except OSError:
        return None
    return server


@contextmanager
def serve_on_loopback() -> Iterator[str]:
    """Handle requests on a free loopback port during the block, and yield the server's URL."""
    server = _try_bind("127.0.0.1", 0)
    if server is None:
        raise InputError(Problem("no-address", "No port on 127.0.0.1 can be opened."))
    threading.Thread(target=server.serve, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.bind_addr[1]}"
    finally:
        server.stop()


def start_workers() -> None:
    """Migrate the data directory and start the workers as daemon threads. Interrupted jobs resume on restart."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "prespec.settings"
    try:
        with _django_setup.open_registry():
            call_command("prepare", verbosity=0)
    except CommandError as error:
        raise InputError(Problem("bad-data-folder", str(error))) from error

    from prespec.celery import make_app
    from registry import jobs
    from registry.jobs import scheduler

    _shutdown_callbacks.append(lambda: jobs.begin_shutdown(timeout_seconds=SHUTDOWN_TIMEOUT_SECONDS))
    for queue in (jobs.SHORT_QUEUE, jobs.LONG_QUEUE):
        # An app consumes one set of queues, so each worker has its own.
        worker = make_app().WorkController(
            hostname=f"{queue}@embedded",
            queues=[queue],
            pool="solo",
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        )
        threading.Thread(target=worker.start, daemon=True).start()
    jobs.dispatch_due_jobs(include_not_due=True)
    threading.Thread(target=scheduler.run_periodic_tasks, args=[threading.Event()], daemon=True).start()


def serve_until_stopped(server: Server) -> None:
    """Handle requests on `server` until SIGINT or SIGTERM."""
    # An interrupt inside the server's own loop can lose a worker's wake-up, and the process then never exits.
    server_thread = threading.Thread(target=server.serve, daemon=True)
    with suppress(KeyboardInterrupt):
        server_thread.start()
        server_thread.join()


def _handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    from prespec.wsgi import application

    body = environ["wsgi.input"]
    response = application(environ, start_response)
    # cheroot would read the remainder of a rejected upload into memory at once.
    with suppress(OSError):
        while body.read(2**20):
            pass
    return response
