"""The `gene_set` step: single-sample pathway scores."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ValidationInfo, model_validator

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError, Problem, suggest_closest_match
from registry.core.formula.namespace import Namespace
from registry.core.specs.base import ListOf, Name, Text
from registry.core.specs.table_inlining import TABLE_FILE_PATTERN, OrPath, get_referenced_file, require_distinct
from registry.core.steps.base import Combiner, CombiningStep


def compute_mean_rank(ranks: FloatArray, feature_counts: FloatArray) -> FloatArray:
    """Return the mean of each row of `ranks` divided by `feature_counts`, the number of measured features.

    The result is near 1 for the top-ranked genes, and about 0.5 for a random gene set.
    """
    return rowwise.average_rows(ranks) / feature_counts


def compute_ssgsea(ranks: FloatArray, feature_counts: FloatArray) -> FloatArray:
    """Return the enrichment score of Barbie et al. (2009) with exponent 1/4, not rescaled across specimens.

    `ranks` are the ranks of the set's genes among each specimen's `feature_counts` measured features. The score sums,
    over the ranked list, the set's weighted distribution function minus that of the other features. A feature of rank r
    contributes to r terms, which gives this closed form and makes the result independent of the order of ties.
    """
    weights = np.sqrt(np.sqrt(ranks))
    non_member_counts = feature_counts - np.count_nonzero(~np.isnan(ranks), axis=1)
    with np.errstate(all="ignore"):
        member_sum = rowwise.sum_rows(weights * ranks) / rowwise.sum_rows(weights)
        return member_sum - (feature_counts * (feature_counts + 1) / 2 - rowwise.sum_rows(ranks)) / non_member_counts


RANK_METHODS = {"rank": compute_mean_rank, "ssgsea": compute_ssgsea}


class GeneSet(CombiningStep):
    """A single-sample pathway score."""

    kind: Literal["gene_set"] = "gene_set"
    genes: Annotated[ListOf[Name], OrPath] = ()
    """A list of gene names, or the path of a file with one name per line."""
    gmt: Text | None = None
    """The path of a GMT file, as an alternative to `genes`."""
    set: Name | None = None
    """The name of the gene set in the GMT file."""
    method: Literal["mean", "rank", "ssgsea"]
    """`mean`: the genes' mean. `rank`: their mean rank among all the specimen's features. `ssgsea`: single-sample
    GSEA."""

    @model_validator(mode="before")
    @classmethod
    def _inline_genes(cls, step: Any, info: ValidationInfo) -> Any:
        if file := get_referenced_file("gmt", step, info):
            if "genes" in step or not isinstance(step.get("set"), str):
                raise ValueError("Specify either `genes`, or both `gmt` and `set`.")
            from registry.core.readers.gene_sets import read_gmt

            gene_sets = read_gmt(file)
            if step["set"] not in gene_sets:
                raise ValueError(
                    f"{step['gmt']} has no set '{step['set']}'. {suggest_closest_match(step['set'], gene_sets)}"
                )
            return step | {"gmt": None, "genes": gene_sets[step["set"]]}
        if (
            isinstance(step, dict)
            and TABLE_FILE_PATTERN.search(str(step.get("genes")))
            and (file := get_referenced_file("genes", step, info))
        ):
            from registry.core.readers.gene_sets import read_genes

            return step | {"genes": read_genes(file)}
        return step

    @model_validator(mode="after")
    def _validate_gene_set(self) -> Self:
        if not self.genes:
            raise ValueError("Specify either `genes`, or both `gmt` and `set`.")
        require_distinct(self.genes, "gene")
        if self.ranks_all_features and self.missing not in (None, "skip"):
            raise ValueError(f"The rank-based method '{self.method}' cannot impute missing genes. Use `missing: skip`.")
        return self

    @property
    def input_names(self) -> Sequence[str]:
        return sorted(self.genes)

    @property
    def ranks_all_features(self) -> bool:
        return self.method in RANK_METHODS

    def build_combiner(self) -> Combiner:
        return rowwise.average_rows

    def compute_values(self, namespace: Namespace) -> FloatArray:
        if not self.ranks_all_features:
            return super().compute_values(namespace)
        data_types = namespace.list_data_types(self.genes)
        if len(data_types) > 1:
            message = f"The step '{self.name}' ranks features of several data types: {', '.join(data_types)}."
            raise InputError(Problem("mixed-data-types", message, "Use one step for each data type."))
        if not data_types:
            return np.full(len(namespace), np.nan)
        ranks = namespace.ranks.take([namespace.features.get(gene, 0) for gene in self.input_names], axis=1)
        ranks[:, [gene not in namespace.features for gene in self.input_names]] = np.nan
        return np.where(
            self.exceeds_max_missing(np.isnan(ranks)),
            np.nan,
            RANK_METHODS[self.method](ranks, namespace.measured_feature_counts[data_types[0]]),
        )
