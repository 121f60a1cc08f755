"""Simulation of delayed entry, and of the sampling of a cohort by outcome."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluations.core.simulation.patients import draw_patients
from evaluations.core.simulation.scenario import Scenario
from registry.core.cohorts.cohort import EVENT
from registry.core.specs.duration import UNITS_PER_YEAR

SOURCE_MULTIPLE = 12
"""The number of patients drawn for each one deposited, which leaves enough cases at a risk of about 8%."""
CASE_FRACTION = 0.4
CONTROLS_PER_CASE = 2
MAX_ENTRY_YEARS = 3
DELAYED_FRACTION = 0.6


class Sample(NamedTuple):
    patients: pd.DataFrame
    sampling: dict[str, Any] | None = None
    """The value of `sampling` in cohort.yaml."""


def draw_sample(patient_count: int, scenario: Scenario, rng: np.random.Generator) -> Sample:
    """Draw `patient_count` patients under the design of `scenario`, with the columns that the design adds."""
    if scenario.sampling_method == "complete" and not scenario.delayed_entry:
        return Sample(draw_patients(patient_count, scenario, rng))
    source = draw_patients(SOURCE_MULTIPLE * patient_count, scenario, rng)
    if scenario.delayed_entry:
        days = rng.integers(round(MAX_ENTRY_YEARS * UNITS_PER_YEAR["days"]), size=len(source))
        source["entry"] = days * (rng.random(len(source)) < DELAYED_FRACTION) / UNITS_PER_YEAR["days"]
        source = source[source["years"] > source["entry"]].reset_index(drop=True)
    if scenario.sampling_method == "complete":
        return Sample(source[:patient_count].copy())
    draw = {"weighted": _draw_weighted, "case-cohort": _draw_case_cohort, "matched": _draw_matched}
    patients, sampling = draw[scenario.sampling_method](source, patient_count, rng)
    patients = patients.sort_index().reset_index(drop=True)
    if scenario.get_flaw_size("undeclared-sampling"):
        return Sample(patients.drop(columns=["weight", "matched_set"], errors="ignore"))
    return Sample(patients, sampling)


def _draw_weighted(source: pd.DataFrame, patient_count: int, rng: np.random.Generator) -> Sample:
    """Select `patient_count` of `source`: every case, a quarter of other grade 3 patients and an eighth of the rest."""
    weight = np.select([source["status"] == EVENT, source["grade"] == 3], [1.0, 4.0], 8.0)
    return Sample(
        source.assign(weight=weight)[rng.random(len(source)) * weight < 1][:patient_count], {"weight": "weight"}
    )


def _draw_case_cohort(source: pd.DataFrame, patient_count: int, rng: np.random.Generator) -> Sample:
    """Select all cases and some non-cases, `patient_count` in all, from a cohort of the first patients of `source`."""
    is_case = (source["status"] == EVENT).to_numpy()
    cohort_size = int(np.searchsorted(np.cumsum(is_case), CASE_FRACTION * patient_count, side="right"))
    cohort_size = max(cohort_size, patient_count)
    cases, non_cases = np.flatnonzero(is_case[:cohort_size]), np.flatnonzero(~is_case[:cohort_size])
    sampled_non_cases = rng.choice(non_cases, patient_count - len(cases), replace=False)
    rows = np.append(cases, sampled_non_cases)
    weight = np.where(is_case[rows], 1.0, len(non_cases) / max(len(sampled_non_cases), 1))
    return Sample(source.iloc[rows].assign(weight=weight), {"subcohort": "subcohort", "cohort_size": cohort_size})


def _draw_matched(source: pd.DataFrame, patient_count: int, rng: np.random.Generator) -> Sample:
    """Select up to `patient_count` of `source`: random cases, each with the controls nearest in age at their site."""
    is_case = (source["status"] == EVENT).to_numpy()
    cases = rng.permutation(np.flatnonzero(is_case))[: patient_count // (CONTROLS_PER_CASE + 1)]
    years = source["years"].to_numpy() if "years" in source else 1.0 - is_case
    entry = source["entry"].to_numpy() if "entry" in source else np.full(len(source), -1.0)
    age, site, matched_set = source["age_sd"].to_numpy(), source["site"].to_numpy(), np.full(len(source), -1)
    matched_set[cases] = np.arange(len(cases))
    # Scanning the whole source for each case would be quadratic, so each searches its neighbours in site and age.
    order = np.lexsort((age, site))
    positions = np.argsort(order)
    for case in cases:
        neighbours = order[max(positions[case] - 100, 0) : positions[case] + 100]
        is_at_risk = (entry[neighbours] < years[case]) & (years[neighbours] > years[case])
        candidates = neighbours[is_at_risk & (matched_set[neighbours] < 0) & (site[neighbours] == site[case])]
        matched_set[candidates[np.argsort(np.abs(age[candidates] - age[case]))[:CONTROLS_PER_CASE]]] = matched_set[case]
    return Sample(source.assign(matched_set=matched_set)[matched_set >= 0], {"matched_set": "matched_set"})
