"""Execution of estimate tasks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from evaluations.core.data.analysis_sets import EndpointData
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.bootstrap import compute_apparent_value, run_bootstrap, summarize_resamples
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, DerivedEstimate, EstimateResult, EstimateTask
from evaluations.core.metrics import METRICS
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.specs.estimate_key import EstimateKey


@dataclass(frozen=True)
class TaskResults:
    results: dict[EstimateKey, EstimateResult] = field(default_factory=dict)
    reasons: dict[EstimateKey, str] = field(default_factory=dict)
    """The reason for each estimate that could not be computed."""
    transformations: dict[EstimateKey, DerivedEstimate] = field(default_factory=dict)
    """The derived estimates that have `is_transformation`, which are recomputed after pooling over imputations."""

    @contextmanager
    def record_failure(self, key: EstimateKey) -> Iterator[None]:
        """Record why the estimate `key` is null if the block's analysis is degenerate, instead of failing the study."""
        try:
            yield
        except NotEstimableError as error:
            self.reasons[key] = str(error)
        except (np.linalg.LinAlgError, ArithmeticError):
            self.reasons[key] = "The calculation is numerically unstable on these patients."

    def store_result(self, key: EstimateKey, result: EstimateResult) -> None:
        if not np.isfinite([result.estimate, result.p or 0]).all():
            raise NotEstimableError("The estimate is undefined on these patients.")
        self.results[key] = result


@np.errstate(all="ignore")
def run_estimate_tasks(
    tasks: Sequence[EstimateTask], resamples: int, progress: ProgressCallback = ignore_progress
) -> TaskResults:
    task_results = TaskResults()
    pending_statistics: dict[EndpointData, dict[EstimateKey, BootstrapStatistic]] = defaultdict(dict)
    derived_estimates: dict[EstimateKey, DerivedEstimate] = {}
    for completed_count, task in enumerate(tasks, 1):
        with task_results.record_failure(task.key):
            match task.compute():
                case EstimateResult() as result:
                    task_results.store_result(task.key, result)
                case BootstrapStatistic() as statistic:
                    compute_apparent_value(statistic)
                    pending_statistics[task.analysis_set.endpoint][task.key] = statistic
                case DerivedEstimate() as combination:
                    derived_estimates[task.key] = combination
        progress("Estimating", completed_count, len(tasks))
    for endpoint, statistics in pending_statistics.items():
        rows = run_bootstrap(endpoint, list(statistics.values()), resamples, progress)
        for (key, statistic), resampled_values in zip(statistics.items(), rows, strict=True):
            with task_results.record_failure(key):
                task_results.store_result(key, summarize_resamples(statistic, resampled_values, METRICS[key.metric]))
    for key, combination in derived_estimates.items():
        with task_results.record_failure(key):
            sources = [task_results.results[source] for source in combination.sources if source in task_results.results]
            task_results.store_result(key, combination.combine_results(sources))
    task_results.transformations.update(
        {key: derived for key, derived in derived_estimates.items() if derived.is_transformation}
    )
    return task_results
