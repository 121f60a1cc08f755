"""The resampled statistics of continuous and multi-class endpoints, against R's boot(). Times are CPU seconds."""

import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import BenchmarkResult, run_r
from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.inference.bootstrap import compute_apparent_value, run_bootstrap
from evaluations.core.inference.estimate_tasks import BootstrapStatistic
from tests.support.eventless_inputs import draw_class_columns, draw_continuous_columns, make_eventless_inputs

RESAMPLE_COUNT = 2000
BASELINE_RESAMPLE_COUNTS = {700: 500, 10_000: 50}
TARGET_RATIO = 40


def benchmark_endpoint(endpoint: str, frame: pd.DataFrame) -> BenchmarkResult:
    analysis_set = next(iter_analysis_sets(build_patient_table(make_eventless_inputs(frame))))
    statistics = {
        task.key.metric: output
        for task in declare_all_estimates(analysis_set)
        if isinstance(output := task.compute(), BootstrapStatistic)
    }
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        baseline = run_r(Path(__file__).with_suffix(".R"), file.name, BASELINE_RESAMPLE_COUNTS[len(frame)])
    assert statistics.keys() == baseline["values"].keys()
    for metric, expected in baseline["values"].items():
        np.testing.assert_allclose(compute_apparent_value(statistics[metric]), expected, atol=1e-8)
    durations = timeit.repeat(
        lambda: run_bootstrap(analysis_set.endpoint, list(statistics.values()), RESAMPLE_COUNT),
        timer=time.process_time,
        number=1,
        repeat=3,
    )
    description = f"{endpoint} metrics, {len(frame):,} patients"
    return BenchmarkResult(
        description, min(durations), "boot, base R", baseline["seconds"] * RESAMPLE_COUNT, TARGET_RATIO
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    for endpoint, draw_columns in (("continuous", draw_continuous_columns), ("multi-class", draw_class_columns)):
        for patient_count in BASELINE_RESAMPLE_COUNTS:
            frame = pd.DataFrame(draw_columns(patient_count, np.random.default_rng(41)))
            yield benchmark_endpoint(endpoint, frame.filter(regex="^(?!old)"))
