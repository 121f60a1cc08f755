"""Run time of each local command on simulated studies with extreme dimensions, at a base size and at ten times it.

python -m benchmarks.commands [--resamples N] [SHAPE ...]
"""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import yaml

from benchmarks.timing import time_command
from evaluations.core.simulation import Scenario, simulate, write_study

PRESPEC_EXECUTABLE = Path(sys.executable).with_name("prespec")
RECIPE = {
    "select": [{"kind": "univariate", "top": 10}],
    "learner": {"kind": "ridge"},
    "validation": {"permutations": 0},
}
TALL_SCENARIO = Scenario(patients=10_000, features=50, development=0, sites=50)


def _edit_yaml(path: Path, update_document: Callable[[Any], object]) -> None:
    document = yaml.safe_load(path.read_text())
    update_document(document)
    path.write_text(yaml.safe_dump(document))


def _add_competing_events(study_directory: Path) -> None:
    samples = pd.read_csv(study_directory / "samples.csv")
    samples.loc[(samples["relapse"] == "no") & samples["patient"].str.endswith(("1", "2", "3")), "relapse"] = "died"
    samples.to_csv(study_directory / "samples.csv", index=False)
    _edit_yaml(
        study_directory / "cohort.yaml",
        lambda cohort: cohort["endpoints"]["relapse"].update(competing="died"),
    )


def _round_to_years(study_directory: Path) -> None:
    samples = pd.read_csv(study_directory / "samples.csv")
    samples["relapse_days"] = 365 * np.ceil(samples["relapse_days"] / 365)
    samples.to_csv(study_directory / "samples.csv", index=False)


def _adjust_for_site(study_directory: Path) -> None:
    _edit_yaml(study_directory / "plan.yaml", lambda plan: plan.update(strata="site"))


@dataclass(frozen=True)
class BenchmarkCase:
    scenario: Scenario
    scaled_field: str = "patients"
    edit_study: Callable[[Path], None] = field(default=lambda study_directory: None)


CASES = {
    "50 sites": BenchmarkCase(TALL_SCENARIO),
    "competing events": BenchmarkCase(TALL_SCENARIO, edit_study=_add_competing_events),
    "heavy ties": BenchmarkCase(TALL_SCENARIO, edit_study=_round_to_years),
    "binary, adjusted for site": BenchmarkCase(replace(TALL_SCENARIO, endpoint="binary"), edit_study=_adjust_for_site),
    "a trial": BenchmarkCase(replace(TALL_SCENARIO, trial=True)),
    "many cohorts": BenchmarkCase(Scenario(patients=200, features=2000, cohorts=3), "cohorts"),
    "methylation": BenchmarkCase(Scenario(patients=180, features=50_000, development=0, replicates=0), "features"),
}


def time_commands(case: BenchmarkCase, scenario: Scenario) -> Iterator[tuple[str, float, float]]:
    with TemporaryDirectory() as temporary_directory:
        study_directory, tables_directory, output_directory, recipe_path = (
            Path(temporary_directory, name) for name in ("study", "tables", "out", "recipe.yaml")
        )
        inputs = simulate(scenario)
        write_study(inputs, study_directory)
        case.edit_study(study_directory)
        cohort_path = study_directory / inputs.plan.cohorts[0]
        shutil.copytree(
            cohort_path.parent, tables_directory, ignore=shutil.ignore_patterns("*.yaml", "development", "weights*")
        )
        recipe_path.write_text(yaml.safe_dump(RECIPE))
        for command in (
            ("init", tables_directory),
            ("score", study_directory / "signature.yaml", cohort_path),
            ("check", study_directory),
            ("rehearse", study_directory, "--out", output_directory),
            ("develop", cohort_path, recipe_path, "--endpoint", "relapse", "--out", output_directory),
        ):
            yield command[0], *time_command(PRESPEC_EXECUTABLE, *command)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("shapes", nargs="*", default=list(CASES))
    parser.add_argument("--resamples", type=int, default=2000)
    arguments = parser.parse_args()
    print("| study | size | init | score | check | rehearse | develop | peak MB |\n| --- | --- |" + " --: |" * 6)
    for name in arguments.shapes:
        case = CASES[name]
        for size in (factor * getattr(case.scenario, case.scaled_field) for factor in (1, 10)):
            scenario = replace(case.scenario, resamples=arguments.resamples, **{case.scaled_field: size})
            _, seconds, megabytes = zip(*time_commands(case, scenario), strict=True)
            times = " | ".join(f"{duration:.1f}" for duration in seconds)
            print(f"| {name} | {size:,} {case.scaled_field} | {times} | {max(megabytes):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
