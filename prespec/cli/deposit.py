import posixpath
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import click

from prespec.cli import _options
from registry.core.base.errors import InputError
from registry.core.base.files import DiskFile


@click.command()
@click.argument("cohort", type=click.Path(path_type=Path))
@click.option("--minimum", type=int, help="Withhold results on fewer patients than this.  [default: 5]")
@click.option("--fulfils", type=_options.RegistryId("CO"), help="The id of the planned cohort whose data these are.")
@_options.server_option
def command(cohort: Path, minimum: int | None, fulfils: str | None, server: str) -> None:
    """Check a cohort.yaml and its tables, deposit them in a registry, and print the cohort's id.

    Only the files that cohort.yaml refers to are sent. If it has `planned` in place of `samples`, it is registered as a
    planned cohort. Requires the API token of a vetted custodian.
    """
    from prespec.cli._formatting import list_cohort_notes
    from prespec.client import Client, parse_problems
    from registry.core.cohorts.loader import load_cohort
    from registry.core.specs.cohort import CohortSpec
    from registry.core.specs.loader import load_spec

    cohort = cohort / "cohort.yaml" if cohort.is_dir() else cohort
    with Client(server, needs_token=True) as client, ExitStack() as streams:
        options = {name: value for name, value in {"minimum": minimum, "fulfils": fulfils}.items() if value is not None}
        if (spec := load_spec(CohortSpec, DiskFile(cohort))).is_planned and not fulfils:
            click.echo(client.post_json("planned-cohorts/", json={"cohort": spec.to_document()} | options)["id"])
            return
        if spec.planned and not fulfils:
            raise click.UsageError("cohort.yaml has both `planned` and `samples`. Add --fulfils, or remove `planned`.")
        click.echo("Checking the files.", err=True)
        opened_files: dict[str, DiskFile] = {}
        loaded_cohort = load_cohort(_TrackedFile(DiskFile(cohort), cohort.name, opened_files))
        for note in list_cohort_notes(loaded_cohort):
            click.echo(note, err=True)
        if sys.stdin.isatty() and not loaded_cohort.assayed.all():
            click.confirm("A deposit is permanent. Continue?", abort=True, err=True)
        click.echo(f"Sending {', '.join(opened_files)}.", err=True)
        files = [("files", ("sealed", streams.enter_context(file.open()))) for file in opened_files.values()]
        data = {"paths": list(opened_files), "spec_path": cohort.name} | options
        cohort_id = client.post_json("cohorts/", data=data, files=files)["id"]
        click.echo(f"Cohort {cohort_id}: waiting for a worker to accept it.", err=True)
        custody_record = client.poll_until(
            f"cohorts/{cohort_id}/custody/", until=lambda response: response["state"] != "uploaded"
        )
    if custody_record["problems"]:
        raise InputError(*parse_problems(custody_record))
    click.echo(cohort_id)


@dataclass(frozen=True)
class _TrackedFile:
    """A file on disk that, when opened, records itself in `opened_files` under its upload path."""

    file: DiskFile
    path: str
    opened_files: dict[str, DiskFile]

    @property
    def name(self) -> str:
        return self.file.name

    def open(self) -> BinaryIO:
        stream = self.file.open()
        self.opened_files[self.path] = self.file
        return stream

    def resolve_sibling(self, path: str) -> "_TrackedFile":
        sibling_path = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), path))
        return _TrackedFile(self.file.resolve_sibling(path), sibling_path, self.opened_files)
