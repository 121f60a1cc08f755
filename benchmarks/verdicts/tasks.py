"""Conversion of simulated columns to estimate tasks, without reading files or running a signature."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.verdicts.scenarios import Columns
from evaluations.core.analyses import ANALYSES
from evaluations.core.data.analysis_sets import AnalysisSet, iter_analysis_sets
from evaluations.core.data.patient_table import PatientTable, Scores, build_patient_table
from evaluations.core.inference.estimate_tasks import EstimateTask
from registry.core.base.array_types import BoolArray
from registry.core.specs.estimate_key import EstimateKey
from tests.support.input_factories import make_inputs

Analysis = Callable[[AnalysisSet], Iterator[EstimateTask]]


class CompletePatientTable(PatientTable):
    """A patient table with no missing variable. It skips the pandas check, which would take 10% of the run time."""

    def has_values(self, names: Sequence[str]) -> BoolArray:
        return np.ones(len(self), dtype=bool)


def build_template_table(columns: Columns, **plan: Any) -> PatientTable:
    return CompletePatientTable(**vars(build_patient_table(make_inputs(pd.DataFrame(columns), **plan))))


def replace_patients(template: PatientTable, columns: Columns, seed: int) -> PatientTable:
    """Return `template` with the scores, `age`, arms and outcomes in `columns`, and with `seed` for its resamples."""

    def replace_scores(scores: Scores, score_column: str, risk_column: str) -> Scores:
        group = None if scores.group is None else columns["group"]
        return Scores(columns[score_column], group, dict.fromkeys(scores.risks, columns[risk_column]))

    return replace(
        template,
        inputs=replace(template.inputs, plan=template.inputs.plan.model_copy(update={"seed": seed})),
        arm=columns.get("arm", template.arm),
        variables=template.variables.assign(age=columns["age"]) if "age" in template.variables else template.variables,
        signature=replace_scores(template.signature, "score", "risk"),
        comparator=template.comparator and replace_scores(template.comparator, "old", "old_risk"),
        outcomes={
            "outcome": replace(
                template.outcomes["outcome"], status=columns.get("y", columns.get("status")), years=columns.get("time")
            )
        },
    )


def declare_tasks(
    patient_table: PatientTable, analyses: Sequence[Analysis] = ANALYSES
) -> dict[EstimateKey, EstimateTask]:
    """Return the uncomputed tasks, by key, that `analyses` declare for the main endpoint of `patient_table`."""
    analysis_set = next(iter_analysis_sets(patient_table))
    return {
        task.key: task
        for declare_estimates in analyses
        for task in declare_estimates(analysis_set)
        if task.key.metric not in analysis_set.endpoint.type.inapplicable_metrics
    }
