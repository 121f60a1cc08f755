from pathlib import Path

import click

from registry.core.base.errors import InputError, Problem


@click.command()
@click.argument("path", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a .pdf or .docx file, with charts of power and interval width against the number of patients.",
)
def command(path: Path, as_json: bool, out: Path | None) -> None:
    """Calculate how many patients a study on a planned cohort needs.

    There is one criterion for each of the plan's `precision` targets, and for each hypothesis that has `assume`. The
    assumptions come from `planned` in cohort.yaml.
    """
    from evaluations.core.sample_size.calculation import compute_sample_size
    from prespec.cli._sample_size_text import format_sample_size
    from prespec.planning import load_local_study
    from registry.core.specs.plan import PLAN_FILE_NAME

    study = load_local_study(path)
    sample_size = compute_sample_size(study.build_assumptions())
    if not sample_size.criteria:
        message, hint = "The plan has nothing to size it by.", "Add `precision`, or `assume` to a hypothesis."
        raise InputError(Problem("no-criterion", message, hint, PLAN_FILE_NAME))
    if sample_size.patients is None:
        raise InputError(
            *(
                Problem("no-sample-size", criterion.reason or "", key=criterion.hypothesis or criterion.metric)
                for criterion in sample_size.criteria
            )
        )
    if out:
        from audits.core.report.sample_size import build_sample_size_report
        from prespec.cli._documents import write_documents

        write_documents(build_sample_size_report(study.specs.plan.title, sample_size), [out])
    click.echo(sample_size.model_dump_json(indent=1) if as_json else format_sample_size(sample_size))
