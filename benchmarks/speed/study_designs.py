"""Bootstrap statistics under sampling weights, delayed entry and matched sets, compared with R's survival package.

Both programs get the same resamples, and must agree on them. R is timed on fewer, and its time is extrapolated. The
times are CPU times on one thread.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.timing import BenchmarkResult, run_r
from evaluations.core.analyses import calibration, discrimination, within_set
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.inference.bootstrap import evaluate_on_batch, run_bootstrap
from evaluations.core.inference.estimate_tasks import BootstrapStatistic
from evaluations.core.inference.prediction_models import FittedModel, LockedModel
from evaluations.core.inference.resampled_predictions import ResampleBatch
from evaluations.core.sampling.resampling import draw_two_phase_resamples
from tests.support.input_factories import make_inputs, simulate_frame
from tests.support.sampled_frames import draw_case_cohort, draw_matched_sets, truncate_at_entry

RESAMPLE_COUNT = 2000
BASELINE_RESAMPLE_COUNT = 50
TARGET_RATIO = 40

STATISTICS = {
    "case-cohort": {
        "harrell_c": discrimination.compute_harrell_c,
        "auc": discrimination.compute_auc,
        "brier": calibration.compute_brier,
        "oe_ratio": calibration.compute_oe_ratio,
        "calibration_slope": calibration.compute_calibration_slope,
    },
    "delayed entry": {
        "harrell_c": discrimination.compute_harrell_c,
        "calibration_slope": calibration.compute_calibration_slope,
    },
    "matched sets": {"optimism": within_set.compute_concordance},
}


def simulate_sample(design: str) -> pd.DataFrame:
    """Return about 1,000 simulated patients who were sampled with `design`."""
    rng = np.random.default_rng(51)
    frame = simulate_frame(1200 if design == "delayed entry" else 4000, 51).drop(columns=["old", "old_risk"])
    if design == "delayed entry":
        return truncate_at_entry(frame, 4, rng)
    frame["status"] *= rng.random(len(frame)) < 0.2
    if design == "case-cohort":
        return draw_case_cohort(frame, 0.17, rng)
    return draw_matched_sets(frame.assign(y=frame["status"]).drop(columns=["time", "status"]), 2, rng)


def benchmark_design(design: str) -> BenchmarkResult:
    frame = simulate_sample(design)
    inputs = make_inputs(
        frame, covariates=["age"], linear=["age"], cohort_size=4000 if design == "case-cohort" else None
    )
    analysis_set = next(iter_analysis_sets(build_patient_table(inputs)))
    model = FittedModel(analysis_set, "extended") if design == "matched sets" else LockedModel(analysis_set)
    statistics = {name: BootstrapStatistic(statistic, (model,), name) for name, statistic in STATISTICS[design].items()}
    rng = np.random.default_rng(51)
    counts = draw_two_phase_resamples(analysis_set.endpoint.two_phase_strata, BASELINE_RESAMPLE_COUNT, rng)
    with tempfile.TemporaryDirectory() as directory:
        frame.iloc[analysis_set.rows].to_csv(Path(directory) / "patients.csv", index=False)
        np.savetxt(Path(directory) / "counts.csv", counts, fmt="%d", delimiter=",")
        baselines = run_r(Path(__file__).with_suffix(".R"), design, directory)
    for baseline in baselines:
        values = evaluate_on_batch(statistics[baseline["metric"]], ResampleBatch(counts))
        # A refit stops within about 0.001 standard errors, which can reorder a few pairs.
        np.testing.assert_allclose(values, baseline["values"], atol=3e-3 if model.is_fitted else 3e-4)
    start_seconds = time.process_time()
    run_bootstrap(analysis_set.endpoint, list(statistics.values()), RESAMPLE_COUNT)
    seconds = time.process_time() - start_seconds
    baseline_seconds = RESAMPLE_COUNT * sum(baseline["seconds"] for baseline in baselines)
    return BenchmarkResult(f"{design}, {len(frame):,} patients", seconds, "survival", baseline_seconds, TARGET_RATIO, 1)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with threadpool_limits(1), np.errstate(all="ignore"):
        yield from map(benchmark_design, STATISTICS)
