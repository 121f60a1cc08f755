"""Bootstrap statistics, compared with R, lifelines, scikit-survival and scikit-learn.

A baseline takes minutes for 2,000 resamples, so it is timed on fewer and its time is extrapolated.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lifelines.utils import concordance_index
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sksurv import metrics as sksurv
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from threadpoolctl import threadpool_limits

from benchmarks.timing import BenchmarkResult, run_r, time_call, time_command
from evaluations.core.analyses import calibration, declare_all_estimates, discrimination
from evaluations.core.data.analysis_sets import AnalysisSet, iter_analysis_sets
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.inference.bootstrap import evaluate_on_batch, run_bootstrap
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, EstimateTask
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import ResampleBatch
from evaluations.core.simulation import write_study
from registry.core.base.concurrency import get_thread_count
from registry.core.cohorts.cohort import Matrix
from tests.support.input_factories import make_hypothesis, make_inputs, simulate_frame

RESAMPLE_COUNT = 2000
BASELINE_RESAMPLE_COUNTS = {700: 100, 10_000: 20}
"""The number of resamples on which the baselines are timed, by patient count."""
BaselineFunction = Callable[[pd.DataFrame], float]

PRESPEC_STATISTICS = {
    "survival": {
        "harrell_c": discrimination.compute_harrell_c,
        "uno_c": discrimination.compute_uno_c,
        "auc": discrimination.compute_auc,
        "brier": calibration.compute_brier,
        "oe_ratio": calibration.compute_oe_ratio,
        "calibration_slope": calibration.compute_calibration_slope,
    },
    "binary": {
        "auc": discrimination.compute_auc,
        "brier": calibration.compute_brier,
        "calibration_intercept": calibration.compute_calibration_intercept,
        "calibration_slope": calibration.compute_calibration_slope,
    },
}


def _truncate_follow_up(frame: pd.DataFrame) -> np.ndarray:
    return Surv.from_arrays((frame.status == 1) & (frame.time <= 5), frame.time.clip(upper=5))


def _build_survival_arrays(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    outcome = Surv.from_arrays(frame.status == 1, frame.time)
    return outcome, outcome


def _fit_calibration_slope(frame: pd.DataFrame) -> float:
    logit = np.log(frame.risk / (1 - frame.risk)).to_numpy()[:, None]
    return LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-6).fit(logit, frame.y).coef_.item()


PYTHON_BASELINES: dict[str, list[tuple[str, BaselineFunction]]] = {
    "survival": [
        (
            "harrell_c",
            lambda frame: concordance_index(
                _truncate_follow_up(frame)["time"], -frame.score, _truncate_follow_up(frame)["event"]
            ),
        ),
        ("auc", lambda frame: sksurv.cumulative_dynamic_auc(*_build_survival_arrays(frame), frame.score, 5)[1]),
        ("brier", lambda frame: sksurv.brier_score(*_build_survival_arrays(frame), 1 - frame.risk, 5)[1].item()),
        (
            "oe_ratio",
            lambda frame: (
                (1 - kaplan_meier_estimator(_truncate_follow_up(frame)["event"], frame.time)[1][-1]) / frame.risk.mean()
            ),
        ),
    ],
    "binary": [
        ("auc", lambda frame: roc_auc_score(frame.y, frame.score)),
        ("brier", lambda frame: brier_score_loss(frame.y, frame.risk)),
        ("calibration_slope", _fit_calibration_slope),
    ],
}


def run_r_baselines(
    task_name: str, frame: pd.DataFrame, draws: np.ndarray, **tables: pd.DataFrame
) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as directory:
        for name, table in {"patients": frame, **tables}.items():
            table.to_csv(Path(directory) / f"{name}.csv", index=False)
        np.savetxt(Path(directory) / "draws.csv", draws, fmt="%d", delimiter=",")
        return run_r(Path(__file__).with_name("peers.R"), task_name, directory)


def run_python_baselines(kind: str, frame: pd.DataFrame, draws: np.ndarray) -> Iterator[dict[str, Any]]:
    resamples = [frame.iloc[rows] for rows in draws]
    for metric, baseline in PYTHON_BASELINES[kind]:
        baseline_values, seconds = time_call(lambda baseline=baseline: list(map(baseline, resamples)), repeats=1)
        yield {"metric": metric, "values": baseline_values, "seconds": seconds / len(draws)}


def sum_fastest_seconds(baseline_results: list[dict[str, Any]]) -> float:
    """Return the seconds for RESAMPLE_COUNT resamples, with each metric computed by the fastest of
    `baseline_results`.
    """
    return RESAMPLE_COUNT * pd.DataFrame(baseline_results).groupby("metric").seconds.min().sum()


def build_main_analysis_set(frame: pd.DataFrame, **plan: Any) -> AnalysisSet:
    return next(iter_analysis_sets(build_patient_table(make_inputs(frame, **plan))))


def benchmark_resampled_metrics(kind: str, patient_count: int, target_ratio: float) -> Iterator[BenchmarkResult]:
    frame = simulate_frame(patient_count, 41, kind=kind).drop(columns=["old", "old_risk"])
    analysis_set = build_main_analysis_set(frame)
    statistics = {
        name: BootstrapStatistic(statistic, (LockedModel(analysis_set),), name)
        for name, statistic in PRESPEC_STATISTICS[kind].items()
    }
    draws = np.random.default_rng(41).integers(
        patient_count, size=(BASELINE_RESAMPLE_COUNTS[patient_count], patient_count)
    )
    r_results = run_r_baselines(kind, frame, draws)
    baselines = [*r_results, *run_python_baselines(kind, frame, draws)]
    batch = ResampleBatch(
        np.array([np.bincount(rows, minlength=patient_count)[analysis_set.rows] for rows in draws], dtype=float)
    )
    for baseline in baselines:
        np.testing.assert_allclose(
            evaluate_on_batch(statistics[baseline["metric"]], batch), baseline["values"], atol=1e-4
        )
    _, seconds = time_call(lambda: run_bootstrap(analysis_set.endpoint, list(statistics.values()), RESAMPLE_COUNT))
    description = f"{kind} metrics, {patient_count:,} patients"
    yield BenchmarkResult(
        description,
        seconds,
        "the quickest for each metric",
        sum_fastest_seconds(baselines),
        target_ratio,
        get_thread_count(),
    )
    if kind == "survival" and patient_count == max(BASELINE_RESAMPLE_COUNTS):
        yield benchmark_rehearsal(frame, sum_fastest_seconds(r_results))


def benchmark_rehearsal(frame: pd.DataFrame, r_seconds: float) -> BenchmarkResult:
    claim = make_hypothesis("harrell_c", above=0.6, assume=0.68)
    with tempfile.TemporaryDirectory() as directory:
        write_study(make_inputs(frame, resamples=RESAMPLE_COUNT, thresholds=[0.3], hypotheses=[claim]), Path(directory))
        command = Path(sys.executable).with_name("prespec"), "rehearse", directory, "--out", Path(directory) / "out"
        seconds, megabytes = min(time_command(*command) for _ in range(3))
    description = f"a whole `prespec rehearse`, {len(frame):,} patients"
    return BenchmarkResult(description, seconds, "R's resampling alone", r_seconds, 40, get_thread_count(), megabytes)


def filter_estimate_tasks(analysis_set: AnalysisSet, predicate: Callable[[EstimateTask], bool]) -> list[EstimateTask]:
    return list(filter(predicate, declare_all_estimates(analysis_set)))


def benchmark_optimism(kind: str, patient_count: int) -> BenchmarkResult:
    rng = np.random.default_rng(42)
    frame = simulate_frame(patient_count, 42, kind=kind).drop(columns=["old", "old_risk"])
    frame = frame.assign(
        grade=rng.choice(list("abc"), patient_count).astype(object), nodes=rng.integers(8, size=patient_count)
    )
    metrics = ("harrell_c", "calibration_slope") if kind == "survival" else ("auc", "calibration_slope", "brier")

    def compute_estimates() -> list[float]:
        analysis_set = build_main_analysis_set(frame, covariates=["age", "grade", "nodes"])
        tasks = filter_estimate_tasks(
            analysis_set, lambda task: task.key.metric in metrics and task.key.where.model is not None
        )
        return [
            result.estimate
            for (metric, _), result in run_estimate_tasks(tasks, RESAMPLE_COUNT).results.items()
            if metric == metrics[0]
        ]

    estimate_values, seconds = time_call(compute_estimates, repeats=2)
    [baseline] = run_r_baselines(f"optimism_{kind}", frame, np.zeros((2 * BASELINE_RESAMPLE_COUNTS[patient_count], 1)))
    # The tolerance allows for different resamples; the test suite compares the two on identical resamples.
    np.testing.assert_allclose(estimate_values, baseline["values"], atol=0.005)
    description = f"optimism-corrected added value, {kind}, {patient_count:,} patients"
    return BenchmarkResult(
        description, seconds, "`rms::validate`", sum_fastest_seconds([baseline]), 10, get_thread_count()
    )


def benchmark_random_signatures(
    patient_count: int = 300, feature_count: int = 5000, signature_size: int = 70
) -> BenchmarkResult:
    rng, frame = np.random.default_rng(43), simulate_frame(patient_count, 43)[["score", "time", "status"]]
    feature_values = rng.normal(size=(patient_count, feature_count)) + np.outer(
        frame.score, rng.normal(0, 0.3, feature_count)
    )
    names = tuple(f"gene{number}" for number in range(feature_count))
    signature = {"steps": [{"name": "sum", "kind": "linear", "weights": dict.fromkeys(names[:signature_size], 1)}]}
    analysis_set = build_main_analysis_set(frame, signature=signature, matrix=Matrix(names, feature_values))
    [task] = filter_estimate_tasks(analysis_set, lambda task: task.key.metric == "random_signatures")
    result, seconds = time_call(task.compute)
    gene_sets = np.array(
        [range(signature_size), *(rng.choice(feature_count, signature_size, replace=False) for _ in range(300))]
    )
    [baseline] = run_r_baselines("random_signatures", frame, gene_sets, features=pd.DataFrame(feature_values))
    np.testing.assert_allclose(result.estimate, baseline["values"][0], rtol=1e-4)
    description = f"1,000 random signatures of {signature_size}, {patient_count} patients"
    return BenchmarkResult(
        description, seconds, "`prcomp` with `coxph.fit`", 1000 * baseline["seconds"], 10, get_thread_count()
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with threadpool_limits(1), np.errstate(all="ignore"):
        for kind, target_ratio in (("survival", 40), ("binary", 20)):
            for patient_count in BASELINE_RESAMPLE_COUNTS:
                yield from benchmark_resampled_metrics(kind, patient_count, target_ratio)
        for kind in PRESPEC_STATISTICS:
            for patient_count in BASELINE_RESAMPLE_COUNTS:
                yield benchmark_optimism(kind, patient_count)
        yield benchmark_random_signatures()
