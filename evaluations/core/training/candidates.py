"""Candidate predictors for a recipe: features of the cohort's matrix, or pathway scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from evaluations.core.training.subnetworks import Network
from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import DATA_TYPE_SEPARATOR, Matrix
from registry.core.readers.name_matching import match_names
from registry.core.scoring.input_resolution import format_name_list
from registry.core.specs.recipe import Dirac, Recipe
from registry.core.steps.gene_set import RANK_METHODS

MIN_PATHWAY_GENES = 2
MAX_DIRAC_GENES = 300
"""The limit on pathway size for DIRAC, whose cost is quadratic in the number of genes."""


@dataclass(frozen=True)
class CandidatePool:
    names: Sequence[str]
    sources: Sequence[IntArray] | IntArray
    """For each candidate, its column index in the matrix, or its genes' column indices if it is a pathway."""
    method: str | None = None
    """The pathway scoring method, or None if the candidates are individual features."""
    pathways: Mapping[str, IntArray] = field(default_factory=dict)
    """For DIRAC, the candidate indices in each pathway."""
    data_types: Mapping[str, IntArray] = field(default_factory=dict)
    """The candidate indices of each data type that has any. It is empty if the matrix has no data types."""
    ranked_blocks: Sequence[IntArray] = ()
    """For a pathway method, the matrix columns of each data type. Genes are ranked within their own type."""
    network: Network | None = None
    """For a subnetwork search, the interactions between candidates."""
    notes: tuple[str, ...] = ()

    @property
    def ranks_all_features(self) -> bool:
        return self.method in RANK_METHODS

    def get_feature_indices(self, candidates: IntArray) -> IntArray:
        """Return the sorted, unique matrix column indices from which `candidates` are computed."""
        return np.unique(np.hstack([candidates[:0], *(self.sources[index] for index in candidates)]))

    def compute_values(self, matrix: FloatArray) -> FloatArray:
        """Return candidate values (specimens by candidates) computed from `matrix`.

        Each row depends only on its own specimen, so the result is valid in every fold.
        """
        if self.method is None:
            return matrix if len(self.sources) == matrix.shape[1] else matrix.take(self.sources, axis=1)
        if not self.ranks_all_features:
            return np.column_stack([rowwise.average_rows(matrix[:, genes]) for genes in self.sources])
        scores = np.empty((len(matrix), len(self.sources)))
        for columns in self.ranked_blocks:
            ranks = rowwise.rank_rows(matrix[:, columns])
            observed_counts = np.count_nonzero(~np.isnan(ranks), axis=1).astype(float)
            for index in np.flatnonzero(np.isin([np.min(genes) for genes in self.sources], columns)).tolist():
                gene_ranks = ranks[:, np.searchsorted(columns, self.sources[index])]
                with np.errstate(invalid="ignore"):
                    scores[:, index] = RANK_METHODS[self.method](gene_ranks, observed_counts)
        return np.where(np.isfinite(scores), scores, np.nan)


class _FeatureBlock(NamedTuple):
    """The features of one data type, or all features of a matrix without data types."""

    prefix: str
    """The text that precedes each feature's own name, such as `rna:`."""
    columns: IntArray
    names: list[str]
    """The feature names without `prefix`."""


def find_candidates(recipe: Recipe, matrix: Matrix, covariates: Sequence[str]) -> CandidatePool:
    """Return the candidates in `matrix` that `recipe` specifies.

    Raise InputError if none of the recipe's genes is in the matrix, or if a gene's name is duplicated among the
    features and `covariates`.
    """
    blocks = _split_by_data_type(recipe, matrix)
    if gmt := recipe.candidates.gmt:
        pool = _build_pathway_pool(recipe, gmt, matrix, blocks, covariates)
    elif genes := recipe.candidates.genes:
        columns_by_block, notes = _match_genes(genes, blocks, covariates)
        columns = np.unique([column for column_by_gene in columns_by_block for column in column_by_gene.values()])
        pool = _build_feature_pool(matrix.features, columns, notes)
    else:
        pool = _build_unrestricted_pool(
            matrix.features, np.concatenate([block.columns for block in blocks]), covariates
        )
    if search := recipe.subnetwork_search:
        pool = _add_network(pool, search.network, blocks)
    if not matrix.data_types:
        return pool
    candidate_types = np.array([matrix.split_feature_name(name)[0] for name in pool.names])
    return replace(
        pool, data_types={str(name): np.flatnonzero(candidate_types == name) for name in np.unique(candidate_types)}
    )


def _split_by_data_type(recipe: Recipe, matrix: Matrix) -> list[_FeatureBlock]:
    """Return a block for each data type of `matrix` that `recipe` uses. Raise InputError if it names an unknown one."""
    data_types = recipe.candidates.data_types or matrix.data_types
    if unknown_types := [data_type for data_type in data_types if data_type not in matrix.data_types]:
        hint = f"Use the keys under `features` in cohort.yaml: {', '.join(matrix.data_types) or 'it has none'}."
        message = f"The cohort has no data type '{unknown_types[0]}'."
        raise InputError(Problem("unknown-data-type", message, hint, key="candidates.data_types"))
    if not data_types:
        return [_FeatureBlock("", np.arange(len(matrix.features)), list(matrix.features))]
    feature_types, names = np.array([matrix.split_feature_name(name) for name in matrix.features], dtype=object).T
    return [
        _FeatureBlock(data_type + DATA_TYPE_SEPARATOR, columns, names[columns].tolist())
        for data_type in matrix.data_types
        if data_type in data_types and len(columns := np.flatnonzero(feature_types == data_type))
    ]


def _build_unrestricted_pool(features: Sequence[str], columns: IntArray, covariates: Sequence[str]) -> CandidatePool:
    """Return a pool of the `columns` of `features` whose name is unique among `features` and `covariates`."""
    name_counts = Counter([*features, *covariates])
    unique_columns = columns[np.array([name_counts[features[column]] == 1 for column in columns.tolist()], dtype=bool)]
    note = (
        f"{len(columns) - len(unique_columns):,} rows of the matrix were excluded, because they have the same name as "
        "another row or a covariate. Declare `duplicate_features` in the cohort to merge such rows."
    )
    return _build_feature_pool(features, unique_columns, (note,) if len(unique_columns) < len(columns) else ())


def _build_feature_pool(features: Sequence[str], columns: IntArray, notes: tuple[str, ...]) -> CandidatePool:
    return CandidatePool([features[index] for index in columns.tolist()], columns, notes=notes)


def _build_pathway_pool(
    recipe: Recipe,
    gmt: Mapping[str, Sequence[str]],
    matrix: Matrix,
    blocks: Sequence[_FeatureBlock],
    covariates: Sequence[str],
) -> CandidatePool:
    """Return a pool with a candidate for each pathway of `gmt` in each of `blocks`, which are parts of `matrix`."""
    all_genes = [gene for genes in gmt.values() for gene in genes]
    columns_by_block, notes = _match_genes(all_genes, blocks, covariates)
    # Sort by name: a locked mapping does not preserve key order, and ties between pathways are broken by index.
    columns_by_pathway = {
        block.prefix + name: np.unique([column_by_gene[gene] for gene in gmt[name] if gene in column_by_gene])
        for block, column_by_gene in zip(blocks, columns_by_block, strict=True)
        for name in sorted(gmt)
    }
    features = matrix.features
    max_genes = MAX_DIRAC_GENES if isinstance(recipe.learner, Dirac) else len(features)
    eligible_pathways = {
        name: genes for name, genes in columns_by_pathway.items() if MIN_PATHWAY_GENES <= len(genes) <= max_genes
    }
    size_requirement = f"from {MIN_PATHWAY_GENES} to {max_genes:,} of its genes in the matrix"
    if not eligible_pathways:
        hint = "Check that the GMT file and the matrix use the same gene identifiers."
        raise InputError(Problem("no-candidates", f"No pathway has {size_requirement}.", hint, key="candidates.gmt"))
    if len(eligible_pathways) < len(columns_by_pathway):
        excluded_count = len(columns_by_pathway) - len(eligible_pathways)
        notes += (
            f"{excluded_count:,} of {len(columns_by_pathway):,} pathways were excluded. Each needs {size_requirement}.",
        )
    if not isinstance(recipe.learner, Dirac):
        return CandidatePool(
            list(eligible_pathways),
            list(eligible_pathways.values()),
            recipe.candidates.method,
            ranked_blocks=[block.columns for block in blocks],
            notes=notes,
        )
    columns = np.unique(np.concatenate(list(eligible_pathways.values())))
    pathways = {name: np.searchsorted(columns, genes) for name, genes in eligible_pathways.items()}
    return CandidatePool([features[index] for index in columns], columns, pathways=pathways, notes=notes)


def _add_network(
    pool: CandidatePool, edges: Sequence[tuple[str, str]], blocks: Sequence[_FeatureBlock]
) -> CandidatePool:
    """Return `pool` restricted to the candidates that `edges` connect, with their network.

    Each of `blocks` has its own copy of the network, so a subnetwork has one data type. Raise InputError if no edge
    joins two candidates.
    """
    genes, gene_pairs = np.unique(np.array(edges), return_inverse=True)
    column_pairs = []
    for block in blocks:
        indices = np.flatnonzero(np.isin(block.columns, np.asarray(pool.sources)))
        index_by_gene = match_names(genes.tolist(), [block.names[index] for index in indices]).indices
        gene_columns = np.append(block.columns[indices], -1)[[index_by_gene.get(gene, -1) for gene in genes.tolist()]]
        pairs = gene_columns[gene_pairs.reshape(-1, 2)]
        column_pairs.append(pairs[(pairs >= 0).all(axis=1) & (pairs[:, 0] != pairs[:, 1])])
    connected_columns, candidate_pairs = np.unique(np.concatenate(column_pairs), return_inverse=True)
    if not len(connected_columns):
        hint = "Check that the network and the matrix use the same gene identifiers."
        raise InputError(Problem("no-candidates", "No edge of the network joins two candidates.", hint, key="select"))
    note = (
        f"{max(map(len, column_pairs)):,} of the network's {len(edges):,} edges join two measured genes. "
        f"Features with such an edge, which are the candidates: {len(connected_columns):,} of {len(pool.names):,}."
    )
    return CandidatePool(
        [pool.names[index] for index in np.searchsorted(np.asarray(pool.sources), connected_columns)],
        connected_columns,
        network=Network.from_edges(candidate_pairs.reshape(-1, 2)),
        notes=(*pool.notes, note),
    )


def _match_genes(
    genes: Sequence[str], blocks: Sequence[_FeatureBlock], covariates: Sequence[str]
) -> tuple[list[dict[str, int]], tuple[str, ...]]:
    """Return the matrix column of each of `genes` in each of `blocks`, and notes on absent or renamed genes.

    A gene with a data type's prefix matches only in that block. Raise InputError if no gene matches, or if one matches
    several features of a block, or a feature and one of `covariates`.
    """
    columns_by_block = []
    respelled_genes: list[str] = []
    for block in blocks:
        name_by_gene = {gene: gene.removeprefix(block.prefix) for gene in genes}
        matches = match_names(name_by_gene.values(), (*block.names, *(() if block.prefix else covariates)))
        if matches.ambiguous_names:
            message = f"More than one feature or covariate is named {format_name_list(matches.ambiguous_names)}."
            hint = "Declare `duplicate_features: mean` or `max` in the cohort, or remove the duplicates."
            raise InputError(Problem("duplicate-feature", message, hint, key="candidates"))
        columns_by_block.append(
            {
                gene: int(block.columns[index])
                for gene, name in name_by_gene.items()
                if (index := matches.indices.get(name, len(block.names))) < len(block.names)
            }
        )
        respelled_genes += matches.spelling_by_name
    if not any(columns_by_block):
        hint = "Use the matrix's feature names, or declare a `feature_map` in the cohort."
        raise InputError(Problem("no-candidates", "None of the genes is in the matrix.", hint, key="candidates"))
    matched_genes, notes = set().union(*columns_by_block), []
    if absent_genes := [gene for gene in dict.fromkeys(genes) if gene not in matched_genes]:
        notes.append(
            f"Genes absent from the matrix were excluded: {format_name_list(absent_genes)}. "
            f"{matches.explain_absence(absent_genes[0])}"
        )
    if respelled_genes:
        formatted_genes = format_name_list(list(dict.fromkeys(respelled_genes)))
        notes.append(f"Genes were matched to features with a different spelling: {formatted_genes}.")
    return columns_by_block, tuple(note.strip() for note in notes)
