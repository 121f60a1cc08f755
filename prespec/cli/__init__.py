"""The command-line interface. Each command is the attribute `command` of a module of the same name, imported on use."""

import atexit
import gc
import importlib
from typing import Any

import click

from registry.core.base.errors import InputError

BAD_INPUT_EXIT_CODE = 2
COMMANDS = (
    "backup",
    "check",
    "check-claims",
    "check-manuscript",
    "demo",
    "deposit",
    "develop",
    "doctor",
    "extract-claims",
    "init",
    "manage",
    "rehearse",
    "restore",
    "runner",
    "sample-size",
    "sap",
    "score",
    "serve",
    "simulate",
    "status",
    "submit",
    "verify",
)
LONG_RUNNING_COMMANDS = ("serve", "manage")


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(error, err=True)
            ctx.exit(BAD_INPUT_EXIT_CODE)


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="prespec")
@click.pass_context
def main(context: click.Context) -> None:
    """Lock, evaluate and audit validations of omics and biomarker signatures."""
    # Garbage collection of library objects, during import and at exit, takes a sixth of a small run's time.
    gc.set_threshold(100_000 if context.invoked_subcommand in LONG_RUNNING_COMMANDS else 2_000_000)
    atexit.register(gc.freeze)
