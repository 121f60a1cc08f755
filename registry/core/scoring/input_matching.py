"""Matching of input names to a cohort's columns, through data types, gene aliases and model terms."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from registry.core.cohorts.cohort import Matrix
from registry.core.formula.parser import parse_formula
from registry.core.readers.name_matching import NameMatches, get_symbol_key, match_names
from registry.core.scoring.model_terms import CovariateLabels, translate_term
from registry.core.specs.signature import Signature
from registry.core.steps.linear import Linear

Aliases = Mapping[str, Sequence[str]]


def match_inputs(
    names: Iterable[str], matrix: Matrix | None, covariate_names: Iterable[str], aliases: Aliases | None = None
) -> NameMatches:
    """Match `names` to the features of `matrix` followed by `covariate_names`.

    A feature also matches without its data type if only one type has it, and under one of its `aliases`. Those matches
    must be one-to-one.
    """
    matches = match_names(names, (*(matrix.features if matrix else ()), *covariate_names))
    if not matrix or not matches.absent_names or not (matrix.data_types or aliases):
        return matches
    candidates = _find_candidate_features(matches.absent_names, matrix, aliases or {})
    use_counts = Counter([*matches.indices.values(), *(index for indices in candidates.values() for index in indices)])
    unique_indices = {name: indices[0] for name, indices in candidates.items() if len(indices) == 1}
    unique_indices = {name: index for name, index in unique_indices.items() if use_counts[index] == 1}
    return replace(
        matches,
        indices=matches.indices | unique_indices,
        ambiguous_names=(*matches.ambiguous_names, *(name for name in candidates if name not in unique_indices)),
        absent_names=tuple(name for name in matches.absent_names if name not in candidates),
    )


def _find_candidate_features(names: Sequence[str], matrix: Matrix, aliases: Aliases) -> dict[str, list[int]]:
    """Return the indices in `matrix` of the features that each of `names` may denote, omitting names that have none."""
    indices_by_key = defaultdict(list)
    for index, (data_type, feature) in enumerate(map(matrix.split_feature_name, matrix.features)):
        indices_by_key[data_type, get_symbol_key(feature)].append(index)
    candidates = {}
    for name in names:
        named_type, gene = matrix.split_feature_name(name)
        indices = []
        for data_type in [named_type] if named_type else ["", *matrix.data_types]:
            hits = [indices_by_key[data_type, get_symbol_key(symbol)] for symbol in (gene, *aliases.get(name, ()))]
            # The gene's own name, and then its first alias, take precedence. The other aliases have equal rank.
            indices += next(filter(None, hits[:2]), sorted({index for hit in hits for index in hit}))
        if indices:
            candidates[name] = indices
    return candidates


def match_signature_inputs(
    signature: Signature, matrix: Matrix | None, covariates: CovariateLabels
) -> tuple[NameMatches, dict[str, str]]:
    """Match the inputs of `signature` to the features of `matrix` followed by `covariates`.

    Also return the formula of each input of a linear step that is a model term, such as `grade3`. In the matches, the
    inputs of its formula replace the term.
    """
    matches = match_inputs(signature.inputs, matrix, covariates, signature.gene_aliases)
    weighted_names = {name for step in signature.steps if isinstance(step, Linear) for name in step.weights}
    formulas = {
        name: formula
        for name in matches.absent_names
        if name in weighted_names and (formula := translate_term(name, covariates))
    }
    if not formulas:
        return matches, {}
    sources = {term: [use.name for use in parse_formula(text).iter_input_uses()] for term, text in formulas.items()}
    source_indices = match_inputs((name for names in sources.values() for name in names), matrix, covariates).indices
    if matrix and (signature.standardize or signature.normalization_steps):
        # Terms are computed first, so they would read features that are not yet transformed.
        source_indices = {name: index for name, index in source_indices.items() if index >= len(matrix.features)}
    formulas = {term: text for term, text in formulas.items() if source_indices.keys() >= set(sources[term])}
    return replace(
        matches,
        indices={name: source_indices[name] for term in formulas for name in sources[term]} | matches.indices,
        absent_names=tuple(name for name in matches.absent_names if name not in formulas),
    ), formulas
