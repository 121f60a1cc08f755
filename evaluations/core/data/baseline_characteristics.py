"""Baseline characteristics of the analysed patients."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evaluations.core.data.analysis_sets import ARM_NAMES
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.plan_validation import SITE_VARIABLE
from evaluations.core.data.variables import get_category_codes
from evaluations.core.results import CategoryCount, Characteristic, CharacteristicKind, GroupCharacteristics
from registry.core.base.array_types import BoolArray, FloatArray, IntArray


def summarize_group_characteristics(patient_table: PatientTable) -> list[GroupCharacteristics]:
    """Summarize the plan's covariates and subgroups, and the arms, in each non-empty group of `patient_table`."""
    if patient_table.has_imputed_scores:  # A patient's group then differs between the imputed datasets.
        return []
    groups = []
    for code, label in enumerate(patient_table.inputs.signature.group_labels):
        is_member = patient_table.analysed & (patient_table.signature.group == code)
        summaries = summarize_characteristics(patient_table, is_member) if is_member.any() else []
        if characteristics := [summary for summary in summaries if summary.kind in ("covariate", "arm")]:
            groups.append(
                GroupCharacteristics(group=label, patients=int(is_member.sum()), characteristics=characteristics)
            )
    return groups


def summarize_characteristics(patient_table: PatientTable, mask: BoolArray | None = None) -> list[Characteristic]:
    """Summarize the plan's covariates and subgroups, and the arms, sites, scores and groups in `patient_table`.

    `mask` selects the patients, by default all who are analysed.
    """
    plan, signature = patient_table.inputs.plan, patient_table.inputs.signature
    is_analysed = patient_table.analysed if mask is None else mask
    site, characteristics = patient_table.provenance[SITE_VARIABLE], []
    for name in dict.fromkeys([*plan.covariates, *plan.subgroups, *plan.target_mix]):
        variable = patient_table.variables[name]
        if not isinstance(variable.dtype, pd.CategoricalDtype):
            characteristics.append(_summarize_numeric("covariate", name, variable.to_numpy()[is_analysed]))
        elif not variable.equals(site):
            characteristics.append(
                _summarize_categorical(
                    "covariate", name, get_category_codes(variable)[is_analysed], list(variable.cat.categories)
                )
            )
    if any(cohort.spec.treatment for cohort in patient_table.inputs.cohorts):
        characteristics.append(_summarize_categorical("arm", "", patient_table.arm[is_analysed], ARM_NAMES))
    if len(site.cat.categories) > 1:
        characteristics.append(
            _summarize_categorical("site", "", get_category_codes(site)[is_analysed], list(site.cat.categories))
        )
    observed_scores = patient_table.complete_cases.signature
    if not signature.is_declared:
        characteristics.append(_summarize_numeric("score", "", observed_scores.score[is_analysed]))
    if observed_scores.group is not None:
        characteristics.append(
            _summarize_categorical("group", "", observed_scores.group[is_analysed], signature.group_labels)
        )
    return characteristics


def _summarize_numeric(kind: CharacteristicKind, name: str, variable_values: FloatArray) -> Characteristic:
    finite_values = variable_values[np.isfinite(variable_values)]
    quartiles = (
        [float(f"{value:.4g}") for value in np.quantile(finite_values, [0.25, 0.5, 0.75])] if len(finite_values) else []
    )
    return Characteristic(kind=kind, name=name, quartiles=quartiles, missing=len(variable_values) - len(finite_values))


def _summarize_categorical(
    kind: CharacteristicKind, name: str, codes: IntArray, labels: Sequence[str]
) -> Characteristic:
    missing_count, *counts = np.bincount(codes + 1, minlength=len(labels) + 1).tolist()
    level_counts = [
        CategoryCount(label=label, patients=count) for label, count in zip(labels, counts, strict=True) if count
    ]
    return Characteristic(kind=kind, name=name, values=level_counts, missing=missing_count)
