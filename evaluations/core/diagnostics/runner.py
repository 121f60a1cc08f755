"""The runner for all diagnostics."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from threadpoolctl import threadpool_limits

from evaluations.core.data.analysis_sets import ARM_NAMES
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.diagnostics.attrition import summarize_attrition
from evaluations.core.diagnostics.batches import summarize_batches
from evaluations.core.diagnostics.cohort_inputs import build_diagnostic_cohorts, split_pooled_cohort
from evaluations.core.diagnostics.covariate_shift import summarize_shifts
from evaluations.core.diagnostics.duplicates import find_duplicates
from evaluations.core.diagnostics.follow_up import summarize_follow_up
from evaluations.core.diagnostics.identifier_overlap import find_overlaps
from evaluations.core.diagnostics.proxies import find_proxies
from evaluations.core.diagnostics.sampling_signs import find_sampling_signs
from evaluations.core.diagnostics.schemas import Diagnostics
from evaluations.core.training.replay import replay_recipe
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.sandbox.crash_reports import INFRASTRUCTURE_ERRORS, log_crash


def run_diagnostics(patient_table: PatientTable, progress: ProgressCallback = ignore_progress) -> Diagnostics:
    """Run every diagnostic on `patient_table`, with or without outcomes.

    One that raises is listed in `failed`, and the rest still run.
    """
    get_cohort_inputs = cache(partial(build_diagnostic_cohorts, patient_table))
    get_unpooled_inputs = cache(lambda: split_pooled_cohort(patient_table.inputs, get_cohort_inputs()))
    functions: dict[str, Callable[[], Any]] = {
        "overlaps": lambda: find_overlaps(get_unpooled_inputs()),
        "duplicates": lambda: find_duplicates(get_unpooled_inputs()),
        "batches": lambda: summarize_batches(get_cohort_inputs(), patient_table.inputs.plan.seed),
        "shifts": lambda: summarize_shifts(patient_table, get_cohort_inputs()),
        "proxies": lambda: find_proxies(patient_table),
        "attrition": lambda: summarize_attrition(get_cohort_inputs()),
        "follow_up": lambda: summarize_follow_up(patient_table),
        "sampling_signs": lambda: find_sampling_signs(get_cohort_inputs()),
        "arms": lambda: [
            arm for code, arm in enumerate(ARM_NAMES) if code in patient_table.arm[patient_table.analysed]
        ],
        "replay": lambda: replay_recipe(patient_table.inputs.signature, patient_table.inputs.development, progress),
    }
    # BLAS summation order depends on the thread count.
    with threadpool_limits(1):
        return _collect_summaries(functions, progress)


def _collect_summaries(functions: dict[str, Callable[[], Any]], progress: ProgressCallback) -> Diagnostics:
    summaries, failed_names = {}, []
    for completed_count, (name, function) in enumerate(functions.items()):
        progress("Auditing", completed_count, len(functions))
        try:
            summaries[name] = function()
        except INFRASTRUCTURE_ERRORS:
            raise
        except Exception as error:  # noqa: BLE001 (a failed diagnostic must not fail the evaluation)
            log_crash(f"diagnostic {name}", error)
            failed_names.append(name)
    return Diagnostics(**summaries, failed=failed_names)
