"""Release of the covariates' hazard or odds ratios.

The ratios of one covariate depend on its sum among the patients with the event, which for a level is its event count.
They are released together or not at all, and only if every level is large and differs enough from each released set.
"""

import numpy as np
import pandas as pd

from audits.core.disclosure_control.event_counts import EventCounts
from audits.core.disclosure_control.rounding import round_estimates
from audits.core.results import Results
from evaluations.core.data.variables import get_category_codes
from evaluations.core.results import Estimate
from registry.core.base.array_types import BoolArray
from registry.core.specs.estimate_key import EstimateKey, split_subgroup

MIN_CLASS_SIZE = 10
"""The fewest patients with the event, and without it, in each level of a covariate whose ratios are released."""


def release_covariate_effects(
    results: Results, released_estimates: list[Estimate], counts: EventCounts
) -> list[Estimate]:
    """Return the covariate effects of `results` that may be released, rounded.

    `released_estimates` are the other estimates after suppression, and `counts` is for the main endpoint.
    """
    # The test of added value is from the same model, on the same patients.
    is_model_released = any(
        estimate.key == EstimateKey("likelihood_ratio") and estimate.events for estimate in released_estimates
    )
    is_affordable = "covariates" in counts.allowance.extras and None not in counts.models_without_slopes
    # With multiple imputation, the ratios are for the complete cases, whose counts `counts` does not describe.
    if not (results.covariate_effects and is_model_released and is_affordable) or results.plan.imputation:
        return []
    patient_table, covariates = counts.patients.patient_table, results.plan.covariates
    is_complete = counts.patients.analysed & patient_table.has_values(covariates)
    safe_names = {
        name for name in covariates if _is_covariate_safe(patient_table.get_covariate(name), is_complete, counts)
    }
    effects = [
        effect
        for effect in results.covariate_effects
        if split_subgroup(effect.where.subgroup or "", covariates)[0] in safe_names
    ]
    return round_estimates(effects, results)


def _is_covariate_safe(variable: "pd.Series[float]", is_complete: BoolArray, counts: EventCounts) -> bool:
    """Return whether the ratios of `variable`, on the patients in `is_complete`, may be released under `counts`."""
    patients = counts.patients
    min_class_size = max(MIN_CLASS_SIZE, patients.min_cell_size)
    if not isinstance(variable.dtype, pd.CategoricalDtype):
        values = variable.to_numpy()[is_complete]
        deviations = np.sort((values - values.mean()) ** 2)
        # If a few outliers have most of the variance, the ratio mostly reflects their outcomes.
        if deviations[-min_class_size:].sum() > deviations.sum() / 2:
            return False
    masks = list_level_masks(variable, is_complete)
    level_counts = map(patients.count_outcomes, masks)
    has_large_classes = all(
        min(level.events, level.patients - level.events) >= min_class_size for level in level_counts
    )
    return has_large_classes and all(map(patients.admit_mask, masks))


def list_level_masks(variable: "pd.Series[float]", is_complete: BoolArray) -> list[BoolArray]:
    """Return the subsets of `is_complete` whose event counts the ratios of `variable` depend on.

    They are its levels, or the whole set if it is numeric with more than two values.
    """
    is_categorical = isinstance(variable.dtype, pd.CategoricalDtype)
    codes = get_category_codes(variable) if is_categorical else variable.to_numpy()
    levels = np.unique(codes[is_complete])
    return [is_complete & (codes == level) for level in levels] if is_categorical or len(levels) == 2 else [is_complete]
