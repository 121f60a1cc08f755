"""A complete rehearsal on two wide matrices, including start-up and the PDF, compared with reading them in pandas."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.speed.duplicates import WIDE_SCENARIO
from benchmarks.timing import BenchmarkResult, time_call, time_command
from evaluations.core.simulation import simulate, write_study
from registry.core.base.concurrency import get_thread_count

REPEAT_COUNT = 7


def _read_matrices(study_directory: Path) -> list[int]:
    return [len(pd.read_csv(path, index_col=0)) for path in study_directory.rglob("expression.csv")]


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        study_directory, output_directory = Path(temporary_directory, "study"), Path(temporary_directory, "out")
        write_study(simulate(WIDE_SCENARIO), study_directory)
        command = Path(sys.executable).with_name("prespec"), "rehearse", study_directory, "--out", output_directory
        # Interleave the runs and take each minimum, because both vary by a third with the machine's memory state.
        timings = [
            (time_command(*command), time_call(lambda: _read_matrices(study_directory), 1)) for _ in range(REPEAT_COUNT)
        ]
        (seconds, megabytes), (feature_counts, baseline_seconds) = (
            min(prespec_timing for prespec_timing, _ in timings),
            min(pandas_timing for _, pandas_timing in timings),
        )
        results = json.loads((output_directory / "results.json").read_text())
    assert feature_counts == [results["cohorts"][0]["totals"]["features"]] * 2
    assert results["probes"]["duplicates"]["pairs"]
    description = "a whole audit, 1,000 × 20,000 against as many"
    yield BenchmarkResult(
        description, seconds, "pandas reading the two files", baseline_seconds, 1 / 3, get_thread_count(), megabytes
    )
