import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from registry.core.scaffolding.file_detection import DetectedFiles


@click.command()
@click.argument("study_directory", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
def command(study_directory: Path) -> None:
    """Draft a study's three YAML files from the tables in DIR.

    The event status, the time unit and the success criterion are left as placeholders to fill in.
    The per-specimen files of STAR, Salmon, the GDC and NanoString are merged into a matrix in DIR.
    Existing files are not overwritten.
    """
    from registry.core.scaffolding.writer import scaffold_study
    from registry.core.scaffolding.yaml_lines import PLACEHOLDER_TEXT

    scaffold = scaffold_study(study_directory)
    detected_files = scaffold.detected_files
    for matrix in scaffold.merged_matrices:
        for problem in matrix.problems.problems:
            click.echo(problem, err=True)
        if matrix.description:
            click.echo(matrix.description)
    _print_detected_files(detected_files)
    for name, placeholder_count in scaffold.placeholders.items():
        click.echo(f"Wrote {study_directory / name}, with {placeholder_count} values to fill in.")
    for name in scaffold.existing_files:
        click.echo(f"Kept {study_directory / name}, which already exists. Delete it to regenerate it.")
    click.echo(
        f"Complete the lines marked {PLACEHOLDER_TEXT}, then run: prespec check {shlex.quote(str(study_directory))}"
    )
    if not detected_files.weights:
        click.echo(f"For the cohort alone, run: prespec check {shlex.quote(str(study_directory / 'cohort.yaml'))}")


def _print_detected_files(detected_files: "DetectedFiles") -> None:
    for problem in detected_files.problems.problems:
        click.echo(problem, err=True)
    if detected_files.samples:
        click.echo(f"Samples:  {detected_files.samples} ({detected_files.row_count:,} rows)")
    if detected_files.matrix:
        click.echo(f"Matrix:   {detected_files.matrix} ({detected_files.feature_file.description})")
    if detected_files.feature_map:
        click.echo(f"Names:    {detected_files.feature_map} ({len(detected_files.name_map):,} features)")
    for name, table in detected_files.weights.items():
        click.echo(f"Weights:  {name} ({len(table.weights):,} inputs)")
    if detected_files.unused_files:
        click.echo(f"Not used: {', '.join(detected_files.unused_files)}")
