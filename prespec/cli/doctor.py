"""The `prespec doctor` command."""

from typing import IO

import click

from prespec.cli import _django_setup

MAX_ERRORS_SHOWN = 20


@click.command()
@_django_setup.checkpoint_option
def command(notes: tuple[IO[str], ...]) -> None:
    """Verify the ledger, the database records and every vault file. The registry can stay running."""
    all_passed = True
    with _django_setup.open_registry():
        from prespec.operations.integrity import run_integrity_checks
        from registry import keys

        _django_setup.require_prepared()
        for check in run_integrity_checks(
            _django_setup.read_tree_heads(notes, keys.load_public_keys()) if notes else []
        ):
            click.echo(f"{check.status:<12} {check.description}")
            for error in check.errors[:MAX_ERRORS_SHOWN]:
                click.echo(f"{'':<12} {error}")
            if len(check.errors) > MAX_ERRORS_SHOWN:
                click.echo(f"{'':<12} And {len(check.errors) - MAX_ERRORS_SHOWN} more.")
            all_passed &= check.status == "ok"
    if not all_passed:
        raise SystemExit(_django_setup.FAILURE_EXIT_CODE)
