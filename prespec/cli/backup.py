"""The `prespec backup` command."""

from pathlib import Path

import click

from prespec.cli import _django_setup


@click.command()
@click.argument("backup_directory", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
def command(backup_directory: Path) -> None:
    """Write an encrypted backup of the database, vault and keys to the new directory DIR.

    The registry can stay running. The passphrase is read from PRESPEC_BACKUP_PASSPHRASE or from a prompt.
    """
    with _django_setup.open_registry():
        from prespec.operations.backup.create import create_backup

        _django_setup.require_registry()
        contents = create_backup(backup_directory, _django_setup.read_passphrase(confirm=True))
    click.echo(
        f"{backup_directory} contains {contents.entries} ledger entries, "
        f"{len(contents.vault)} vault files and the keys."
    )
    if contents.missing:
        names = ", ".join(contents.missing)
        click.echo(f"These vault files are missing or corrupt, and were not backed up: {names}", err=True)
        click.echo("Keep your earlier backups, and copy each file from one of them into the vault.", err=True)
        raise SystemExit(_django_setup.FAILURE_EXIT_CODE)
