"""Simulation of a complete study."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluations.core.simulation import specs
from evaluations.core.simulation.assay import Platform
from evaluations.core.simulation.assay_batches import assay_cohort
from evaluations.core.simulation.designs import draw_sample
from evaluations.core.simulation.missing_values import add_imputation
from evaluations.core.simulation.paired_tests import add_paired_test
from evaluations.core.simulation.scenario import Scenario
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import DESIGN_DEFAULTS
from registry.core.studies.inputs import StudyInputs


class Population(NamedTuple):
    patients: pd.DataFrame
    profiles: FloatArray
    sampling: dict[str, Any] | None


def simulate(scenario: Scenario) -> StudyInputs:
    """Return the in-memory inputs of the study that `scenario` describes."""
    rng = np.random.default_rng(scenario.seed)
    platform = Platform.draw_platform(scenario.features, rng)
    development_scenario = replace(
        scenario, flaws={}, trial=False, sites=1, replicates=0, sampling="complete", delayed_entry=False
    )
    development_population = _draw_population(
        scenario.development, specs.DEVELOPMENT_SOURCE, platform, development_scenario, rng
    )
    development_cohort = None
    if scenario.development:
        spec = specs.build_cohort_spec("Simulated development cohort", specs.DEVELOPMENT_SOURCE, development_scenario)
        development_cohort = assay_cohort(
            spec, development_population.patients, development_population.profiles, platform, development_scenario, rng
        )
    cohorts = []
    for index in range(scenario.cohorts):
        source = specs.get_source_accession(index)
        population = _draw_population(scenario.patients, source, platform, scenario, rng)
        if development_cohort is not None and index == 0:
            _inject_overlap(
                development_population, np.flatnonzero(development_cohort.assayed), population, scenario, rng
            )
        name = f"Simulated {'trial' if scenario.trial else 'cohort'} {index + 1}"
        spec = specs.build_cohort_spec(name, source, scenario, population.sampling)
        cohorts.append(assay_cohort(spec, population.patients, population.profiles, platform, scenario, rng))
    inputs = StudyInputs(
        plan=specs.build_plan_spec(scenario),
        signature=specs.build_signature_spec(platform, scenario),
        cohorts=tuple(cohorts),
        development=development_cohort,
    )
    inputs = add_paired_test(inputs) if scenario.paired else inputs
    return add_imputation(inputs, scenario.missing, rng) if scenario.missing else inputs


def _draw_population(
    patient_count: int, source: str, platform: Platform, scenario: Scenario, rng: np.random.Generator
) -> Population:
    patients, sampling = draw_sample(patient_count, scenario, rng)
    patients["name"] = [f"{source}-{number:05d}" for number in range(1, len(patients) + 1)]
    marker, subtype = patients["marker"].to_numpy(), patients["subtype"].to_numpy()
    profiles = platform.draw_profiles(marker, subtype, scenario.get_flaw_size("random-signatures"), rng)
    return Population(patients, profiles, sampling)


def _inject_overlap(
    development_population: Population,
    assayed_rows: IntArray,
    validation_population: Population,
    scenario: Scenario,
    rng: np.random.Generator,
) -> None:
    """Copy development patients into `validation_population`: their specimens under new ids, or only their ids.

    They are drawn from `assayed_rows` of `development_population`, in the numbers that the flaws of `scenario` set.
    """
    for flaw in ("duplicate-samples", "shared-identifiers"):
        patient_count = min(round(scenario.get_flaw_size(flaw)), len(assayed_rows), len(validation_population.patients))
        source_rows, target_rows = (
            rng.choice(assayed_rows, patient_count, replace=False),
            rng.choice(len(validation_population.patients), patient_count, replace=False),
        )
        is_same_specimen = flaw == "duplicate-samples"
        # Under a sampling design or delayed entry, the outcome determined who was selected, so it is not replaced.
        has_design = bool(DESIGN_DEFAULTS.keys() & set(validation_population.patients))
        outcome_columns = ["status", "leaked_outcome", *scenario.endpoint_type.measurement_names] if has_design else []
        specimen_columns = development_population.patients.columns.drop(["name", "site", "arm", *outcome_columns])
        for column in specimen_columns if is_same_specimen else ["name"]:
            validation_population.patients.loc[target_rows.tolist(), column] = development_population.patients[
                column
            ].to_numpy()[source_rows]
        if is_same_specimen:
            validation_population.profiles[target_rows] = development_population.profiles[source_rows]
