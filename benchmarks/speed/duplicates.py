"""The complete duplicate search, compared with only the correlation step in R."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.timing import BenchmarkResult, run_r, time_call
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.diagnostics.cohort_inputs import build_diagnostic_cohorts
from evaluations.core.diagnostics.duplicates import find_duplicates
from evaluations.core.diagnostics.profile_normalization import standardize_values
from evaluations.core.simulation import Scenario, simulate
from registry.core.base.concurrency import get_thread_count

DUPLICATE_COUNT = 10
WIDE_SCENARIO = Scenario(
    patients=1000, development=1000, features=20_000, replicates=0, flaws={"duplicate-samples": DUPLICATE_COUNT}
)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    inputs = simulate(WIDE_SCENARIO)
    patient_table = build_patient_table(inputs)
    with threadpool_limits(1):  # As in `run_diagnostics`; the search has its own thread pool.
        duplicates, seconds = time_call(lambda: find_duplicates(build_diagnostic_cohorts(patient_table)))
    cohorts = inputs.cohorts[0], inputs.development
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("validation", "development")]
        for cohort, path in zip(cohorts, paths, strict=True):
            standardize_values(cohort.matrix.values[cohort.assayed]).tofile(path)
        r_result = run_r(Path(__file__).with_suffix(".R"), *paths, WIDE_SCENARIO.features, len(duplicates.pairs))
    validation_ids, development_ids = (cohort.ids[cohort.assayed] for cohort in cohorts)
    assert {(validation_ids[row], development_ids[column]) for row, column in r_result["pairs"]} == {
        pair.specimens for pair in duplicates.pairs
    }
    yield BenchmarkResult(
        "duplicates, 1,000 × 1,000 × 20,000", seconds, "R's `cor` alone", r_result["seconds"], 20, get_thread_count()
    )
