from pathlib import Path
from typing import Any

import click

from registry.core.base.errors import InputError, Problem

DEFAULT_PATIENTS = 400
COUNT_TYPE = click.IntRange(1, 1_000_000)


def _parse_flaw_sizes(
    context: click.Context, option: click.Parameter, flaws: tuple[str, ...]
) -> dict[str, float | None]:
    name_size_pairs = [flaw.partition("=") for flaw in flaws]
    try:
        return {name: float(size) if size else None for name, _, size in name_size_pairs}
    except ValueError:
        raise click.BadParameter(
            f"SIZE must be a number, as in duplicate-samples=10, got {', '.join(flaws)}."
        ) from None


@click.command()
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--plan",
    type=click.Path(exists=True, path_type=Path),
    help="A study directory or plan.yaml to generate dummy data for. Its cohorts' tables need not exist.",
)
@click.option(
    "--patients",
    type=click.IntRange(10, 1_000_000),
    help=f"The number of patients per cohort.  [default: a planned cohort's usable patients, or {DEFAULT_PATIENTS}]",
)
@click.option("--features", type=COUNT_TYPE, default=500, show_default=True, help="The number of features per matrix.")
@click.option("--seed", type=click.IntRange(0, 2**53 - 1), default=1, show_default=True, help="The random seed.")
@click.option("--cohorts", type=click.IntRange(1, 100), help="The number of validation cohorts.  [default: 1]")
@click.option("--sites", type=click.IntRange(1, 1000), help="The number of sites per cohort.  [default: 4]")
@click.option("--trial", is_flag=True, default=None, help="Simulate a randomised trial of a predictive signature.")
@click.option(
    "--endpoint",
    metavar="TYPE",
    help="The endpoint's type: time-to-event, binary, continuous or multi-class.  [default: time-to-event]",
)
@click.option("--binary", "endpoint", flag_value="binary", default=None, help="Simulate a binary endpoint.")
@click.option(
    "--sampling",
    type=click.Choice(["weighted", "case-cohort", "matched"]),
    help="Make the event rare, and deposit only a sample of the cohort with this design.",
)
@click.option("--delayed-entry", is_flag=True, default=None, help="Simulate left-truncated follow-up.")
@click.option(
    "--missing",
    type=click.FloatRange(0, 0.8),
    metavar="FRACTION",
    help="Remove values of a feature and a covariate, and impute them in the plan.",
)
@click.option("--paired", is_flag=True, default=None, help="Simulate a non-inferiority study against a comparator.")
@click.option(
    "--flaw",
    "flaws",
    multiple=True,
    metavar="RULE[=SIZE]",
    callback=_parse_flaw_sizes,
    help="Inject the flaw that this rule detects, such as duplicate-samples=10. May be repeated.",
)
def command(out: Path, plan: Path | None, patients: int | None, features: int, seed: int, **design: Any) -> None:
    """Write a simulated study, or dummy data for your plan, to OUT."""
    from evaluations.core.simulation import Scenario, simulate, write_study
    from evaluations.core.simulation.data_requirements import DataRequirements
    from evaluations.core.simulation.dummy import build_dummy_study
    from evaluations.core.simulation.missing_values import remove_dummy_values
    from registry.core.base.files import DiskFile, open_output_directory
    from registry.core.specs.plan import PLAN_FILE_NAME

    design_options = {name: value for name, value in design.items() if value not in (None, {})}
    if plan and design_options:
        raise click.UsageError("With --plan, the plan sets the design: give only --patients, --features and --seed.")
    if out.exists() and any(out.iterdir()):
        raise InputError(
            Problem("not-empty", "The output directory is not empty.", "Use a new or empty directory.", str(out))
        )
    if plan:
        requirements = DataRequirements.from_plan_file(DiskFile(plan / PLAN_FILE_NAME if plan.is_dir() else plan))
        patients = patients or requirements.count_planned_patients() or DEFAULT_PATIENTS
        inputs = build_dummy_study(requirements, patients=patients, features=features, seed=seed)
        inputs = remove_dummy_values(inputs, seed)
    else:
        inputs = simulate(
            Scenario(patients=patients or DEFAULT_PATIENTS, features=features, seed=seed, **design_options)
        )
    with open_output_directory(out):
        write_study(inputs, out)
    click.echo(f"Wrote simulated data to {out}. Next: prespec rehearse {out}", err=True)
