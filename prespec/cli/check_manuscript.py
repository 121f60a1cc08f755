import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from prespec.cli import _options
from registry.core.base.files import DiskFile, open_output_directory

EXIT_CODES = {"pass": 0, "fail": 1, "incomplete": 3}

_OPTIONS = (
    click.option(
        "--study",
        type=_options.RegistryId("PS", "RV"),
        help="The study or anonymous review, if the file does not name it.",
    ),
    click.option("--link", help="The authors' review link, for a study under embargo."),
    click.option(
        "--cites", type=_options.RegistryId("PS"), multiple=True, help="Another study that the manuscript cites."
    ),
    click.option("--acknowledges", metavar="RULE", multiple=True, help="A finding that the manuscript reports."),
    click.option("--post-hoc", is_flag=True, help="The manuscript says that the analysis was post hoc."),
    click.option(
        "--decide",
        "decisions",
        metavar="N=DECISION",
        multiple=True,
        help="Resolve statement N: other-source, exploratory, misreported, or one of its choices.",
    ),
    click.option("--receipt", type=click.Path(path_type=Path), help="Where to save the signed receipt."),
    click.option("--pdf", type=click.Path(path_type=Path), help="Where to save the one-page summary."),
    click.option("--json", "as_json", is_flag=True, help="Print the API response as JSON."),
    _options.server_option,
)


def add_check_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def check_file(
    path: Path, *, receipt: Path | None, pdf: Path | None, as_json: bool, server: str, **fields: Any
) -> None:
    """Send the file at `path` and the request's `fields` to `server`, print the result, and exit with its status."""
    from audits.core.manuscripts.check_results import SignedDocumentCheckResult
    from audits.core.manuscripts.reader_process import MAX_FILE_BYTES
    from prespec.client import Client

    with DiskFile(path).open() as stream:
        files = {"file": (path.name, stream.read(MAX_FILE_BYTES + 1))}
    data = {name: value for name, value in (fields | {"pdf": pdf is not None}).items() if value}
    with Client(server) as client:
        result = SignedDocumentCheckResult.model_validate(
            client.post_json("checks/manuscript/", data=data, files=files)
        )
    click.echo(result.model_dump_json(indent=1, exclude={"pdf"}) if as_json else result.format_text())
    for output_path, content in ((receipt, result.receipt.encode()), (pdf, base64.b64decode(result.pdf or ""))):
        if output_path:
            with open_output_directory(output_path.parent):
                output_path.write_bytes(content)
    raise SystemExit(EXIT_CODES[result.verdict])


@click.command()
@click.argument("manuscript", metavar="FILE", type=click.Path(path_type=Path))
@add_check_options
def command(manuscript: Path, **options: Any) -> None:
    """Check a manuscript, as DOCX, PDF, JATS XML or text, against a registry, which does not store it.

    The exit status is 1 if it fails, and 3 if the check is incomplete until an editor resolves some statements.
    """
    check_file(manuscript, **options)
