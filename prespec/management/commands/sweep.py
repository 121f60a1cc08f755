"""The `sweep` management command."""

import signal
import threading
from typing import Any

from django.core.management import BaseCommand

from registry.jobs.scheduler import run_periodic_tasks


class Command(BaseCommand):
    help = "Run periodic tasks: requeue lost jobs, delete destroyed files, and persist and timestamp checkpoints."

    def handle(self, *args: Any, **options: Any) -> None:
        stop_event = threading.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: stop_event.set())
        run_periodic_tasks(stop_event)
