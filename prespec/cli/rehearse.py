from pathlib import Path

import click


@click.command()
@click.argument("study_directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default="prespec-rehearsal",
    show_default=True,
    help="Where to write report.pdf, results.json, estimates.csv and manuscript-files/.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option(
    "--confirm",
    is_flag=True,
    help="Recompute each hypothesis's estimate with lifelines or scikit-learn, as a registry does. "
    "A disagreement writes nothing and exits with status 1.",
)
@click.option(
    "--as-released", is_flag=True, help="Round and withhold results as a registry would before it publishes them."
)
@click.option("--minimum", metavar="N", type=int, help="With --as-released, the minimum group size.  [default: 5]")
def command(
    study_directory: Path, out: Path, as_json: bool, confirm: bool, as_released: bool, minimum: int | None
) -> None:
    """Evaluate and audit a study directory on this machine.

    Nothing is registered. Results are exact, unless --as-released is given. The exit status is 0 for any verdict.
    """
    from audits.core.recalibrated_signature import find_usable_parameters
    from evaluations.core.confirmation.schemas import ConfirmationError
    from prespec.cli import _formatting
    from prespec.cli._progress_bar import show_progress_bar
    from prespec.rehearsal import RECALIBRATED_DIRECTORY_NAME, rehearse

    with show_progress_bar() as progress:
        try:
            rehearsal = rehearse(
                study_directory, progress=progress, confirm=confirm, as_released=as_released, minimum=minimum
            )
        except ConfirmationError as error:
            raise click.ClickException(str(error)) from error
        progress("Writing the report", 0, 1)
        rehearsal.write(out)
    click.echo(rehearsal.to_json() if as_json else _formatting.format_results(rehearsal.results))
    click.echo(f"\nThe report of this unregistered rehearsal is {out / 'report.pdf'}.", err=True)
    if find_usable_parameters(rehearsal.results):
        click.echo(f"The recalibrated signature is in {out / RECALIBRATED_DIRECTORY_NAME}.", err=True)
