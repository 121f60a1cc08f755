"""gunicorn's settings: `gunicorn --config python:prespec.gunicorn`. WEB_CONCURRENCY is the number of processes."""

import gc
from importlib import import_module

wsgi_app = "prespec.wsgi"
worker_class = "gthread"  # A sync worker is killed at its timeout, in the middle of a long upload.
threads = 4
control_socket_disable = True

logconfig_dict = {
    "formatters": {"json": {"()": "prespec.operations.logging_config.build_json_formatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # The access log would contain review link tokens. `log_requests` writes a log without them.
    "loggers": {"gunicorn.access": {"level": "ERROR"}, "gunicorn.error": {"level": "INFO", "propagate": True}},
}


def on_starting(_arbiter: object) -> None:
    from prespec.operations.deployment_checks import find_web_process_problems

    if problems := find_web_process_problems(runs_workers=False):
        raise SystemExit("\n".join(map(str, problems)))


def post_worker_init(_worker: object) -> None:
    """Import the views and call `gc.freeze`. Otherwise garbage collection takes a third of the CPU time."""
    import_module("prespec.urls")
    gc.freeze()
    gc.set_threshold(50_000)
