"""Django setup, preconditions and options for the operator commands."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

import click

from registry.core.base.errors import InputError, Problem

if TYPE_CHECKING:
    from registry.core.ledger.checkpoints import VerifierKey
    from registry.ledger.rollback_detection import TreeHead

FAILURE_EXIT_CODE = 1
PASSPHRASE_VARIABLE = "PRESPEC_BACKUP_PASSPHRASE"  # noqa: S105

checkpoint_option = click.option(
    "--checkpoint",
    "notes",
    multiple=True,
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="A saved checkpoint that the ledger must extend. May be repeated.",
)


@contextmanager
def open_registry() -> Iterator[None]:
    """Set up Django from the environment. Convert configuration, disk, database and S3 errors to InputError."""
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.db import OperationalError

    from registry.vault.storage import get_storage_error_types

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "prespec.settings")
    outage_errors: tuple[type[Exception], ...] = (OSError, OperationalError)
    try:
        django.setup()
        outage_errors += get_storage_error_types()
        yield
    except ImproperlyConfigured as error:
        raise InputError(Problem("bad-setting", str(error))) from error
    except outage_errors as error:
        raise InputError(Problem("unavailable", f"The command could not finish: {error}")) from error


def require_registry() -> None:
    from django.conf import settings
    from django.db import connection

    from registry.models import LedgerEntry

    if LedgerEntry._meta.db_table not in connection.introspection.table_names():
        message = f"The database {settings.DATABASES['default']['NAME']} contains no registry."
        hint = "Set PRESPEC_HOME and DATABASE_URL to the service's values, or create one with `prespec manage prepare`."
        raise InputError(Problem("no-registry", message, hint))


def require_prepared() -> None:
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    require_registry()
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        message = "The database schema is from an earlier release."
        raise InputError(Problem("not-prepared", message, "Back it up, and run `prespec manage prepare`."))


def read_passphrase(*, confirm: bool) -> str:
    """Return the passphrase from the environment or a prompt, which asks twice if `confirm` is true.

    A command-line option would be visible to other local users.
    """
    try:
        return os.environ.get(PASSPHRASE_VARIABLE) or click.prompt(
            "The backup's passphrase", hide_input=True, confirmation_prompt=confirm, err=True
        )
    except click.Abort:
        # click would exit with 1, which for a backup means that it was written.
        hint = f"Type it, or set {PASSPHRASE_VARIABLE} where there is no terminal."
        raise InputError(
            Problem("no-passphrase", "No passphrase was provided, so the command was aborted.", hint)
        ) from None


def read_tree_heads(notes: Sequence[IO[str]], keys: Sequence["VerifierKey"]) -> list["TreeHead"]:
    from registry.core.ledger.checkpoints import Checkpoint, NoteError
    from registry.ledger.rollback_detection import TreeHead

    tree_heads = []
    for note in notes:
        try:
            checkpoint = Checkpoint.from_signed_note(f"{note.read().rstrip()}\n", keys)
        except NoteError as error:
            hint = "Pass a checkpoint of this registry. If a newer key signed it, this ledger is out of date."
            raise InputError(Problem("bad-checkpoint", str(error), hint, note.name)) from None
        tree_heads.append(TreeHead(checkpoint.size, checkpoint.root))
    return tree_heads
