"""The covariates' own hazard or odds ratios, alone and in the model that tests the signature's added value.

They describe the cohort and not the signature, so they are not estimates of the plan and cannot be hypotheses.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.variables import get_category_codes
from evaluations.core.inference.design_matrices import build_covariate_terms
from evaluations.core.inference.effect_estimates import EffectModel
from evaluations.core.inference.estimate_tasks import EstimateResult, EstimateTask, declare_estimate
from evaluations.core.inference.resampled_predictions import memoize_on_instance
from registry.core.base.array_types import FloatArray

MAX_CONTRASTS = 40


@dataclass(frozen=True)
class Contrast:
    covariate: str
    label: str
    """The covariate, and its level if it is categorical, as in `grade=3`."""
    description: str
    """What the ratio compares."""
    column_index: int
    """The index of its coefficient among the covariate's columns."""


def declare_covariate_effects(analysis_set: AnalysisSet) -> Iterator[tuple[Contrast, EstimateTask]]:
    """Yield the unadjusted and the adjusted ratio of each contrast, on the complete cases of `analysis_set`."""
    patient_table = analysis_set.patient_table
    complete_cases = analysis_set.stratified.select_patients(
        patient_table.has_values(patient_table.inputs.plan.covariates)
    )
    contrasts = list(_iter_contrasts(complete_cases)) if len(complete_cases) else []
    metric = analysis_set.endpoint.type.ratio_metric
    for contrast in contrasts if len(contrasts) <= MAX_CONTRASTS else ():
        for name, estimate in ((metric, _estimate_unadjusted_ratio), (f"adjusted_{metric}", _estimate_adjusted_ratio)):
            yield (
                contrast,
                declare_estimate(name, complete_cases, partial(estimate, contrast=contrast), subgroup=contrast.label),
            )


def _iter_contrasts(analysis_set: AnalysisSet) -> Iterator[Contrast]:
    for name, columns in _build_contrast_columns(analysis_set).items():
        variable = analysis_set.patient_table.get_covariate(name)
        if isinstance(variable.dtype, pd.CategoricalDtype):
            reference, *levels = variable.cat.categories[np.unique(get_category_codes(variable)[analysis_set.rows])]
            yield from (
                Contrast(name, f"{name}={level}", f"against {reference}", index) for index, level in enumerate(levels)
            )
        elif columns:
            yield Contrast(name, name, "per unit" if len(columns) == 1 else "upper against lower quartile", 0)


@memoize_on_instance
def _build_contrast_columns(analysis_set: AnalysisSet) -> dict[str, list[FloatArray]]:
    """Return each covariate's columns, transformed so that a numeric covariate's first coefficient is its contrast.

    The columns span the same space as before, so the model is unchanged.
    """
    terms = dict(build_covariate_terms(analysis_set))
    for name, columns in terms.items():
        variable = analysis_set.patient_table.get_covariate(name)
        if isinstance(variable.dtype, pd.CategoricalDtype) or not columns:
            continue
        values = variable.to_numpy()[analysis_set.rows]
        if len(columns) == 1:
            terms[name] = [values - values.mean()]
            continue
        order = np.argsort(values, kind="stable")
        lower_row, upper_row = order[[(len(order) - 1) // 4, len(order) - 1 - (len(order) - 1) // 4]]
        linear_change, spline_change = (column[upper_row] - column[lower_row] for column in columns)
        terms[name] = (
            [columns[0] / linear_change, columns[1] - columns[0] * spline_change / linear_change]
            if linear_change
            else []
        )
    return terms


@memoize_on_instance
def _fit_adjusted_model(analysis_set: AnalysisSet) -> EffectModel:
    original_terms = build_covariate_terms(analysis_set)
    terms = _build_contrast_columns(analysis_set)
    columns = [column for name in terms for column in terms[name]]
    # A covariate with equal quartiles has no contrast, and is still adjusted for.
    columns += [column for name in terms if not terms[name] for column in original_terms[name]]
    return EffectModel(analysis_set, [*columns, analysis_set.standardized_score])


def _estimate_unadjusted_ratio(analysis_set: AnalysisSet, contrast: Contrast) -> EstimateResult:
    model = EffectModel(analysis_set, _build_contrast_columns(analysis_set)[contrast.covariate])
    return model.estimate_ratio(contrast.column_index)


def _estimate_adjusted_ratio(analysis_set: AnalysisSet, contrast: Contrast) -> EstimateResult:
    analysis_set.require_events()
    terms = _build_contrast_columns(analysis_set)
    earlier_names = list(terms)[: list(terms).index(contrast.covariate)]
    offset = sum(len(terms[name]) for name in earlier_names)
    return _fit_adjusted_model(analysis_set).estimate_ratio(offset + contrast.column_index)
