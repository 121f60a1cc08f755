"""The `ready` management command."""

from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from prespec.operations.monitoring.health_checks import run_health_checks


class Command(BaseCommand):
    help = "Fail unless this machine can reach the database, the broker and the vault, and has its keys."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--worker", action="store_true", help="Require the workers' keys too.")

    def handle(self, *args: Any, worker: bool, **options: Any) -> None:
        if errors := [f"{name}: {error}" for name, error in run_health_checks(worker=worker).items() if error]:
            raise CommandError("\n".join(errors))
