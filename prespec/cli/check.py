from pathlib import Path

import click


@click.command()
@click.argument("path", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the preflight as JSON.")
def command(path: Path, as_json: bool) -> None:
    """Check that a study directory can run, without unblinding its results.

    This is the preflight that a plan must pass to be locked. It shows the usable patients, the power, and the findings
    that need no outcome. Given a cohort.yaml instead of DIR, it checks that cohort alone and shows its totals.
    A plan on a planned cohort is checked against the specs alone.
    """
    from prespec.planning import load_planned_study
    from registry.core.studies.directory import is_cohort_file

    if is_cohort_file(path):
        click.echo(_check_cohort(path, as_json))
    elif planned_study := load_planned_study(path):
        from prespec.cli._sample_size_text import format_outline

        outline = planned_study.build_outline()
        click.echo(outline.model_dump_json(indent=1) if as_json else format_outline(outline))
    else:
        click.echo(_check_study(path, as_json))


def _check_study(study_directory: Path, as_json: bool) -> str:
    from audits.core.dry_run import perform_dry_run
    from audits.core.engine import run_preflight_checks
    from evaluations.core.data.cohort_totals import count_totals
    from prespec.cli import _formatting
    from prespec.cli._progress_bar import show_progress_bar
    from registry.core.cohorts.cell_size import DEFAULT_MIN_CELL_SIZE
    from registry.core.studies.directory import load_study

    with show_progress_bar() as progress:
        progress("Reading the files", 0, 1)
        inputs = load_study(study_directory)
        progress("Checking the plan", 0, 1)
        preflight = run_preflight_checks(inputs, [count_totals(cohort) for cohort in inputs.cohorts])
        progress("Dry run on synthetic outcomes", 0, 1)
        perform_dry_run(inputs, min_cell_size=DEFAULT_MIN_CELL_SIZE)
    return preflight.model_dump_json(indent=1) if as_json else _formatting.format_preflight(preflight)


def _check_cohort(path: Path, as_json: bool) -> str:
    from evaluations.core.data.cohort_totals import count_totals
    from evaluations.core.screening.cohorts import require_no_outcome_copies
    from prespec.cli import _formatting
    from prespec.cli._progress_bar import show_progress_bar
    from registry.core.base.files import DiskFile
    from registry.core.cohorts.loader import load_cohort

    with show_progress_bar() as progress:
        progress("Reading the files", 0, 1)
        cohort = load_cohort(DiskFile(path))
        require_no_outcome_copies(cohort, path.name)
    totals = count_totals(cohort)
    return (
        totals.model_dump_json(indent=1)
        if as_json
        else _formatting.format_cohort(totals, _formatting.list_cohort_notes(cohort))
    )
