"""The `counts` step: conversion of read counts to counts or transcripts per million."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.errors import InputError, Problem
from registry.core.formula.namespace import BLOCK_CELLS, Namespace
from registry.core.readers.name_matching import match_names
from registry.core.specs.base import Name, resolve_referenced_file
from registry.core.specs.table_inlining import CompleteTable, OrPath, require_distinct
from registry.core.steps.normalization import NormalizationStep

MAX_LOG_VALUE = 30
"""Fractional counts, as Salmon and RSEM estimate, exceed this in some gene. Logarithms do not."""
_FEATURE_HEADERS = ("feature", "gene", "geneid", "gene_id", "name")


class Counts(NormalizationStep):
    """Normalises each specimen's read counts by their total over all features, which is the step's value."""

    kind: Literal["counts"] = "counts"
    to: Literal["cpm", "log-cpm", "voom", "tpm", "log-tpm"]
    """The unit that later steps read. `log-cpm` and `log-tpm` are log2(x + `pseudocount`). `voom` is
    log2((count + 0.5) / (total + 1) × 1,000,000)."""
    pseudocount: Annotated[float, Field(gt=0)] = 1
    """The number added before the logarithm of `log-cpm` or `log-tpm`."""
    lengths: Annotated[dict[Name, Annotated[float, Field(gt=0)]], OrPath] = Field(default={}, repr=False)
    """For TPM, a table `feature, length` or a mapping. A feature without a length is left out of the total."""

    @field_validator("lengths", mode="before")
    @classmethod
    def _inline_length_table(cls, lengths: Any, info: ValidationInfo) -> Any:
        if not isinstance(lengths, str):
            return lengths
        table = CompleteTable(resolve_referenced_file(lengths, info), [*_FEATURE_HEADERS, "length"])
        features = table.read_names(next(filter(table.table.has_column, _FEATURE_HEADERS), table.table.columns[0]))
        require_distinct(features, "feature")
        return dict(zip(features, table.read_numbers("length"), strict=True))

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.to.endswith("tpm") != bool(self.lengths):
            raise ValueError(f"`lengths` is required for TPM and applies to no other unit. Got `to: {self.to}`.")
        if self.pseudocount != 1 and not self.to.startswith("log-"):
            raise ValueError(f"`pseudocount` applies only to `log-cpm` and `log-tpm`. Got `to: {self.to}`.")
        return self

    @property
    def input_names(self) -> Sequence[str]:
        return ()

    @property
    def reads_all_features(self) -> bool:
        return True

    def compute_values(self, namespace: Namespace) -> FloatArray:
        columns = self.select_columns(namespace)
        lengths, totals, maximum, has_fractions = self._get_lengths(namespace, columns), [], 0.0, False
        for block in np.array_split(namespace.matrix, 1 + namespace.matrix.size // BLOCK_CELLS):
            counts = block.take(columns, axis=1)
            if (counts < 0).any():
                raise self._make_scale_error("has negative values")
            maximum = np.fmax.reduce(counts, axis=None, initial=maximum)
            has_fractions = has_fractions or (maximum < MAX_LOG_VALUE and bool((counts % 1 > 0).any()))
            # Sorting makes the floating-point sum independent of the order of the features.
            totals.append(rowwise.sum_rows(np.sort(counts / lengths, axis=1)))
        if has_fractions and maximum < MAX_LOG_VALUE:
            raise self._make_scale_error("has only small, fractional values, as logarithms are")
        specimen_totals = np.concatenate(totals)
        return np.where(specimen_totals > 0, specimen_totals, np.nan)

    def normalize_columns(self, namespace: Namespace, columns: IntArray, factors: FloatArray) -> FloatArray:
        counts = namespace.matrix.take(columns, axis=1)
        if self.to == "voom":
            return np.log2((counts + 0.5) / (factors + 1) * 1e6)
        per_million = counts / self._get_lengths(namespace, columns) / factors * 1e6
        return np.log2(per_million + self.pseudocount) if self.to.startswith("log-") else per_million

    def _get_lengths(self, namespace: Namespace, columns: IntArray) -> FloatArray:
        """Return the length of each of `columns` of `namespace`: 1 for CPM, and NaN if `lengths` lacks the feature.

        Raise InputError if it lacks a feature that the signature reads.
        """
        if not self.lengths:
            return np.ones(len(columns))
        indices, known_lengths = (
            match_names(namespace.feature_names, list(self.lengths)).indices,
            [*self.lengths.values()],
        )
        lengths = np.array(
            [known_lengths[indices[name]] if name in indices else np.nan for name in namespace.feature_names]
        )
        for name, column in namespace.features.items():
            if np.isnan(lengths[column]) and name not in self.exclude:
                message = f"The `lengths` of the step '{self.name}' lack the feature that matches '{name}'."
                hint = "List the length of every feature, under the names that the cohort uses."
                raise InputError(Problem("missing-length", message, hint))
        return lengths[columns]

    def _make_scale_error(self, reason: str) -> InputError:
        message = f"The step '{self.name}' requires read counts, but the feature matrix {reason}."
        return InputError(Problem("not-counts", message, "Provide the raw counts, or remove the step."))
