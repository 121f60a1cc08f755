"""Validation of input types and category labels against their use in a signature or formula."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain

from registry.core.base.errors import InputError, Problem
from registry.core.base.label_normalization import clean_label, normalize_label
from registry.core.cohorts.cohort import Cohort
from registry.core.formula.namespace import Column, Namespace, parse_label_as_number
from registry.core.formula.program import InputUse
from registry.core.scoring.input_resolution import convert_to_column

MAX_LISTED_LABELS = 10

LabelLookup = Callable[[str, set[str], set[str]], Iterable[str]]
"""Maps an input's name, observed labels and expected labels (both normalised) to its other valid labels."""


def build_label_lookup(cohorts: Sequence[Cohort]) -> LabelLookup:
    """Return a function that finds a covariate's labels in those `cohorts` that have all of its observed labels.

    A cohort with a superset of the observed labels is assumed to use the same coding.
    """

    def iter_possible_labels(name: str, observed_labels: set[str], expected: set[str]) -> Iterator[str]:
        for cohort in cohorts:
            for covariate in cohort.covariates.columns:
                if observed_labels and covariate.casefold() == name.casefold():
                    labels = set(map(normalize_label, convert_to_column(cohort.covariates[covariate]).labels or ()))
                    yield from labels if observed_labels <= labels else ()

    return iter_possible_labels


def find_possible_labels(name: str, observed: set[str], expected: set[str]) -> set[str]:
    """Return the `expected` labels of covariate `name`, or an empty set if its `observed` labels use another coding.

    A small set of specimens need not contain every label.
    """
    are_numeric = not any(math.isnan(parse_label_as_number(label)) for label in observed | expected)
    return expected if len(observed) <= 1 or observed & expected or are_numeric else set()


def validate_input_types(
    numeric_names: Collection[str], uses: Iterable[InputUse], namespace: Namespace, lookup_labels: LabelLookup
) -> None:
    """Raise InputError if a column of `namespace` has the wrong type for its use, or a compared label never occurs.

    `numeric_names` must be numeric, and `uses` holds the label comparisons. `lookup_labels` supplies valid labels that
    do not occur in the column.
    """
    labels_by_input: dict[str, list[str]] = {}
    for input_use in uses:
        if input_use.labels and not (input_use.is_exhaustive and _has_only_labels(namespace, input_use)):
            labels_by_input.setdefault(input_use.name, []).extend(input_use.labels)
    problems = chain(
        _find_misused_categories(numeric_names, namespace),
        *(
            _find_unknown_labels(name, labels, namespace[name], lookup_labels)
            for name, labels in labels_by_input.items()
        ),
    )
    if unique_problems := dict.fromkeys(problems):
        raise InputError(*unique_problems)


def _has_only_labels(namespace: Namespace, input_use: InputUse) -> bool:
    """Return whether every value in `namespace` of the input of `input_use` is missing or is one of its labels."""
    return not (namespace[input_use.name].find_indices(input_use.labels or ()) < 0).any()


def _find_misused_categories(numeric_names: Collection[str], namespace: Namespace) -> Iterator[Problem]:
    for name, column in namespace.columns.items():
        if column.labels is not None and name in numeric_names:
            yield Problem(
                "category-as-number",
                f"'{name}' is categorical, but it is used as a number.",
                f"Compare it with a label in a formula, as in ({name} == 'A'), or declare it numeric in the cohort.",
            )


def _find_unknown_labels(name: str, labels: list[str], column: Column, lookup_labels: LabelLookup) -> Iterator[Problem]:
    """Yield a problem for each of `labels` that `column` cannot contain.

    `name` is the column's name, and `lookup_labels` supplies valid labels that do not occur in it. A comparison that is
    false for every specimen almost always means that the cohort spells the label differently.
    """
    if column.labels is None:
        for label in labels:
            if math.isnan(parse_label_as_number(label)):
                message = f"'{name}' is a number, but it is compared with the label '{label}'."
                yield Problem("number-as-category", message, "Compare it with a number, or declare it a category.")
        return
    observed_labels = set(map(normalize_label, column.labels))
    valid_labels = observed_labels.union(lookup_labels(name, observed_labels, set(map(normalize_label, labels))))
    for label in labels:
        if normalize_label(label) not in valid_labels:
            yield Problem(
                "label-never-occurs",
                f"'{name}' is compared with '{clean_label(label)}', which never occurs in it.",
                "Use a label that occurs in the cohort.",
                detail=f"Observed labels: {', '.join(map(repr, column.labels[:MAX_LISTED_LABELS])) or 'none'}.",
            )
