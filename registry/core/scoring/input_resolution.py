"""Resolution of input names against a cohort's features and covariates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import Cohort, Matrix
from registry.core.formula.namespace import Column, Namespace
from registry.core.formula.parser import parse_formula
from registry.core.formula.program import InputUse
from registry.core.readers.name_matching import NameMatches
from registry.core.scoring.input_matching import match_inputs, match_signature_inputs
from registry.core.scoring.model_terms import CovariateLabels
from registry.core.specs.signature import Signature
from registry.core.steps.dependencies import find_optional_inputs

MAX_LISTED_NAMES = 10
MAX_REPORTED_NAMES = 200
"""The limit for a note in the report, which must name the features that were substituted."""


@dataclass(frozen=True)
class ResolvedInputs:
    namespace: Namespace
    notes: tuple[str, ...]
    """Messages that list the inputs matched under a different name."""
    absent_names: tuple[str, ...] = ()
    """The optional inputs that the cohort lacks. They are missing for every specimen."""
    term_uses: list[InputUse] = field(default_factory=list)
    """The uses of features and covariates by model terms, whose types and labels are not yet validated."""


def resolve_inputs(names: Sequence[str], matrix: Matrix | None, covariates: pd.DataFrame) -> ResolvedInputs:
    """Resolve `names` in `matrix` and `covariates`. Raise InputError if a name is absent or matches several columns."""
    matches = match_inputs(names, matrix, covariates.columns)
    _reject_unmatched_names(matches, matches.absent_names, matrix)
    return ResolvedInputs(_build_namespace(matches, matrix, covariates), _format_spelling_notes(matches))


def resolve_signature_inputs(signature: Signature, matrix: Matrix | None, covariates: pd.DataFrame) -> ResolvedInputs:
    """Resolve the inputs of `signature` as `resolve_inputs` does, with its gene aliases and model terms.

    An absent feature is not an error if every step that reads it allows it to be missing.
    """
    matches, formulas = match_signature_inputs(signature, matrix, list_covariate_labels(covariates))
    namespace = _build_namespace(matches, matrix, covariates)
    # If no feature matches, the cohort uses other identifiers.
    optional_names = find_optional_inputs(signature.steps) if matches.absent_names and namespace.features else set()
    optional_names -= matches.find_altered_names()
    _reject_unmatched_names(matches, [name for name in matches.absent_names if name not in optional_names], matrix)
    programs = {term: parse_formula(formula) for term, formula in formulas.items()}
    terms = {
        term: Column(program.evaluate(namespace.__getitem__, len(namespace))) for term, program in programs.items()
    }
    notes = _format_spelling_notes(matches, MAX_REPORTED_NAMES if signature.gene_aliases else MAX_LISTED_NAMES)
    if formulas:
        readings = _join_truncated([f"'{term}' as {text.replace('`', '')}" for term, text in formulas.items()])
        notes += (f"Model terms were computed from the cohort's variables: {readings}.",)
    return ResolvedInputs(
        namespace.replace_columns(terms).mask_inputs(matches.absent_names),
        notes,
        matches.absent_names,
        [input_use for program in programs.values() for input_use in program.iter_input_uses()],
    )


def list_read_columns(signature: Signature, cohort: Cohort) -> list[str]:
    """Return the features and covariates of `cohort` that `signature` reads by name, as the cohort spells them."""
    matches, _ = match_signature_inputs(signature, cohort.matrix, list_covariate_labels(cohort.covariates))
    return [matches.available_names[index] for index in matches.indices.values()]


def list_covariate_labels(covariates: pd.DataFrame) -> CovariateLabels:
    return {
        str(name): tuple(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else ()
        for name, column in covariates.items()
    }


def _build_namespace(matches: NameMatches, matrix: Matrix | None, covariates: pd.DataFrame) -> Namespace:
    matrix = matrix or Matrix((), np.empty((len(covariates), 0)))
    feature_count = len(matrix.features)
    features = {name: index for name, index in matches.indices.items() if index < feature_count}
    columns = {
        name: convert_to_column(covariates.iloc[:, index - feature_count])
        for name, index in matches.indices.items()
        if index >= feature_count
    }
    if not matrix.data_types:
        return Namespace(matrix.values, features, columns, matrix.features, ("",) * feature_count)
    data_types, names = zip(*map(matrix.split_feature_name, matrix.features), strict=True)
    return Namespace(matrix.values, features, columns, names, data_types)


def _reject_unmatched_names(matches: NameMatches, absent_names: Sequence[str], matrix: Matrix | None) -> None:
    """Raise InputError if there are `absent_names`, or if a name in `matches` is ambiguous."""
    problems = list(_iter_absence_problems(matches, absent_names, matrix))
    if matches.ambiguous_names:
        hint = "Remove the duplicates, or have the cohort aggregate them (`duplicate_features` in cohort.yaml)."
        if matrix and matrix.data_types:
            typed_names = " or ".join(f"'{name}:{matches.ambiguous_names[0]}'" for name in matrix.data_types)
            hint = f"If several data types have the feature, write {typed_names}. {hint}"
        message = f"More than one feature, covariate or input matches {format_name_list(matches.ambiguous_names)}."
        problems.append(Problem("duplicate-feature", message, hint))
    if problems:
        raise InputError(*problems)


def _iter_absence_problems(matches: NameMatches, names: Sequence[str], matrix: Matrix | None) -> Iterator[Problem]:
    examples = (
        f"Names in the cohort include {format_name_list(matches.available_names[:3])}."
        if matches.available_names
        else ""
    )
    hint = (
        "Correct the name, or have the cohort declare it as a covariate or map a feature to it "
        "(`covariates` or `feature_map` in cohort.yaml)."
    )
    gene_hint = (
        " For a renamed gene, supply an HGNC table (`gene_aliases` in signature.yaml). For a gene that the platform "
        "lacks, let its step skip or impute it (`max_missing` and `missing` in signature.yaml)."
    )
    for index, name in enumerate(names[:MAX_LISTED_NAMES]):
        yield Problem(
            "absent-input",
            f"'{name}' is not among the features, the covariates or the earlier steps.",
            hint + (gene_hint if matrix and not index else ""),
            detail=matches.explain_absence(name) or ("" if index else examples),
        )
    if len(names) > MAX_LISTED_NAMES:
        yield Problem("absent-input", f"{len(names) - MAX_LISTED_NAMES:,} more inputs are absent.")


def _format_spelling_notes(matches: NameMatches, max_count: int = MAX_LISTED_NAMES) -> tuple[str, ...]:
    examples = [f"'{name}' as '{spelling}'" for name, spelling in matches.spelling_by_name.items()]
    return (f"Inputs were matched under a different name: {_join_truncated(examples, max_count)}.",) if examples else ()


def convert_to_column(covariate: "pd.Series[float]") -> Column:
    """Convert `covariate` to a float column. A categorical is encoded as indices into its observed labels."""
    if not isinstance(covariate.dtype, pd.CategoricalDtype):
        return Column(np.array(covariate, dtype=np.float64))
    categorical_accessor = covariate.cat.remove_unused_categories().cat
    return Column(
        np.where(categorical_accessor.codes < 0, np.nan, categorical_accessor.codes),
        tuple(categorical_accessor.categories),
    )


def format_name_list(names: Sequence[str], max_count: int = MAX_LISTED_NAMES) -> str:
    """Return `names` quoted and comma-separated, truncated after `max_count`."""
    return _join_truncated([f"'{name}'" for name in names], max_count)


def _join_truncated(texts: Sequence[str], max_count: int = MAX_LISTED_NAMES) -> str:
    suffix = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix
