"""The demo's studies. Each function writes a study directory that a user can copy and edit."""

from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from evaluations.core.simulation import Scenario, simulate, write_study


def write_gbsg(output_directory: Path) -> None:
    """Write a study of a published model to `output_directory`.

    It uses the 686 German Breast Cancer Study Group patients in lifelines.
    """
    from lifelines.datasets import load_gbsg2  # takes a second to import

    output_directory.mkdir(parents=True, exist_ok=True)
    for spec in files(__name__).joinpath("gbsg").iterdir():
        (output_directory / spec.name).write_bytes(spec.read_bytes())
    patients = load_gbsg2()
    patients.index = [f"G{row:03}" for row in range(1, len(patients) + 1)]
    patients.to_csv(output_directory / "samples.csv", index_label="patient")


def write_flawed_omics(output_directory: Path) -> None:
    """Write a simulated multi-site study to `output_directory`.

    It has training specimens in its validation set, and confounded batches.
    """
    flaws = {"duplicate-samples": 12, "batch-confounding": None}
    write_study(simulate(Scenario(patients=600, features=2000, effect=0.5, flaws=flaws, seed=2)), output_directory)


def write_predictive_trial(output_directory: Path) -> None:
    """Write a simulated randomised trial to `output_directory`, in which the signature predicts treatment benefit."""
    write_study(simulate(Scenario(trial=True, patients=800, features=2000, seed=1)), output_directory)


def write_multi_site(output_directory: Path) -> None:
    """Write a simulated study of three hospitals' cohorts, with a pooled hypothesis, to `output_directory`."""
    inputs = simulate(Scenario(cohorts=3, sites=1, patients=400, features=200, development=0, seed=3))
    hypotheses = tuple(
        hypothesis.model_copy(update={"where": hypothesis.where.replace_fields(pooled="cohort")})
        for hypothesis in inputs.plan.hypotheses
        if hypothesis.metric == "harrell_c"
    )
    update = {"title": "A simulated validation at three hospitals", "hypotheses": hypotheses}
    write_study(replace(inputs, plan=inputs.plan.model_copy(update=update)), output_directory)


MULTI_SITE_NAME = "multi-site"
"""The example whose cohorts are not deposited, but evaluated by site runners."""
EXAMPLES: dict[str, Callable[[Path], None]] = {
    "gbsg": write_gbsg,
    "simulated-flawed-omics": write_flawed_omics,
    "simulated-predictive-trial": write_predictive_trial,
    MULTI_SITE_NAME: write_multi_site,
}
