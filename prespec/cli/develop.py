import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from evaluations.core.training.schemas import DevelopmentResults

PATH_TYPE = click.Path(path_type=Path)


@click.command()
@click.argument("cohort_files", metavar="COHORT...", nargs=-1, required=True, type=PATH_TYPE)
@click.argument("recipe_file", metavar="RECIPE", type=PATH_TYPE)
@click.option("--endpoint", required=True, metavar="NAME", help="The cohort's endpoint to predict.")
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to write signature.yaml and its tables, report.pdf and results.json.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option("--arm", type=click.Choice(["control", "treated"]), help="Use only this arm of a trial.")
@click.option("--name", help="The signature's name.")
@click.option("--population", help="The signature's intended-use population.")
def command(
    cohort_files: tuple[Path, ...],
    recipe_file: Path,
    endpoint: str,
    out: Path,
    as_json: bool,
    arm: str | None,
    **metadata: str | None,
) -> None:
    """Develop a signature from cohorts and a recipe, with complete cross-validation.

    Every step of the recipe is repeated inside each fold. The complete cross-validation estimate is shown with the two
    usual biased estimates, and the signature is written ready to lock. COHORT and RECIPE are YAML files, or directories
    that contain cohort.yaml and recipe.yaml. With several cohorts, each is held out in turn.
    """
    from audits.core.report.development import build_development_report
    from audits.core.report.pdf import render_pdf
    from evaluations.core.training.develop import develop_model
    from evaluations.core.training.signature_export import build_signature
    from prespec.cli._progress_bar import show_progress_bar
    from registry.core.base.errors import ProblemCollector
    from registry.core.base.files import DiskFile, open_output_directory
    from registry.core.cohorts.pooling import load_pooled_cohort
    from registry.core.signatures.writer import list_backup_directories, write_signature
    from registry.core.specs.loader import load_spec
    from registry.core.specs.recipe import Recipe

    cohort_paths = [path / "cohort.yaml" if path.is_dir() else path for path in cohort_files]
    recipe_file = recipe_file / "recipe.yaml" if recipe_file.is_dir() else recipe_file
    problems = ProblemCollector()
    with problems.collect_errors():
        recipe = load_spec(Recipe, DiskFile(recipe_file))
    with problems.collect_errors():
        cohort = load_pooled_cohort([DiskFile(path) for path in cohort_paths])
    problems.raise_if_any()
    references = [Path(os.path.relpath(path.resolve(), out.resolve())).as_posix() for path in cohort_paths]
    development_fields = {"trained_on_arm": arm} | (
        {"cohorts": references} if len(references) > 1 else {"cohort": references[0]}
    )
    existing_backups = list_backup_directories(out)
    with open_output_directory(out), show_progress_bar() as progress:
        development_result = develop_model(recipe, cohort, endpoint, arm=arm, progress=progress)
        progress("Writing the signature and the report", 0, 1)
        signature = build_signature(development_result, cohort, metadata, development_fields)
        document = development_result.results.model_dump_json(indent=2)
        write_signature(signature, out)
        (out / "results.json").write_text(document + "\n", encoding="utf-8")
        (out / "report.pdf").write_bytes(
            render_pdf(build_development_report(development_result.results, signature.name))
        )
    click.echo(document if as_json else _format_summary(development_result.results))
    click.echo(f"Wrote signature.yaml, report.pdf and results.json to {out}.", err=True)
    for backup_directory in list_backup_directories(out) - existing_backups:
        click.echo(f"Moved the previous signature files to {backup_directory}.", err=True)


def _format_summary(results: "DevelopmentResults") -> str:
    from audits.core.formatting import format_count, format_number, format_p_value
    from audits.core.report.development import build_performance_table, get_main_estimate

    table = build_performance_table(results)
    rows = [[column.title for column in table.columns], *([cell.text for cell in row.cells] for row in table.rows)]
    width = max(len(row[0]) for row in rows)
    event_text = "" if results.events is None else f"{format_count(results.events, 'event')}, "
    lines = [
        f"{results.patients:,} patients, {event_text}"
        f"{format_count(results.candidates, 'candidate')}; {results.scheme}.",
        "",
        *(row[0].ljust(width) + "".join(cell.rjust(19) for cell in row[1:4]) for row in rows),
        "",
        "Report the complete estimate. The others are biased upwards.",
    ]
    if (permutation_p := get_main_estimate(results).p) is not None:
        lines.append(
            f"Permutation p-value: {format_p_value(permutation_p)} "
            f"({format_count(len(results.permutations), 'permutation')})."
        )
    lines += [
        f"Complete {rows[1][0]} in {cohort.name}: {format_number(cohort.estimate)}." for cohort in results.by_cohort
    ]
    return "\n".join([*lines, *results.notes])
