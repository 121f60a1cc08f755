"""Evaluation of a signature's steps, or a plan's `include` formula, on each specimen of a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import Cohort, Matrix
from registry.core.formula.namespace import Column, Namespace
from registry.core.formula.parser import parse_formula
from registry.core.scoring.input_resolution import resolve_inputs, resolve_signature_inputs
from registry.core.scoring.input_validation import LabelLookup, build_label_lookup, validate_input_types
from registry.core.scoring.normalization import check_normalized_inputs, normalize_inputs
from registry.core.scoring.prediction import check_risks
from registry.core.scoring.standardization import standardize_inputs
from registry.core.scoring.unmeasured_features import UnmeasuredFeatures, describe_subject, find_unmeasured_features
from registry.core.specs.signature import Signature
from registry.core.steps.base import Step
from registry.core.steps.dependencies import find_compared_inputs, find_numeric_inputs
from registry.core.steps.normalization import NormalizationStep


@dataclass(frozen=True)
class StepValues:
    values: dict[str, FloatArray]
    """Each step's value for each specimen. NaN is missing; none is infinite."""
    notes: tuple[str, ...]
    """Messages on how inputs were interpreted. They never contain an id, a cell value or a specimen count."""
    is_imputed: BoolArray
    """For each specimen, whether a step's `missing` option replaced or skipped one of its inputs."""
    imputed_inputs: dict[str, BoolArray]
    """The same mask by input, for each feature, covariate or earlier step that was replaced or skipped at all."""


def run_steps(signature: Signature, cohort: Cohort, *, other_cohorts: Sequence[Cohort] = ()) -> StepValues:
    """Evaluate the steps of `signature` on `cohort`. Raise InputError if the cohort cannot be scored.

    `other_cohorts` are the study's other cohorts, which may contain category labels that `cohort` lacks.
    """
    lookup_labels = build_label_lookup(other_cohorts)
    return run_steps_on_arrays(
        signature, cohort.matrix, cohort.covariates, cohort.assayed, lookup_labels, cohort_name=cohort.spec.name
    )


def run_steps_on_arrays(
    signature: Signature,
    matrix: Matrix | None,
    covariates: pd.DataFrame,
    is_assayed: BoolArray,
    lookup_labels: LabelLookup,
    *,
    cohort_name: str | None = None,
) -> StepValues:
    """Evaluate the steps of `signature` on the specimens in `matrix` and `covariates`.

    Blank and constant features are detected only if the specimens are a cohort, whose name is `cohort_name`.
    """
    resolved_inputs = resolve_signature_inputs(signature, matrix, covariates)
    namespace, absent_names = resolved_inputs.namespace, resolved_inputs.absent_names
    validate_input_types(
        find_numeric_inputs(signature.steps) | {use.name for use in resolved_inputs.term_uses if use.labels is None},
        [*find_compared_inputs(signature.steps), *resolved_inputs.term_uses],
        namespace,
        lookup_labels,
    )
    check_normalized_inputs(signature, namespace, absent_names)
    unmeasured, subject = UnmeasuredFeatures(absent_names), describe_subject(signature, cohort_name)
    if unmeasured.exceeds_limits(signature):
        raise InputError(unmeasured.build_problem(subject))
    if cohort_name:
        unmeasured = find_unmeasured_features(signature, namespace, is_assayed, absent_names)
        unmeasured = unmeasured.retain_constants() if unmeasured.exceeds_limits(signature) else unmeasured
    step_values, imputed_inputs = _evaluate_steps(signature, namespace.mask_inputs(unmeasured.constant))
    if namespace.features:
        step_values = {name: np.where(is_assayed, step_values, np.nan) for name, step_values in step_values.items()}
    is_imputed = reduce(np.logical_or, imputed_inputs.values(), np.zeros(len(is_assayed), dtype=bool))
    return StepValues(
        step_values, (*resolved_inputs.notes, *unmeasured.iter_notes(subject)), is_imputed, imputed_inputs
    )


def _evaluate_steps(signature: Signature, namespace: Namespace) -> tuple[dict[str, FloatArray], dict[str, BoolArray]]:
    """Evaluate the steps of `signature` on the inputs in `namespace`.

    Return each step's values by step name, and the value of `StepValues.imputed_inputs`.
    """
    namespace = standardize_inputs(signature, normalize_inputs(signature, namespace)).replace_columns({})
    imputed_inputs: dict[str, BoolArray] = {}
    for step in signature.steps:
        is_normalization = isinstance(step, NormalizationStep)
        column = namespace[step.name] if is_normalization else Column(step.compute_values(namespace), step.labels)
        for name, is_imputed in _find_imputed_inputs(step, namespace, np.isfinite(column.values)).items():
            imputed_inputs[name] = is_imputed | imputed_inputs.get(name, False)
        namespace.columns[step.name] = column
    step_values = {step.name: namespace[step.name].values for step in signature.steps}
    step_values = {
        name: np.where(np.isfinite(step_values), step_values, np.nan) for name, step_values in step_values.items()
    }
    # Replicates are then averaged over the same specimens for the score, the risk and the group.
    required_steps = [*signature.normalization_steps, *signature.output_steps]
    is_missing = np.any([np.isnan(step_values[step.name]) for step in required_steps], axis=0)
    for step in signature.output_steps:
        step_values[step.name][is_missing] = np.nan
    check_risks(signature, step_values)
    return step_values, imputed_inputs


def _find_imputed_inputs(step: Step, namespace: Namespace, has_value: BoolArray) -> dict[str, BoolArray]:
    """Return, by input, a mask of the specimens in `has_value` for which `step` replaced or skipped that input."""
    names = [name for name in step.input_names if step.allows_missing(name)]
    if not names or not len(namespace):
        return {}
    is_imputed = np.concatenate([~np.isfinite(block) for block in namespace.iter_blocks(names)]) & has_value[:, None]
    return {names[index]: is_imputed[:, index] for index in np.flatnonzero(is_imputed.any(axis=0)).tolist()}


def get_input_values(signature: Signature, cohort: Cohort) -> pd.DataFrame:
    """Return the inputs of `signature` for each specimen of `cohort`, keyed by input name.

    They are normalised but not standardised or imputed. Each is a float array, or a Categorical for a categorical
    input. Absent features are omitted.
    """
    resolved_inputs = resolve_signature_inputs(signature, cohort.matrix, cohort.covariates)
    check_normalized_inputs(signature, resolved_inputs.namespace, resolved_inputs.absent_names)
    namespace = normalize_inputs(signature, resolved_inputs.namespace)
    column_names = [name for name in resolved_inputs.namespace.columns if name not in resolved_inputs.absent_names]
    features = pd.DataFrame(
        namespace.matrix[:, list(namespace.features.values())], columns=list(namespace.features), copy=False
    )
    covariates = {name: _convert_to_series(namespace[name]) for name in column_names}
    if signature.normalization_steps:
        features = features.where(np.isfinite(features))
    return pd.concat([features, pd.DataFrame(covariates, index=features.index)], axis=1)


def _convert_to_series(column: Column) -> "pd.Series[Any]":
    column_values = pd.Series(column.values)
    return (
        column_values if column.labels is None else column_values.map(dict(enumerate(column.labels))).astype("category")
    )


def evaluate_include_formula(formula: str, cohort: Cohort, *, other_cohorts: Sequence[Cohort] = ()) -> BoolArray:
    """Return a mask of the specimens of `cohort` for which `formula` is true. A missing result counts as false.

    `other_cohorts` may contain category labels that `cohort` lacks.
    """
    try:
        program = parse_formula(formula)
        input_uses = list(program.iter_input_uses())
        namespace = resolve_inputs(
            list(dict.fromkeys(input_use.name for input_use in input_uses)), cohort.matrix, cohort.covariates
        ).namespace
        validate_input_types(
            {input_use.name for input_use in input_uses if input_use.labels is None},
            input_uses,
            namespace,
            build_label_lookup(other_cohorts),
        )
    except InputError as error:
        raise InputError(*(replace(problem, key="include") for problem in error.problems)) from error
    except ValueError as error:
        raise InputError(Problem("bad-formula", str(error), key="include")) from error
    return np.abs(program.evaluate(namespace.__getitem__, len(namespace))) > 0
