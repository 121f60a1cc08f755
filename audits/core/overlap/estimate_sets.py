"""The sets of patients whose event counts an estimate depends on."""

from collections.abc import Iterator

import numpy as np

from audits.core.disclosure_control.allowlist import METRICS_BLIND_TO_ARMS
from audits.core.disclosure_control.dependencies import get_dependent_groups
from evaluations.core.analyses.classification import is_at_or_above
from evaluations.core.analyses.paired_classification import classify_by_both_models, uses_paired_cells
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.subsets import ALL_PATIENTS
from evaluations.core.inference.estimate_tasks import EstimateTask
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate
from registry.core.base.array_types import BoolArray
from registry.core.cohorts.cohort import MISSING


def build_analysed_mask(patient_table: PatientTable, endpoint: str) -> BoolArray:
    """Return a mask of the usable patients in `patient_table` whose outcome for `endpoint` is known."""
    return patient_table.usable & (patient_table.outcomes[endpoint].status != MISSING)


def iter_counted_sets(task: EstimateTask) -> Iterator[BoolArray]:
    """Yield the analysis set of `task`, and then its positives under each locked model if it has a threshold.

    For a paired difference, also yield the patients who are positive under each model, and under both.
    """
    analysis_set, where = task.analysis_set, task.key.where
    patient_table = analysis_set.patient_table
    members = analysis_set.members & build_analysed_mask(patient_table, analysis_set.endpoint.name)
    yield members
    if uses_paired_cells(task.key):
        signature_mask, comparator_mask = classify_by_both_models(patient_table, analysis_set.horizon, where.threshold)
        yield from (members & mask for mask in (signature_mask, comparator_mask, signature_mask & comparator_mask))
        return
    if where.threshold is None:
        return
    models = [patient_table.signature] if where.model is None and where.against != "established" else []
    if patient_table.comparator and "comparator" in (where.model, where.against):
        models.append(patient_table.comparator)
    for scores in models:
        if analysis_set.horizon in scores.risks:
            yield members & is_at_or_above(scores.risks[analysis_set.horizon], where.threshold)


def iter_prediction_sets(task: EstimateTask, min_cell_size: int) -> Iterator[BoolArray]:
    """Yield the sets, of at least `min_cell_size` patients, into which the model of `task` divides all its patients.

    These are the predicted classes of a multi-class endpoint. An endpoint with events has groups instead.
    """
    endpoint, model = task.analysis_set.endpoint, task.key.where.model
    if (
        not endpoint.type.has_events
        and task.analysis_set.subset == ALL_PATIENTS
        and METRICS[task.key.metric].family == "decisions"
    ):
        members = task.analysis_set.members & build_analysed_mask(endpoint.patient_table, endpoint.name)
        yield from endpoint.type.summaries.list_prediction_sets(
            endpoint.patient_table, endpoint.name, model, members, min_cell_size
        )


def iter_required_sets(task: EstimateTask, min_cell_size: int) -> Iterator[BoolArray]:
    """Yield every set that disclosure control must release to release the estimate of `task`, coarsest first.

    `min_cell_size` is the size below which a predicted class is not a set of its own.
    """
    (metric, where), analysis_set = task.key, task.analysis_set
    patient_table = analysis_set.patient_table
    analysed_mask = build_analysed_mask(patient_table, analysis_set.endpoint.name)
    yield analysed_mask
    yield from iter_counted_sets(task)
    if not analysis_set.endpoint.type.has_events:
        endpoint = analysis_set.endpoint
        scores = patient_table.comparator if where.model and patient_table.comparator else patient_table.signature
        population = analysed_mask & ~np.isnan(scores.score)
        yield from endpoint.type.summaries.list_prediction_sets(
            patient_table, endpoint.name, where.model, population, min_cell_size
        )
        return
    groups = get_dependent_groups(Estimate(metric=metric, where=where, estimate=None), patient_table.inputs.signature)
    labels = patient_table.inputs.signature.group_labels
    group_masks = [patient_table.signature.group == labels.index(group) for group in groups]
    yield from (analysed_mask & group_mask for group_mask in group_masks)
    for subset in (analysis_set, *(() if metric in METRICS_BLIND_TO_ARMS else analysis_set.split_by_arm())):
        yield analysed_mask & subset.members
        yield from (analysed_mask & subset.members & group_mask for group_mask in group_masks)
