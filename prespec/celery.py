"""The Celery app: `celery -A prespec.celery worker -Q short` and the same with `-Q long`."""

import logging
import os
from typing import Any

from celery import Celery, bootsteps, signals
from redis import ResponseError

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "prespec.settings")
os.environ.setdefault("CELERY_SKIP_CHECKS", "true")  # System checks would import every view into a worker.


class ReconnectOnRejectedWrite(bootsteps.Step):
    """A Celery bootstep that makes a worker reconnect when Redis is full or read-only.

    By default, Celery treats the rejected write as fatal and exits.
    """

    def __init__(self, consumer: Any, **_: Any) -> None:
        consumer.connection_errors += (ResponseError,)


def make_app() -> Celery:
    celery_app = Celery("prespec", set_as_current=False, include=["registry.tasks", "audits.tasks"])
    celery_app.config_from_object("django.conf:settings", namespace="CELERY")
    celery_app.steps["consumer"].add(ReconnectOnRejectedWrite)
    return celery_app


@signals.setup_logging.connect
def _disable_celery_logging_setup(**_: Any) -> None:
    """Stop Celery from configuring logging, which it does unless this signal has a receiver."""
    logging.captureWarnings(True)


@signals.worker_shutting_down.connect
def _refund_attempt_on_shutdown(**_: Any) -> None:
    """Refund the attempts of the running jobs, since a supervisor may kill the worker before they finish.

    A refunded attempt does not count towards the job's attempt limit.
    """
    from registry import jobs

    jobs.begin_shutdown()


@signals.celeryd_init.connect
def _require_mail_server(**_: Any) -> None:
    """Stop a standalone worker whose EMAIL_URL is unset or would print account email to the console.

    The embedded workers do not send this signal.
    """
    from prespec.operations.deployment_checks import find_mail_problems

    if problems := find_mail_problems():
        raise SystemExit(str(problems[0]))


app = make_app()
app.set_default()
