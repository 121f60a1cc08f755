"""The `prespec restore` command."""

from pathlib import Path
from typing import IO

import click

from prespec.cli import _django_setup

ROLLBACK_HINT = """\
Look for a later backup. If there is none, --accept-rollback continues without the lost entries and records the
rollback in the ledger. Any checkpoint, receipt or bundle issued after the backup proves that entries were lost."""


@click.command()
@click.argument("backup_directory", metavar="DIR", type=click.Path(path_type=Path, exists=True, file_okay=False))
@_django_setup.checkpoint_option
@click.option("--accept-rollback", is_flag=True, help="Restore despite lost ledger entries, and record the rollback.")
def command(backup_directory: Path, notes: tuple[IO[str], ...], accept_rollback: bool) -> None:
    """Restore the backup in DIR, with its vault and keys, to an empty SQLite or PostgreSQL database.

    The passphrase is read from PRESPEC_BACKUP_PASSPHRASE or from a prompt.
    """
    with _django_setup.open_registry():
        from prespec.operations.backup.file_format import Backup, DamagedBackupError
        from prespec.operations.backup.restore import Restoration
        from registry.ledger.rollback_detection import RollbackError

        try:
            backup = Backup.open(backup_directory, _django_setup.read_passphrase(confirm=False))
            restoration = Restoration(backup)
            checkpoints = _django_setup.read_tree_heads(notes, restoration.public_keys)
            missing_files = restoration.restore_backup(checkpoints, accept_rollback=accept_rollback)
        except (DamagedBackupError, RollbackError) as error:
            click.echo(f"Nothing was restored. {error}", err=True)
            if isinstance(error, RollbackError):
                click.echo(ROLLBACK_HINT, err=True)
            raise SystemExit(_django_setup.FAILURE_EXIT_CODE) from None
    contents = backup.contents
    click.echo(
        f"Restored {contents.entries} ledger entries, {len(contents.vault)} vault files and the keys, "
        f"as they were at {contents.taken_at:%Y-%m-%d %H:%M} UTC."
    )
    if missing_files:
        names = ", ".join(missing_files)
        click.echo(f"Neither the backup nor the vault has an intact copy of these files: {names}", err=True)
        click.echo(
            "Studies that need them are blocked until you copy them from an earlier backup into the vault.", err=True
        )
    # `backup` has already reported the files that it left out.
    if set(missing_files) - set(contents.missing):
        raise SystemExit(_django_setup.FAILURE_EXIT_CODE)
