"""Numeric encoding of a recipe's covariates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.readers.name_matching import match_names

MAX_LEVELS = 50


class Term(NamedTuple):
    covariate: str
    level: str | None = None
    """For a categorical covariate, the level that this indicator column encodes. The reference level has none."""


def find_covariates(names: Sequence[str], covariates: pd.DataFrame) -> pd.DataFrame:
    matches = match_names(names, list(covariates.columns))
    if absent_names := [name for name in names if name not in matches.indices]:
        hint = "List it under `covariates`, with the same type in every development cohort."
        raise InputError(
            *(
                Problem(
                    "absent-covariate", f"The cohort has no covariate '{name}'.", matches.explain_absence(name) or hint
                )
                for name in absent_names
            )
        )
    return covariates.iloc[:, list(matches.indices.values())]


def list_terms(covariates: pd.DataFrame) -> tuple[Term, ...]:
    terms = []
    for name in covariates.columns:
        if not isinstance(covariates[name].dtype, pd.CategoricalDtype):
            terms.append(Term(name))
            continue
        levels = covariates[name].cat.remove_unused_categories().cat.categories
        if len(levels) > MAX_LEVELS:
            message = f"The categorical covariate '{name}' has more than {MAX_LEVELS} levels."
            raise InputError(Problem("too-many-levels", message, "Declare it as a number, or merge levels."))
        if "`" in name or any("'" in level and '"' in level for level in levels[1:]):
            message = f"The name or a level of the covariate '{name}' cannot be quoted in a signature's formula."
            hint = "Remove backticks from its name, and do not use both single and double quotes in one level."
            raise InputError(Problem("unwritable-label", message, hint, key="covariates"))
        terms += [Term(name, level) for level in levels[1:]]
    return tuple(terms)


def encode_covariates(terms: Sequence[Term], covariates: pd.DataFrame) -> FloatArray:
    """Return the design matrix (specimens by `terms`) for `covariates`. Missing values are NaN."""
    columns = np.empty((len(covariates), len(terms)))
    for column, (name, level) in zip(columns.T, terms, strict=True):
        covariate_values = covariates[name]
        column[:] = (
            covariate_values if level is None else np.where(covariate_values.isna(), np.nan, covariate_values == level)
        )
    return columns
