"""Execution of estimate tasks on the imputed datasets, and on the complete cases."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.imputation.datasets import iter_imputed_tables
from evaluations.core.imputation.pooling import add_dataset_values, pool_imputed_results
from evaluations.core.inference.estimate_tasks import EstimateTask
from evaluations.core.inference.executor import TaskResults, run_estimate_tasks
from evaluations.core.metrics import METRICS
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.specs.estimate_key import EstimateKey

UNIMPUTED_METRICS = ("replicate_icc", "replicate_agreement", "random_signatures")
"""These are computed from the specimens' own measurements, and not from the patients' scores."""


class ImputedResults(NamedTuple):
    task_results: TaskResults
    sizes: dict[EstimateKey, tuple[int, int]]
    """The mean patient and event counts of each estimate. A group's members differ between datasets."""


def declare_tasks(patient_table: PatientTable, keys: Collection[EstimateKey]) -> list[EstimateTask]:
    """Return the tasks on `patient_table` whose keys are in `keys`."""
    analysis_sets = iter_analysis_sets(patient_table)
    return [task for analysis_set in analysis_sets for task in declare_all_estimates(analysis_set) if task.key in keys]


def find_imputed_keys(patient_table: PatientTable, tasks: Sequence[EstimateTask]) -> set[EstimateKey]:
    """Return the keys of those `tasks` on `patient_table` that depend on an imputed value."""
    if patient_table.incomplete is None:
        return set()
    keys = {task.key for task in tasks if task.key.metric not in UNIMPUTED_METRICS}
    if np.any(patient_table.usable != patient_table.complete_cases.usable):
        return keys
    complete_members = {
        task.key: task.analysis_set.members for task in declare_tasks(patient_table.complete_cases, keys)
    }
    return {
        task.key
        for task in tasks
        if task.key in keys and np.any(task.analysis_set.members != complete_members[task.key])
    }


def run_imputed_tasks(
    patient_table: PatientTable, keys: Collection[EstimateKey], progress: ProgressCallback = ignore_progress
) -> ImputedResults:
    """Return the estimates `keys`, pooled over the imputed datasets of `patient_table`.

    An estimate is null if any dataset has none, because the remaining datasets would be a biased sample.
    """
    plan, pooled_results = patient_table.inputs.plan, TaskResults()
    if not keys or plan.imputation is None:
        return ImputedResults(pooled_results, {})
    dataset_results, sizes = [], defaultdict(list)
    try:
        for completed_count, imputed_table in enumerate(iter_imputed_tables(patient_table), 1):
            tasks = declare_tasks(imputed_table, keys)
            dataset_results.append(run_estimate_tasks(tasks, plan.imputation.count_resamples(plan.resamples)))
            for task in tasks:
                sizes[task.key].append((len(task.analysis_set), task.count_events()))
            progress("Analysing the imputed datasets", completed_count, plan.imputation.datasets)
    except NotEstimableError as error:
        return ImputedResults(TaskResults(reasons=dict.fromkeys(keys, str(error))), {})
    transformations = {key: derived for results in dataset_results for key, derived in results.transformations.items()}
    for key in [*(key for key in sizes if key not in transformations), *transformations]:
        results = [results.results[key] for results in dataset_results if key in results.results]
        with pooled_results.record_failure(key):
            if derived := transformations.get(key):
                sources = [
                    pooled_results.results[source] for source in derived.sources if source in pooled_results.results
                ]
                pooled_results.store_result(key, add_dataset_values(derived.combine_results(sources), []))
            elif len(results) == len(dataset_results):
                pooled_results.store_result(key, pool_imputed_results(METRICS[key.metric], results))
            else:
                reason = next(results.reasons[key] for results in dataset_results if key in results.reasons)
                raise NotEstimableError(f"In some imputed datasets: {reason}" if results else reason)
    mean_sizes = {key: np.mean(counts, axis=0).round().astype(int).tolist() for key, counts in sizes.items()}
    return ImputedResults(pooled_results, {key: (size[0], size[1]) for key, size in mean_sizes.items()})
