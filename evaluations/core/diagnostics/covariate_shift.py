"""Covariate shift: comparison of each cohort's input distributions with those in development."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from evaluations.core.data.patient_table import PatientTable
from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort
from evaluations.core.diagnostics.far_outliers import find_outlying_inputs
from evaluations.core.diagnostics.schemas import Shift, ShiftedInput
from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError
from registry.core.scoring import get_input_references, get_input_values
from registry.core.specs.signature import Signature

MIN_SPECIMENS = 10
"""The minimum number of specimens from which a range is estimated."""
MAX_SHIFT_SDS = 2
"""The shift in the median above which an input is reported, in development SDs."""
MAX_SD_RATIO = 3
TEST_VECTOR_TOLERANCE = 5
"""The multiplier on thresholds if the reference comes from test vectors, which are few and may be synthetic."""
MAX_LOG_VALUE = 50
NORMAL_99TH_PERCENTILE = 2.33
EXTREME_RISK = 1e-4
LOG_SCALE_PATTERN = re.compile(r"\b(r?log(2|10|cpm|tpm|\b)|(gc|f)?rma\b|vst\b)", re.IGNORECASE)
RANK_BASED_KINDS = frozenset({"pairs", "dirac", "spearman", "rank", "ssgsea"})


def summarize_shifts(patient_table: PatientTable, cohort_inputs: Sequence[DiagnosticCohort]) -> list[Shift]:
    signature = patient_table.inputs.signature
    reference = _build_reference_ranges(signature, cohort_inputs[0])
    shifts = []
    for index, cohort_input in enumerate(
        cohort_input for cohort_input in cohort_inputs if not cohort_input.is_development
    ):
        inputs = _get_numeric_inputs(signature, cohort_input)
        raw_inputs = inputs.copy()
        features = inputs.columns.difference(cohort_input.cohort.covariates.columns)
        methods = _get_step_methods(signature, features)
        is_unlogged = _is_linear_scale(inputs[features].to_numpy()) and _expects_log_scale(
            signature, reference, features
        )
        # Ignore shifts that the signature's own normalization removes.
        if signature.standardize or (is_unlogged and methods <= RANK_BASED_KINDS):
            inputs = inputs.drop(columns=features)
        elif (
            methods <= RANK_BASED_KINDS | {"pearson"}
            and len(reference_features := features.intersection(reference.index)) > 1
        ):
            inputs[reference_features] = _rescale_to_reference(
                inputs[reference_features], reference.loc[reference_features]
            )
        names = reference.index.intersection(inputs.columns)
        # The reference does not describe an input whose scale the signature removes.
        unscaled_names = [name for name in names if inputs[name].equals(raw_inputs[name])]
        substitutes = (cohort_input.cohort.spec.feature_substitutions or {}).values()
        declared_values = [substitute for substitute in substitutes if not isinstance(substitute, str)]
        is_analyzed = (patient_table.cohort == index) & patient_table.analysed
        risks = [risk[is_analyzed] for risk in patient_table.signature.risks.values() if is_analyzed.any()]
        shifts.append(
            Shift(
                cohort=cohort_input.name,
                compared=len(names),
                shifted=_find_shifted_inputs(inputs[names], reference.loc[names]),
                score=_compute_score_shift(cohort_inputs[0], cohort_input) if cohort_inputs[0].is_development else None,
                outliers=find_outlying_inputs(raw_inputs, reference.loc[unscaled_names], declared_values),
                unlogged=is_unlogged and not methods <= RANK_BASED_KINDS,
                saturated=float(np.mean(np.abs(risks[0] - 0.5) > 0.5 - EXTREME_RISK)) if risks else 0,
            )
        )
    return shifts


def _compute_score_shift(development_cohort: DiagnosticCohort, cohort_input: DiagnosticCohort) -> float | None:
    """Return the median score shift of `cohort_input`, in `development_cohort` SDs, or None if within the threshold.

    Small shifts in many inputs can add up to a large shift in the score.
    """
    development_scores, validation_scores = (
        pd.DataFrame({"score": cohort_data.score[cohort_data.analysed]}).dropna()
        for cohort_data in (development_cohort, cohort_input)
    )
    if min(len(development_scores), len(validation_scores)) < MIN_SPECIMENS or not development_scores["score"].std():
        return None
    return next(
        (
            cohort_data.shift
            for cohort_data in _find_shifted_inputs(validation_scores, _compute_ranges(development_scores))
            if abs(cohort_data.shift) > MAX_SHIFT_SDS
        ),
        None,
    )


def _get_step_methods(signature: Signature, features: pd.Index) -> set[str]:
    """Return the methods of the steps of `signature` that read `features`.

    A step with a fixed `center` is always scale-dependent.
    """
    return {
        "centred" if getattr(step, "center", None) else getattr(step, "method", getattr(step, "kind", ""))
        for step in signature.steps
        if features.isin(step.input_names).any()
    }


def _rescale_to_reference(features: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Apply one affine transform to all `features`, to match the overall location and scale of `reference`."""
    ranges = _compute_ranges(features)
    current_sd, target_sd = (
        np.sqrt(summary["median"].var() + (summary["sd"] ** 2).mean()) for summary in (ranges, reference)
    )
    return (features - ranges["median"].mean()) * (target_sd / current_sd if current_sd else 1) + reference[
        "median"
    ].mean()


def _get_numeric_inputs(signature: Signature, cohort_input: DiagnosticCohort) -> pd.DataFrame:
    inputs = get_input_values(signature, cohort_input.cohort).iloc[cohort_input.rows].select_dtypes("number")
    return inputs.loc[:, inputs.count() >= MIN_SPECIMENS]


def _compute_ranges(inputs: pd.DataFrame) -> pd.DataFrame:
    percentile_1, lower_quartile, median, upper_quartile, percentile_99 = inputs.quantile(
        [0.01, 0.25, 0.5, 0.75, 0.99]
    ).to_numpy()
    columns = {
        "low": percentile_1,
        "median": median,
        "high": percentile_99,
        "iqr": upper_quartile - lower_quartile,
        "sd": inputs.std().to_numpy(),
    }
    return pd.DataFrame(columns | {"tolerance": 1.0}, index=inputs.columns)


def _build_reference_ranges(signature: Signature, cohort_input: DiagnosticCohort) -> pd.DataFrame:
    """Return a row for each input of `signature` that has a known range.

    The range is from `cohort_input` if that is the development cohort, and otherwise from `signature`.
    """
    rows = {}
    for name, (mean, sd, source) in get_input_references(signature).items():
        tolerance = TEST_VECTOR_TOLERANCE if source == "test-vectors" else 1
        half_width = NORMAL_99TH_PERCENTILE * sd * tolerance
        rows[name] = (mean - half_width, mean, mean + half_width, 1.35 * sd, sd, tolerance)
    columns = ["low", "median", "high", "iqr", "sd", "tolerance"]
    reference = pd.DataFrame(list(rows.values()), list(rows), columns, dtype=float)
    with suppress(InputError):
        if cohort_input.is_development and len(
            (development_inputs := _get_numeric_inputs(signature, cohort_input)).columns
        ):
            reference = _compute_ranges(development_inputs).combine_first(reference)
    return reference[reference["sd"] > 0]


def _find_shifted_inputs(inputs: pd.DataFrame, reference: pd.DataFrame) -> list[ShiftedInput]:
    if inputs.empty:
        return []
    ranges = _compute_ranges(inputs)
    table = pd.DataFrame(
        {
            "outside": ((inputs < reference["low"]) | (inputs > reference["high"])).sum() / inputs.count(),
            "shift": (ranges["median"] - reference["median"]) / reference["sd"],
            "spread": ranges["sd"] / reference["sd"],
        }
    )
    # Require the IQR to change too: a few outliers change only the SD, but a change of units changes both.
    iqr_ratio, max_ratio = ranges["iqr"] / reference["iqr"], MAX_SD_RATIO * reference["tolerance"]
    is_rescaled = ((table["spread"] > max_ratio) & (iqr_ratio > max_ratio)) | (
        (table["spread"] < 1 / max_ratio) & (iqr_ratio < 1 / max_ratio)
    )
    is_shifted = (table["shift"].abs() > MAX_SHIFT_SDS * reference["tolerance"]) & (table["outside"] > 0.25)
    flagged_inputs = table[is_shifted | is_rescaled].sort_values("shift", key=abs, ascending=False, kind="stable")
    return [ShiftedInput.model_validate(row) for row in flagged_inputs.reset_index(names="name").to_dict("records")]


def _is_linear_scale(feature_values: FloatArray) -> bool:
    feature_values = feature_values[np.isfinite(feature_values)]
    return bool(
        feature_values.size and np.mean(feature_values >= 0) > 0.95 and np.quantile(feature_values, 0.9) > MAX_LOG_VALUE
    )


def _expects_log_scale(signature: Signature, reference: pd.DataFrame, features: pd.Index) -> bool:
    upper_limits = reference["high"][reference.index.intersection(features)]
    if len(upper_limits):
        return bool(upper_limits.max() < MAX_LOG_VALUE / 2)
    applies_log = any(re.search(r"\blog2?\s*\(", getattr(step, "formula", "")) for step in signature.steps)
    return bool(LOG_SCALE_PATTERN.search(signature.assay or "")) and not (applies_log or signature.normalization_steps)
