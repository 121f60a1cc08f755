"""CPU time of the overlap check, and the number of estimates released for a series of unrelated signatures."""

import time
from typing import Any

import numpy as np
import pandas as pd

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from audits.core.overlap.guard import OverlapGuard
from audits.core.overlap.summaries import ReleaseSummary, summarize_release
from evaluations.core.data.patient_table import build_patient_table
from registry.core.cohorts.cohort import Cohort, Outcome
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.studies.inputs import StudyInputs

MIN_CELL_SIZE, MARKER_COUNT, SITE_COUNT = 5, 200, 5
PLAN = Plan.model_validate(
    {
        "title": "A simulated study",
        "signature": "signature",
        "cohorts": ["cohort"],
        "endpoints": ["relapse"],
        "hypotheses": [{"id": "H1", "role": "primary", "metric": "sensitivity", "above": 0.3}],
        "resamples": 100,
        "disclosures": {"funding": "None", "conflicts": "None", "prior_outcome_access": False},
    }
)


def simulate_cohort(patient_count: int) -> Cohort:
    rng = np.random.default_rng(patient_count)
    markers = pd.DataFrame(rng.normal(size=(patient_count, MARKER_COUNT))).add_prefix("marker")
    spec = {
        "name": "Simulated",
        "design": "prospective-cohort",
        "samples": "samples.csv",
        "id": "id",
        "covariates": dict.fromkeys(markers.columns, "number"),
        "provenance": {"site": "site"},
        "endpoints": {"relapse": {"column": "relapse", "positive": ["yes"], "negative": ["no"]}},
    }
    ids = np.array([f"P{index:06}" for index in range(patient_count)], dtype=object)
    sites = pd.DataFrame({"site": pd.Categorical(rng.integers(0, SITE_COUNT, patient_count).astype(str))})
    outcomes = {"relapse": Outcome((rng.random(patient_count) < 0.4).astype(np.int64))}
    is_assayed = np.ones(patient_count, dtype=bool)
    return Cohort(CohortSpec.model_validate(spec), ids, ids, markers, sites, None, outcomes, None, is_assayed)


def build_inputs(cohort: Cohort, marker_index: int) -> StudyInputs:
    signature = {
        "name": "A simulated marker",
        "purpose": "prognostic",
        "population": "Simulated patients",
        "steps": [{"name": "score", "kind": "linear", "weights": {f"marker{marker_index}": 1}}],
        "groups": {"cuts": [0], "labels": ["low", "high"]},
    }
    return StudyInputs(PLAN, Signature.model_validate(signature), (cohort,))


def build_guard(inputs: StudyInputs, summaries: list[dict[str, Any]]) -> OverlapGuard:
    return OverlapGuard(
        inputs,
        {"cohort": inputs.cohorts[0]},
        cohort_ids=["cohort"],
        development_id=None,
        releases=map(ReleaseSummary.model_validate, summaries),
        duplicate_deposits={},
        min_cell_size=MIN_CELL_SIZE,
        secret=b"",
    )


def run_series(patient_count: int, study_count: int) -> None:
    """Release `study_count` unrelated signatures on one cohort of `patient_count` patients.

    Print how many of their estimates were released, and the CPU time of the last overlap check.
    """
    cohort, summaries, primary_count, auc_count, seconds = simulate_cohort(patient_count), [], 0, 0, 0.0
    for marker_index in range(study_count):
        inputs, start = build_inputs(cohort, marker_index), time.process_time()
        guard = build_guard(inputs, summaries)
        is_blocked = not guard.reserve_analysed_set() or bool(guard.reserve_hypothesis_sets())
        seconds = time.process_time() - start
        if not is_blocked:
            results = apply_disclosure_control(
                assess(inputs), build_patient_table(inputs), min_cell_size=MIN_CELL_SIZE, admit_set=guard.admit_set
            )
            summaries.append(summarize_release(results.model_dump(mode="json"), ["cohort"], None, MIN_CELL_SIZE))
            released_keys = {estimate.key for estimate in results.estimates if estimate.estimate is not None}
            primary_count += EstimateKey("sensitivity") in released_keys
            auc_count += EstimateKey("auc") in released_keys
    print(f"| {patient_count:,} | {study_count} | {len(summaries)} | {primary_count} | {auc_count} | {seconds:.2f} s |")


if __name__ == "__main__":
    print("| patients | studies | passed | sensitivity released | AUC released | CPU time of the last check |")
    print("| --- | --- | --- | --- | --- | --- |")
    for patient_count, study_count in ((150, 20), (2000, 30)):
        run_series(patient_count, study_count)
