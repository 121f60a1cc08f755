"""Application of a signature's normalisation steps to the features that its other steps read."""

from dataclasses import replace

import numpy as np

from registry.core.base.errors import InputError, Problem
from registry.core.formula.namespace import Column, Namespace
from registry.core.scoring.input_resolution import format_name_list
from registry.core.specs.signature import Signature
from registry.core.steps.dependencies import find_numeric_inputs


def check_normalized_inputs(signature: Signature, namespace: Namespace, absent_names: tuple[str, ...]) -> None:
    """Raise InputError if a step of `signature` would normalise or rank a covariate of `namespace`.

    `absent_names` are features, although `namespace` holds them as columns.
    """
    for step in signature.steps:
        names = step.input_names if step.ranks_all_features else ()
        if covariates := [name for name in names if name not in namespace.features and name not in absent_names]:
            message = (
                f"The step '{step.name}' ranks features, but the cohort has {format_name_list(covariates)} as a "
                "covariate."
            )
            raise InputError(Problem("covariate-as-feature", message, "Move the genes to the cohort's feature matrix."))
    for step in signature.normalization_steps:
        if covariates := sorted(
            find_numeric_inputs(signature.steps) - {*namespace.features, *absent_names, *step.exclude}
        ):
            message = (
                f"The step '{step.name}' normalises features, but the cohort has {format_name_list(covariates)} as a "
                "covariate."
            )
            hint = "List clinical variables in the step's `exclude`. Move genes to the cohort's feature matrix."
            raise InputError(Problem("covariate-as-feature", message, hint))


def normalize_inputs(signature: Signature, namespace: Namespace) -> Namespace:
    """Return `namespace` after the normalisation steps of `signature`, with each step's value as a column."""
    for step in signature.normalization_steps:
        factors = step.compute_values(namespace)
        if not any(other_step.ranks_all_features for other_step in signature.steps):
            namespace = namespace.drop_unread_features()
        columns, matrix = step.select_columns(namespace), namespace.matrix.copy()
        with np.errstate(all="ignore"):
            matrix[:, columns] = step.normalize_columns(namespace, columns, factors[:, None])
        namespace = replace(namespace, matrix=matrix).replace_columns({step.name: Column(factors)})
    return namespace
