"""The `prepare` management command."""

from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.db import connection

from registry import keys, ledger
from registry.core.ledger.checkpoints import Checkpoint, NoteError
from registry.ledger import rollback_detection
from registry.models import LedgerEntry


class Command(BaseCommand):
    help = "Migrate the database and, for a new registry only, generate its keys. Run it before every start."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--accept-rollback",
            action="store_true",
            help="Continue despite lost ledger entries, and record the rollback.",
        )

    def handle(self, *args: Any, accept_rollback: bool, **options: Any) -> None:
        has_history = any(head.size for head in rollback_detection.load_persisted_heads().values())
        if has_history and not accept_rollback and not connection.introspection.table_names():
            raise CommandError(
                "The database is empty, but the vault belongs to a registry with a ledger. "
                "Check DATABASE_URL, or restore the database with `prespec restore`."
            )
        call_command("migrate", interactive=False, verbosity=options["verbosity"], skip_checks=True)
        if not LedgerEntry.objects.exists() and not has_history:
            keys.generate_missing_keys()
        if missing_keys := keys.list_missing_keys():
            raise CommandError(
                f"The ledger is not empty, and its keys are missing: {', '.join(map(str, missing_keys))}. "
                "Restore them from a backup. New keys could neither decrypt the vault nor extend the ledger."
            )
        try:
            Checkpoint.from_signed_note(ledger.get_latest_checkpoint().note, keys.load_public_keys())
        except NoteError as error:
            raise CommandError("The ledger was signed with other keys. Restore the original ledger keys.") from error
        if accept_rollback:
            rollback_detection.accept_rollback_in_ledger()
        try:
            rollback_detection.persist_checkpoint()
        except rollback_detection.RollbackError as error:
            hint = "Restore a later database. If there is none, run `prespec manage prepare --accept-rollback`."
            raise CommandError(f"{error} {hint}") from error
