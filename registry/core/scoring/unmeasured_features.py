"""Detection of a signature's features that a cohort did not measure: those that are absent, blank or constant."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from registry.core.base.array_types import BoolArray
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import Cohort
from registry.core.formula.namespace import Namespace
from registry.core.scoring.input_resolution import MAX_REPORTED_NAMES, format_name_list, resolve_signature_inputs
from registry.core.specs.signature import Signature
from registry.core.steps.base import MissingTolerantStep
from registry.core.steps.dependencies import find_optional_inputs
from registry.core.studies.inputs import StudyInputs

MIN_SPECIMENS = 20
"""With fewer assayed specimens, a measured feature may be blank or constant by chance."""
MAX_DISCRETE_VALUES = 10


@dataclass(frozen=True)
class UnmeasuredFeatures:
    """The inputs that count as missing in every specimen, and the constant ones that do not."""

    absent: Sequence[str] = ()
    blank: Sequence[str] = ()
    constant: Sequence[str] = ()
    retained: Sequence[str] = ()
    """The constant features whose value is used."""

    def iter_notes(self, subject: str) -> Iterator[str]:
        """Yield sentences for the report that name the features. `subject` identifies the signature and the cohort."""
        if description := self._describe_features(MAX_REPORTED_NAMES):
            yield f"Features of {subject} that count as missing in every specimen: {description}."
        if self.retained:
            names = format_name_list(self.retained, MAX_REPORTED_NAMES)
            yield f"Features of {subject} that are constant, and were used as measured: {names}."

    def exceeds_limits(self, signature: Signature) -> bool:
        """Return whether a step of `signature` requires one of the features, or has more than its `max_missing`."""
        names = {*self.absent, *self.blank, *self.constant}
        return bool(names) and (
            not names <= find_optional_inputs(signature.steps)
            or any(
                step.exceeds_max_missing(np.array([[name in names for name in step.input_names]]))[0]
                for step in signature.steps
                if isinstance(step, MissingTolerantStep) and step.missing is not None and step.input_names
            )
        )

    def retain_constants(self) -> "UnmeasuredFeatures":
        return replace(self, constant=(), retained=[*self.constant, *self.retained])

    def build_problem(self, subject: str) -> Problem:
        return Problem(
            "unmeasured-features",
            f"More features of {subject} were not measured than its steps allow: {self._describe_features(20)}.",
            "Use a cohort that measured them, or let their steps skip or impute a larger fraction of their inputs "
            "(`max_missing` and `missing` in signature.yaml).",
        )

    def _describe_features(self, max_count: int) -> str:
        names_by_reason = {"absent": self.absent, "entirely blank": self.blank, "constant": self.constant}
        return "; ".join(
            f"{format_name_list(names, max_count)} ({reason})" for reason, names in names_by_reason.items() if names
        )


def find_unmeasured_features(
    signature: Signature, namespace: Namespace, is_assayed: BoolArray, absent_names: Sequence[str]
) -> UnmeasuredFeatures:
    """Return `absent_names`, with the features of `namespace` that are blank or constant where `is_assayed`.

    A constant is a placeholder or a detection limit, unless the feature is discrete, as a mutation indicator is. That
    is assumed if none of the features is continuous, or if a test vector of `signature` has the same value.
    """
    if not namespace.features or np.count_nonzero(is_assayed) < MIN_SPECIMENS:
        return UnmeasuredFeatures(absent_names)
    names = list(namespace.features)
    feature_values = namespace.matrix.take(list(namespace.features.values()), axis=1)[is_assayed]
    counts, minima = np.count_nonzero(~np.isnan(feature_values), axis=0), np.fmin.reduce(feature_values)
    is_constant = (counts >= MIN_SPECIMENS) & (minima == np.fmax.reduce(feature_values))
    blank_names = [names[index] for index in np.flatnonzero(counts == 0).tolist()]
    constants = {names[index]: float(minima[index]) for index in np.flatnonzero(is_constant).tolist()}
    if not constants or all(len(np.unique(column)) <= MAX_DISCRETE_VALUES for column in feature_values.T):
        return UnmeasuredFeatures(absent_names, blank_names, retained=list(constants))
    optional_names = find_optional_inputs(signature.steps)
    retained_names = {
        name
        for name, value in constants.items()
        if any(vector.inputs.get(name) == value for vector in signature.test_vectors)
        # Standardisation already sets a constant feature to 0.
        or (signature.standardize and name not in optional_names)
    }
    constant_names = [name for name in constants if name not in retained_names]
    return UnmeasuredFeatures(absent_names, blank_names, constant_names, sorted(retained_names))


def describe_subject(signature: Signature, cohort_name: str | None) -> str:
    return f"'{signature.name}' in '{cohort_name}'" if cohort_name else f"'{signature.name}'"


def require_measured_features(inputs: StudyInputs) -> None:
    """Raise InputError if a cohort of `inputs` has more unmeasured features than the signature or comparator allows.

    Scoring does not enforce this limit for blank and constant features, so that a locked plan always runs.
    """
    models = ((inputs.signature, inputs.plan.signature), (inputs.comparator, inputs.plan.comparator))
    if problems := [
        replace(problem, file=file or "")
        for model, file in models
        for cohort in inputs.cohorts
        if model and (problem := _find_problem(model, cohort))
    ]:
        raise InputError(*problems)


def _find_problem(signature: Signature, cohort: Cohort) -> Problem | None:
    # Scoring reports the inputs that cannot be resolved.
    with suppress(InputError):
        resolved_inputs = resolve_signature_inputs(signature, cohort.matrix, cohort.covariates)
        features = find_unmeasured_features(
            signature, resolved_inputs.namespace, cohort.assayed, resolved_inputs.absent_names
        )
        if features.exceeds_limits(signature):
            return features.build_problem(describe_subject(signature, cohort.spec.name))
    return None
