"""Periodic tasks that recover from process, broker and network failures."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from django.core.management import call_command
from django.db import close_old_connections

from registry import jobs, ledger
from registry.actions.deposit_drafts import delete_expired_drafts
from registry.actions.dois import queue_doi_registrations
from registry.actions.planned_cohorts import send_deposit_reminders
from registry.actions.preflights import resume_deferred_preflights
from registry.actions.unblinding import start_held_studies
from registry.actions.vault_files import delete_unreferenced_files
from registry.ledger import rollback_detection

logger = logging.getLogger(__name__)

PERIODIC_TASKS: dict[Callable[[], object], float] = {
    jobs.dispatch_due_jobs: 1,
    rollback_detection.persist_checkpoint: 10,
    delete_unreferenced_files: 60,
    ledger.stamp_latest_checkpoint: 60,
    start_held_studies: 3600,  # Retries an overlap check whose job failed.
    resume_deferred_preflights: 3600,  # Retries a locked plan's preflight whose job failed.
    delete_expired_drafts: 3600,
    send_deposit_reminders: 3600,
    queue_doi_registrations: 60,
    partial(call_command, "clearsessions"): 24 * 3600,
}
"""Maps each task to its interval in seconds. Each is safe to run concurrently with itself."""


def run_periodic_tasks(stop_event: threading.Event) -> None:
    due_times = dict.fromkeys(PERIODIC_TASKS, 0.0)
    while not stop_event.wait(min(PERIODIC_TASKS.values())):
        for task, interval_seconds in PERIODIC_TASKS.items():
            if time.monotonic() >= due_times[task]:
                due_times[task] = time.monotonic() + interval_seconds
                _run_task(task)


def _run_task(task: Callable[[], object]) -> None:
    try:
        close_old_connections()
        task()
    except Exception:
        logger.exception("The periodic task %s failed and will be retried.", getattr(task, "__name__", task))
