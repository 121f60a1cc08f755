"""An imputed validation, compared with `mice` and the same bootstrap in R. Both are measured in CPU seconds."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.imputation import Scenario, build_table, draw_patients, remove_values
from benchmarks.timing import BenchmarkResult, run_r
from evaluations.core.analyses import calibration, discrimination
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.imputation.chained_equations import CYCLE_COUNT
from evaluations.core.imputation.datasets import iter_imputed_tables
from evaluations.core.imputation.pooling import pool_imputed_results
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, EstimateResult, declare_model_estimate
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.metrics import METRICS
from registry.core.specs.plan import Imputation

SCENARIO = Scenario("survival", ("albumin", "age"), ())
IMPUTATION = Imputation(inputs=("albumin",))
RESAMPLES_PER_DATASET = IMPUTATION.count_resamples(2000)
BASELINE_RESAMPLE_COUNTS = {700: 60, 3000: 20}
"""The number of resamples on which R is timed, by patient count."""
STATISTICS = {
    "harrell_c": discrimination.compute_harrell_c,
    "uno_c": discrimination.compute_uno_c,
    "auc": discrimination.compute_auc,
    "brier": calibration.compute_brier,
    "oe_ratio": calibration.compute_oe_ratio,
    "calibration_slope": calibration.compute_calibration_slope,
}


def bootstrap_dataset(imputed_table: PatientTable) -> list[EstimateResult]:
    model = LockedModel(next(iter_analysis_sets(imputed_table)))
    tasks = [
        declare_model_estimate(
            metric, model, lambda model, statistic: BootstrapStatistic(statistic, (model,), ""), statistic
        )
        for metric, statistic in STATISTICS.items()
    ]
    return list(run_estimate_tasks(tasks, RESAMPLES_PER_DATASET).results.values())


def estimate_pooled_metrics(patient_table: PatientTable, imputation: Imputation) -> dict[str, EstimateResult]:
    """Impute `patient_table` as `imputation` says, bootstrap every statistic on each dataset, and pool the results."""
    plan = patient_table.inputs.plan.model_copy(update={"imputation": imputation})
    imputed_tables = iter_imputed_tables(replace(patient_table, inputs=replace(patient_table.inputs, plan=plan)))
    results_by_metric = zip(STATISTICS, zip(*map(bootstrap_dataset, imputed_tables), strict=True), strict=True)
    return {metric: pool_imputed_results(METRICS[metric], results) for metric, results in results_by_metric}


def benchmark_imputation(patient_count: int) -> BenchmarkResult:
    rng = np.random.default_rng(44)
    frame = remove_values(draw_patients(SCENARIO, patient_count, rng), SCENARIO.missing_names, rng)
    # R's libraries are loaded before it is timed, so scikit-learn and the kernels are too.
    estimate_pooled_metrics(build_table(SCENARIO, frame, 1), IMPUTATION.model_copy(update={"datasets": 2}))
    start_time = time.process_time()
    results = estimate_pooled_metrics(build_table(SCENARIO, frame, 1), IMPUTATION)
    seconds = time.process_time() - start_time
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(path := Path(directory) / "patients.csv", index=False)
        arguments = path, IMPUTATION.datasets, CYCLE_COUNT, BASELINE_RESAMPLE_COUNTS[patient_count]
        baseline = run_r(Path(__file__).with_suffix(".R"), *arguments)
    for metric, result in results.items():
        # The programs draw different imputations, so they agree only within a fraction of the interval's width.
        tolerance = np.ptp(result.interval.compute_limits(0.05)) / 4
        np.testing.assert_allclose(result.estimate, baseline["values"][metric], atol=tolerance)
    resampling_seconds = IMPUTATION.datasets * RESAMPLES_PER_DATASET * baseline["resample_seconds"]
    description = f"survival metrics on {IMPUTATION.datasets} imputed datasets, {patient_count:,} patients"
    return BenchmarkResult(
        description, seconds, "`mice` and the bootstrap", baseline["imputation_seconds"] + resampling_seconds, 20
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with threadpool_limits(1), np.errstate(all="ignore"):
        yield from map(benchmark_imputation, BASELINE_RESAMPLE_COUNTS)
