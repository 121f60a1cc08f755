import json
from pathlib import Path

import click

from registry.core.base.files import DiskFile

_JSON_FIELDS = ("metric", "estimate", "lower", "upper", "p", "location", "quote")


@click.command()
@click.argument("manuscript", metavar="FILE", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the estimates as JSON, each with its sentence.")
def command(manuscript: Path, as_json: bool) -> None:
    """List the estimates that a manuscript reports: DOCX, PDF, JATS XML or text. Nothing leaves this machine."""
    from audits.core.manuscripts.reader_process import MAX_FILE_BYTES, extract_in_child_process

    with DiskFile(manuscript).open() as stream:
        extraction = extract_in_child_process(stream.read(MAX_FILE_BYTES + 1), str(manuscript))
    statements = [statement for statement in extraction.statements if statement.is_result]
    if as_json:
        claims = [{name: getattr(statement, name) for name in _JSON_FIELDS} for statement in statements]
        click.echo(json.dumps({"study": extraction.study, "claims": claims}, indent=1))
        return
    for statement in statements:
        click.echo(f"{statement.location}: {statement.metric or 'unknown metric'} {statement.format_numbers()}")
    click.echo(f"Estimates found: {len(statements)}.", err=True)
