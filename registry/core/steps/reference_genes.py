"""The `reference_genes` step: normalisation by housekeeping genes, as in qPCR and NanoString assays."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.formula.namespace import Namespace
from registry.core.specs.base import ListOf, Name, resolve_referenced_file
from registry.core.specs.table_inlining import TABLE_FILE_PATTERN, OrPath, require_distinct
from registry.core.steps.base import Combiner, CombiningStep
from registry.core.steps.normalization import NormalizationStep


class ReferenceGenes(NormalizationStep, CombiningStep):
    """Expresses each feature relative to the specimen's mean of the reference genes, which is the step's value."""

    kind: Literal["reference_genes"] = "reference_genes"
    genes: Annotated[ListOf[Name], Field(min_length=1), OrPath]
    """A list of the reference genes, the path of a gene list, or the path of a weights table that marks them."""
    values: Literal["log", "ct", "linear"]
    """The scale of the features. `log` gives x − mean, and `ct` gives mean − x. `linear` first takes
    log2(x + `pseudocount`), which divides by the geometric mean."""
    offset: float = 0
    """The constant added to each normalised feature."""
    pseudocount: Annotated[float, Field(ge=0)] = 0
    """The number added before the logarithm of `linear` values."""

    @field_validator("genes", mode="before")
    @classmethod
    def _inline_genes(cls, genes: Any, info: ValidationInfo) -> Any:
        if not isinstance(genes, str) or not TABLE_FILE_PATTERN.search(genes):
            return genes
        from registry.core.readers.gene_sets import read_genes
        from registry.core.readers.weights import read_reference_genes

        file = resolve_referenced_file(genes, info)
        return read_reference_genes(file) or read_genes(file)

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        require_distinct(self.genes, "gene")
        if self.pseudocount and self.values != "linear":
            raise ValueError(f"`pseudocount` applies only to `values: linear`. Got `values: {self.values}`.")
        return self

    @property
    def input_names(self) -> Sequence[str]:
        return sorted(self.genes)

    def build_combiner(self) -> Combiner:
        def average_genes(rows: FloatArray) -> FloatArray:
            means = rowwise.average_rows(self._convert_to_log(rows))
            return np.where(np.isfinite(means), means, np.nan)

        return average_genes

    def normalize_columns(self, namespace: Namespace, columns: IntArray, factors: FloatArray) -> FloatArray:
        differences = self._convert_to_log(namespace.matrix.take(columns, axis=1)) - factors
        return self.offset + (-differences if self.values == "ct" else differences)

    def _convert_to_log(self, feature_values: FloatArray) -> FloatArray:
        return np.log2(np.maximum(feature_values + self.pseudocount, 0)) if self.values == "linear" else feature_values
