"""Print the false-positive rates of hypotheses on continuous and multi-class endpoints.

usage: python -m benchmarks.verdicts.eventless CACHE_DIRECTORY [--only PATTERN] [--studies N]

Verdict counts are cached in CACHE_DIRECTORY, so an interrupted run resumes.
"""

import argparse
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from benchmarks.verdicts import tables
from benchmarks.verdicts.cache import VerdictCounts, read_counts, write_counts
from benchmarks.verdicts.families import RESAMPLE_COUNT, Observation
from benchmarks.verdicts.scenarios import Columns
from benchmarks.verdicts.simulation import CHUNK_SIZE, FIRST_NULL_SEED, decide_false_claims
from benchmarks.verdicts.tasks import CompletePatientTable, declare_tasks
from benchmarks.verdicts.true_values import compute_point_estimate
from evaluations.core.data.patient_table import PatientTable, Scores, build_patient_table
from evaluations.core.endpoints import ENDPOINT_TYPES
from evaluations.core.inference.estimate_tasks import EstimateTask
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.metrics import METRICS
from registry.core.specs.estimate_key import EstimateKey
from tests.support.eventless_inputs import (
    ERROR_DISTRIBUTIONS,
    build_outcome,
    draw_class_columns,
    draw_continuous_columns,
    make_eventless_inputs,
)

POPULATION_SIZE = 200_000
EXACT_METRICS = ("sensitivity", "specificity", "ppv", "npv", "accuracy")
"""Binomial proportions, whose rates `benchmarks.verdicts.enumeration` gives exactly."""


def _build_scores(columns: Columns, prefix: str) -> Scores:
    """Return the predictions in `columns` of the signature, or of the comparator if `prefix` is "old_"."""
    if "value" in columns:
        return Scores(columns["old" if prefix else "score"], None, {})
    probabilities = np.column_stack([column for name, column in columns.items() if name.startswith(f"{prefix}p")])
    group = probabilities.argmax(axis=1)
    return Scores(group.astype(float), group, {}, class_probabilities=probabilities)


@dataclass(frozen=True)
class Scenario:
    endpoint: str
    name: str
    patient_count: int
    draw_columns: Callable[..., Columns]
    site_count: int = 0
    """If it is not 0, only the estimates that are pooled over this many sites are tested."""

    def build_patient_table(self, patient_count: int, site_count: int = 0) -> PatientTable:
        columns = self.draw_columns(patient_count, np.random.default_rng(0))
        if site_count:
            columns["site"] = (np.arange(patient_count) % site_count).astype(str)
        inputs = make_eventless_inputs(columns, covariates=["age"], linear=["age"])
        return CompletePatientTable(**vars(build_patient_table(inputs)))

    @cached_property
    def template(self) -> PatientTable:
        return self.build_patient_table(self.patient_count, self.site_count)

    @cached_property
    def true_values(self) -> dict[EstimateKey, float]:
        return {
            key: compute_point_estimate(task)
            for key, task in self.declare_tasks(self.build_patient_table(POPULATION_SIZE)).items()
            if METRICS[key.metric].scale != "test" and not key.where.model
        }

    def declare_tasks(self, patient_table: PatientTable) -> Mapping[EstimateKey, EstimateTask]:
        analyses = ENDPOINT_TYPES[self.endpoint].estimation.list_analyses()
        return declare_tasks(patient_table, analyses[: 2 if self.site_count else 1])

    def draw_study(self, seed: int, *, has_added_value: bool) -> PatientTable:
        columns = self.draw_columns(self.patient_count, np.random.default_rng(seed), has_added_value=has_added_value)
        inputs = self.template.inputs
        return replace(
            self.template,
            inputs=replace(inputs, plan=inputs.plan.model_copy(update={"seed": seed})),
            variables=self.template.variables.assign(age=columns["age"]),
            signature=_build_scores(columns, ""),
            comparator=_build_scores(columns, "old_"),
            outcomes={"outcome": build_outcome(columns)},
        )

    def is_selected(self, key: EstimateKey) -> bool:
        """Return whether the estimate `key` is tested. Of the classes, only the last is, which is the rarest."""
        class_names = self.template.inputs.cohorts[0].spec.endpoints["outcome"].class_names
        if METRICS[key.metric].claim == "none" or key.where.model or key.where.site:
            return False
        if self.site_count:
            return bool(key.where.pooled)
        return key.metric not in EXACT_METRICS and key.where.class_ in (None, *class_names[-1:])

    def observe_study(self, seed: int) -> Iterator[Observation]:
        """Yield the selected estimates of the study with `seed`. Tests use a study in which the score adds nothing."""
        for is_test in (False,) if self.site_count else (False, True):
            tasks = self.declare_tasks(self.draw_study(seed, has_added_value=not is_test))
            keys = [key for key in tasks if (METRICS[key.metric].scale == "test") == is_test and self.is_selected(key)]
            sources = [source for key in keys if key.where.pooled for source in tasks[key].compute().sources]
            results = run_estimate_tasks([tasks[key] for key in [*sources, *keys]], RESAMPLE_COUNT).results
            for key in keys:
                unpooled_key = EstimateKey(key.metric, key.where.replace_fields(pooled=None))
                yield Observation(key, results.get(key), None if is_test else self.true_values[unpooled_key])


SCENARIOS = (
    *(
        Scenario("continuous", errors, patient_count, partial(draw_continuous_columns, errors=errors))
        for errors, patient_count in zip(ERROR_DISTRIBUTIONS, (40, 40, 100, 100), strict=True)
    ),
    Scenario("continuous", "8 sites", 120, partial(draw_continuous_columns, errors="exponential"), site_count=8),
    Scenario("multi-class", "small", 40, draw_class_columns),
    Scenario("multi-class", "rare class", 120, partial(draw_class_columns, prevalences=(0.6, 0.24, 0.12, 0.04))),
    Scenario("multi-class", "accurate", 80, partial(draw_class_columns, prevalences=(0.6, 0.3, 0.1), separation=2.5)),
    Scenario("multi-class", "8 sites", 160, partial(draw_class_columns, prevalences=(0.5, 0.3, 0.2)), site_count=8),
)


@np.errstate(all="ignore")
def simulate_scenario(scenario: Scenario, cache_directory: Path, study_count: int) -> Iterator[tables.Cell]:
    """Yield the cells of `scenario`, after simulating until `cache_directory` has at least `study_count` studies."""
    name = f"{scenario.endpoint}.{scenario.name}"
    counts: VerdictCounts = defaultdict(Counter, read_counts(cache_directory, name))
    for first_index in range(max((cell["studies"] for cell in counts.values()), default=0), study_count, CHUNK_SIZE):
        for index in range(first_index, first_index + CHUNK_SIZE):
            for observation in scenario.observe_study(FIRST_NULL_SEED + index):
                for criterion, verdicts in decide_false_claims(observation):
                    cell_key = f"{observation.key.metric}|{observation.key.where}|{criterion}"
                    counts[cell_key].update(studies=1, size=int(verdicts["size"]))
        write_counts(cache_directory, name, counts)
    for key, cell in counts.items():
        yield tables.Cell(scenario.endpoint, scenario.name, key, cell["size"] / cell["studies"], cell["studies"])


def main(command_line: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache_directory", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for ENDPOINT.SCENARIO")
    parser.add_argument("--studies", type=int, default=tables.FULL_STUDY_COUNT, help="the studies in each cell")
    arguments = parser.parse_args(command_line)
    cells = [
        cell
        for scenario in SCENARIOS
        if re.search(arguments.only, f"{scenario.endpoint}.{scenario.name}")
        for cell in simulate_scenario(scenario, arguments.cache_directory, arguments.studies)
    ]
    for endpoint in dict.fromkeys(cell.scenario for cell in cells):
        columns = [scenario.name for scenario in SCENARIOS if scenario.endpoint == endpoint]
        print(tables.format_rate_table([cell for cell in cells if cell.scenario == endpoint], columns), end="\n\n")
    excessive_cells = tables.find_excessive_cells(cells)
    print(
        f"{len(cells)} cells: mean {np.mean([cell.rate for cell in cells]):.2%}, {len(excessive_cells)} over the limit"
    )
    for cell in excessive_cells:
        print(f"Over the limit: {cell.scenario} {cell.column} {cell.key} {cell.rate:.2%}")
    return int(bool(excessive_cells))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
