"""The `prespec manage` command."""

import click

from prespec.cli import _django_setup


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Run a Django management command, as manage.py does in a checkout."""
    from django.core.management import execute_from_command_line

    with _django_setup.open_registry():
        execute_from_command_line(["prespec manage", *arguments])
