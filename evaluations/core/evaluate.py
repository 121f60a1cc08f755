"""Evaluation of a plan: every estimate, and a verdict on each hypothesis."""

import math
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from evaluations.core.analyses import declare_all_estimates, replicates
from evaluations.core.analyses.covariate_effects import declare_covariate_effects
from evaluations.core.analyses.curves import build_curves
from evaluations.core.analyses.treatment import classify_treatment_pattern
from evaluations.core.data.analysis_sets import AnalysisSet, iter_analysis_sets
from evaluations.core.data.baseline_characteristics import summarize_characteristics, summarize_group_characteristics
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.imputation.estimation import declare_tasks, find_imputed_keys, run_imputed_tasks
from evaluations.core.inference.estimate_tasks import EstimateResult, EstimateTask, get_metric_scale
from evaluations.core.inference.executor import TaskResults, run_estimate_tasks
from evaluations.core.inference.hypotheses import decide_verdicts, find_hypothesis_tasks, is_study_successful
from evaluations.core.metrics import METRICS
from evaluations.core.power.estimability import add_synthetic_outcomes
from evaluations.core.results import Estimate, Evaluation
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.specs.estimate_key import COMPLETE_CASE, EstimateKey


@np.errstate(all="ignore")
def evaluate_plan(patient_table: PatientTable, progress: ProgressCallback = ignore_progress) -> Evaluation:
    plan, analysis_sets = patient_table.inputs.plan, list(iter_analysis_sets(patient_table))
    tasks = [task for analysis_set in analysis_sets for task in declare_all_estimates(analysis_set)]
    hypothesis_keys = {name: task.key for name, task in find_hypothesis_tasks(plan, tasks).items()}
    # BLAS adds in another order when it has more threads.
    with threadpool_limits(1):
        imputed_keys = find_imputed_keys(patient_table, tasks)
        task_results = run_estimate_tasks(
            [task for task in tasks if task.key not in imputed_keys], plan.resamples, progress
        )
        pooled_results, imputed_sizes = run_imputed_tasks(patient_table, imputed_keys, progress)
        task_results.results.update(pooled_results.results)
        task_results.reasons.update(pooled_results.reasons)
        verdicts = decide_verdicts(plan, hypothesis_keys, task_results.results)
        return Evaluation(
            flow=patient_table.build_flow(events=_get_event_count(analysis_sets[0], int(analysis_sets[0].event.sum()))),
            estimates=[_build_estimate(task, task_results, plan.alpha, imputed_sizes.get(task.key)) for task in tasks],
            hypotheses=verdicts,
            success=is_study_successful(plan, verdicts),
            pattern=classify_treatment_pattern(analysis_sets[0], task_results.results),
            curves=[
                *build_curves(
                    list(iter_analysis_sets(patient_table.complete_cases)) if imputed_keys else analysis_sets
                ),
                *(curve for result in task_results.results.values() for curve in result.curves),
            ],
            characteristics=summarize_characteristics(patient_table),
            group_characteristics=summarize_group_characteristics(patient_table),
            covariate_effects=_estimate_covariate_effects(
                next(iter_analysis_sets(patient_table.complete_cases)) if imputed_keys else analysis_sets[0]
            ),
            complete_cases=_estimate_complete_cases(patient_table, imputed_keys, progress),
        )


def _estimate_covariate_effects(analysis_set: AnalysisSet) -> list[Estimate]:
    plan = analysis_set.patient_table.inputs.plan
    if not (plan.covariates and analysis_set.endpoint.type.has_events):
        return []
    contrast_tasks = list(declare_covariate_effects(analysis_set))
    task_results = run_estimate_tasks([task for _, task in contrast_tasks], resamples=0)
    return [
        _build_estimate(task, task_results, plan.alpha).model_copy(update={"method": contrast.description})
        for contrast, task in contrast_tasks
    ]


def _estimate_complete_cases(
    patient_table: PatientTable, keys: set[EstimateKey], progress: ProgressCallback
) -> list[Estimate]:
    """Return the estimates `keys` on the complete cases of `patient_table`."""
    plan, tasks = patient_table.inputs.plan, declare_tasks(patient_table.complete_cases, keys) if keys else []
    task_results = run_estimate_tasks(tasks, plan.resamples, progress)
    return [
        _build_estimate(task, task_results, plan.alpha).model_copy(
            update={"where": task.key.where.replace_fields(analysis=COMPLETE_CASE)}
        )
        for task in tasks
    ]


def compute_blind_estimates(patient_table: PatientTable) -> list[Estimate]:
    """Return the estimates on `patient_table` that read no outcome, for the preflight rules. Their `events` are
    synthetic.
    """
    tasks = list(replicates.declare_estimates(next(iter_analysis_sets(add_synthetic_outcomes(patient_table)))))
    task_results = run_estimate_tasks(tasks, resamples=0)
    return [_build_estimate(task, task_results, patient_table.inputs.plan.alpha) for task in tasks]


def _get_event_count(analysis_set: AnalysisSet, event_count: int) -> int | None:
    return event_count if analysis_set.endpoint.type.has_events else None


def _build_estimate(
    task: EstimateTask, task_results: TaskResults, alpha: float, size: tuple[int, int] | None = None
) -> Estimate:
    """Return the record of `task`. `size` holds its patient and event counts, if they are not its analysis set's."""
    (name, where), analysis_set = task.key, task.analysis_set
    patient_count, event_count = size or (len(analysis_set), task.count_events())
    result = task_results.results.get(task.key)
    fields = (
        build_result_fields(name, result, alpha)
        if result
        else {"estimate": None, "reason": task_results.reasons[task.key]}
    )
    return Estimate(
        metric=name,
        where=where,
        n=patient_count,
        events=_get_event_count(analysis_set, event_count),
        subset=analysis_set.subset,
        **fields,
    )


def build_result_fields(name: str, result: EstimateResult, alpha: float) -> dict[str, Any]:
    def snap_to_one(value: float) -> float:
        """Return 1 if the probability `value` is within floating-point error of 1, as a sum of weights can be."""
        return 1.0 if (result.value_range or METRICS[name].range)[1] == 1 and value > 1 - 1e-14 else float(value)

    estimate, details = snap_to_one(result.estimate), dict(result.details)
    fields = {
        "estimate": estimate,
        "p": result.p,
        "method": result.method,
        "reason": result.no_interval_reason,
        "details": details,
    }
    if result.interval is None:
        return fields
    lower_limit, upper_limit = result.interval.compute_limits(alpha)
    scale = get_metric_scale(METRICS[name])
    if normal_approximation := result.interval.approximate_normal(estimate, scale):
        fields["se"] = normal_approximation.se
        if not math.isfinite(scale.forward(estimate)):
            details["continuity_corrected"] = float(scale.inverse(normal_approximation.center))
    # A biased statistic's resamples can all lie to one side of it.
    upper_limit = snap_to_one(max(upper_limit, estimate))
    return fields | {"lower": min(lower_limit, estimate), "upper": upper_limit if math.isfinite(upper_limit) else None}
