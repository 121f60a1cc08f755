from pathlib import Path
from typing import Any

import click

from prespec.cli.check_manuscript import add_check_options, check_file


@click.command()
@click.argument("table", type=click.Path(path_type=Path))
@add_check_options
def command(table: Path, **options: Any) -> None:
    """Check a manuscript's table of claims, CSV or Excel, against a registry.

    The exit status is 1 if it fails, and 3 if the check is incomplete until an editor resolves some rows.
    """
    check_file(table, **options)
