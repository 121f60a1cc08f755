"""Conversion of step values to a score, a risk and a group."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import MISSING
from registry.core.formula.namespace import Column
from registry.core.specs.duration import Duration
from registry.core.specs.groups import Groups
from registry.core.specs.signature import Signature

CUT_TOLERANCE = 1e-13
"""Relative tolerance at cut points: 0.7 + 0.1 is slightly below 0.8 in floating point, but must count as equal."""
RISK_TOLERANCE = 1e-5
"""A random forest's votes, summed in single precision, can slightly exceed 1."""
SUM_TOLERANCE = 0.02
"""A laboratory's class probabilities, printed to two decimals, do not sum to exactly 1."""


@dataclass(frozen=True)
class Prediction:
    """The score, risk and group of each row. If any is missing for a row, all three are."""

    score: FloatArray
    risk: FloatArray | None
    """None if the signature predicts no risk at the horizon."""
    group: IntArray | None
    """Indices into the signature's `group_labels`; MISSING where there is no score."""
    class_probabilities: FloatArray | None = None
    """Indexed (row, class), in the order of `group_labels`. None if the signature has no `class_probabilities`."""


def compute_prediction(
    signature: Signature, step_values: Mapping[str, FloatArray], horizon: Duration | None
) -> Prediction:
    """Return the prediction of `signature` from `step_values`, with the risk at `horizon`.

    Quantile cut points are computed over the rows of `step_values`. Groups do not depend on `horizon`.
    """
    last_step = signature.steps[-1]
    output_names = [step.name for step in signature.output_steps]
    is_complete = np.all([np.isfinite(step_values[name]) for name in output_names], axis=0)
    step_values = {name: np.where(is_complete, step_values[name], np.nan) for name in output_names}
    if signature.class_probabilities:
        probabilities = _compute_class_probabilities(signature, step_values)
        most_probable = np.where(is_complete, np.nan_to_num(probabilities).argmax(axis=1), MISSING)
        return Prediction(step_values[last_step.name], None, most_probable, probabilities)
    group = _assign_groups(signature, step_values) if signature.group_labels else None
    # The score of a nominal step is its group index, so that the reference class has the lowest score.
    score = (
        group
        if group is not None and last_step.is_nominal and signature.group_step is last_step
        else step_values[last_step.name]
    )
    return Prediction(
        score=score,
        risk=_compute_risk(signature, step_values, horizon) if signature.has_risk_at(horizon) else None,
        group=None if group is None else np.where(is_complete, group, MISSING).astype(np.int64),
    )


def _compute_risk(signature: Signature, step_values: Mapping[str, FloatArray], horizon: Duration | None) -> FloatArray:
    risk, step = signature.risk, signature.risk_step
    assert risk
    assert step
    source = step_values[step.name]
    with np.errstate(over="ignore"):
        if risk.kind == "logistic":
            return 1 / (1 + np.exp(-source))
        if risk.kind == "cox" and horizon:
            return -np.expm1(np.log(risk.get_baseline_survival(horizon)) * np.exp(source))
    return np.clip(source, 0, 1)


def _compute_class_probabilities(signature: Signature, step_values: Mapping[str, FloatArray]) -> FloatArray:
    model, columns = signature.class_probabilities, [step_values[step.name] for step in signature.class_steps]
    assert model
    if model.reference:
        columns.insert(0, np.zeros(len(columns[0])) if model.kind == "softmax" else 1 - reduce(np.add, columns))
    class_values = np.array(columns)
    if model.kind == "probability":
        return np.clip(class_values, 0, 1).T
    odds = np.exp(class_values - class_values.max(axis=0))
    return np.asarray(odds / reduce(np.add, odds)).T


def _check_class_probabilities(signature: Signature, step_values: Mapping[str, FloatArray]) -> None:
    """Raise InputError if the steps of `signature` are declared class probabilities, and `step_values` cannot be."""
    if not (model := signature.class_probabilities) or model.kind != "probability":
        return
    probabilities = np.array([step_values[step.name] for step in signature.class_steps])
    excess = probabilities.sum(axis=0) - 1
    if (probabilities < -RISK_TOLERANCE).any() or (
        (excess if model.reference else np.abs(excess)) > SUM_TOLERANCE
    ).any():
        message = "The class probabilities of a specimen are negative, or do not sum to 1."
        hint = "Divide percentages by 100. For log odds, set `kind` to `softmax`."
        raise InputError(Problem("risk-out-of-range", message, hint, key="class_probabilities"))


def check_risks(signature: Signature, step_values: Mapping[str, FloatArray]) -> None:
    """Raise InputError if `signature` has a `probability` risk whose `step_values` are outside [0, 1].

    Call this on specimen-level values, because averaging replicates could mask an out-of-range risk.
    """
    _check_class_probabilities(signature, step_values)
    if signature.risk and signature.risk.kind == "probability" and (step := signature.risk_step):
        risks = step_values[step.name]
        if len(invalid_risks := risks[(risks < -RISK_TOLERANCE) | (risks > 1 + RISK_TOLERANCE)]):
            raise InputError(
                Problem(
                    "risk-out-of-range",
                    f"The risk is declared a probability, but the step '{step.name}' has values outside 0 to 1.",
                    "Divide percentages by 100. For log odds, set the risk's `kind` to `logistic`.",
                    key="risk",
                    detail=f"Example value: {invalid_risks[0]:g}.",
                )
            )


def _assign_groups(signature: Signature, step_values: Mapping[str, FloatArray]) -> FloatArray:
    groups, step = signature.groups or Groups(), signature.group_step
    if step and not groups.boundaries:
        return Column(step_values[step.name], step.labels).find_indices(signature.group_labels)
    source = step_values[step.name] if step else _compute_risk(signature, step_values, signature.risk_horizon)
    is_observed = ~np.isnan(source)
    if not is_observed.any():
        return source
    cuts = np.quantile(source[is_observed], groups.quantiles) if groups.quantiles else np.array(groups.cuts)
    tolerance = CUT_TOLERANCE * np.where(cuts == 0, 1, np.abs(cuts))
    return np.where(is_observed, np.searchsorted(cuts - tolerance, source, side="right"), np.nan)


def average_replicates(
    signature: Signature, specimen_values_by_step: Mapping[str, FloatArray], patient: IntArray
) -> dict[str, FloatArray]:
    """Aggregate the non-missing values in `specimen_values_by_step` by `patient` (codes 0 to k − 1).

    The method depends on the step of `signature`. Numeric steps use the mean. Laboratory calls use the mean level, with
    halves rounded up. Nominal steps use the mode, or NaN if it is tied.
    """
    patient_count = int(patient.max(initial=-1)) + 1
    patient_values = {}
    for step in signature.steps:
        is_observed = np.isfinite(specimen_values_by_step[step.name])
        step_values, patient_codes = specimen_values_by_step[step.name][is_observed], patient[is_observed]
        if step.is_nominal:
            patient_values[step.name] = _compute_patient_modes(
                step_values, patient_codes, patient_count, len(step.labels or ())
            )
        else:
            means = _compute_patient_means(step_values, patient_codes, patient_count)
            patient_values[step.name] = np.floor(means + 0.5) if step.labels else means
    return patient_values


def _compute_patient_means(specimen_values: FloatArray, patient: IntArray, patient_count: int) -> FloatArray:
    # Summing sorted offsets from the minimum is exact for equal replicates, and independent of row order.
    minima = np.full(patient_count, np.nan)
    np.fmin.at(minima, patient, specimen_values)
    offsets = specimen_values - minima[patient]
    nonzero_rows = np.flatnonzero(offsets)
    nonzero_rows = nonzero_rows[np.argsort(offsets[nonzero_rows])]
    totals = np.bincount(patient[nonzero_rows], offsets[nonzero_rows], minlength=patient_count)
    return minima + totals / np.maximum(np.bincount(patient, minlength=patient_count), 1)


def _compute_patient_modes(classes: FloatArray, patient: IntArray, patient_count: int, class_count: int) -> FloatArray:
    class_counts = np.bincount(
        patient * class_count + classes.astype(int), minlength=patient_count * class_count
    ).reshape(patient_count, class_count)
    is_mode = class_counts == class_counts.max(axis=1, keepdims=True)
    return np.where(is_mode.sum(axis=1) == 1, is_mode.argmax(axis=1), np.nan)
