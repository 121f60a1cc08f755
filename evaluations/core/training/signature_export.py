"""Export of a trained model as a signature that is ready to lock."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from evaluations.core.endpoints.components import EventlessLearning
from evaluations.core.training.dataset import Dataset, get_feature_matrix
from evaluations.core.training.develop import Development, is_outcome_dependent
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.performance import get_main_metric
from evaluations.core.training.schemas import DevelopmentResults
from evaluations.core.training.step_export import build_steps
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import Cohort, Matrix
from registry.core.cohorts.pooling import get_member_indices, list_members
from registry.core.scoring import check_test_vectors
from registry.core.specs.loader import parse_spec
from registry.core.specs.reference_scores import EXPECTED_SCORE_COLUMN
from registry.core.specs.signature import Signature

MIN_TEST_VECTORS = 5
BACKGROUND_FEATURE_COUNT = 20
"""The number of extra features per data type in the test vectors of a signature that ranks among all features."""


def build_signature(
    development: Development,
    cohort: Cohort,
    signature_fields: Mapping[str, str | None],
    record_fields: Mapping[str, Any],
) -> Signature:
    """Build the signature for `development`, trained on `cohort`, and check it against its test vectors.

    `signature_fields` sets top-level keys such as `name`, and `record_fields` sets keys of the development record.
    """
    dataset, model = development.dataset, development.model
    full_matrix = get_feature_matrix(cohort)
    specimens = replace(full_matrix, values=full_matrix.values[dataset.specimens])
    genes = dataset.pool.get_feature_indices(model.columns)
    document = {
        "name": f"Score for {dataset.endpoint}"[:300],
        "purpose": "diagnostic" if dataset.endpoint_type.can_be_diagnostic else "prognostic",
        "population": f"Patients like those of {cohort.spec.name}",
        **_drop_empty_values(signature_fields),
        "standardize": dataset.standardize,
        "steps": build_steps(model, dataset, specimens),
        "risk": _build_risk_section(dataset, model)
        if model.is_regression and not is_outcome_dependent(cohort)
        else None,
        "groups": {"cuts": [model.threshold], "labels": ["low", "high"]},
        "test_vectors": _build_test_vectors(development, specimens, cohort.covariates.iloc[dataset.specimens]),
        "reference": _compute_moments(_extract_frame(specimens, genes)).to_dict("index"),
        "development": _build_development_record(development.results, dataset, cohort)
        | _drop_empty_values(record_fields),
    }
    if isinstance(training := dataset.endpoint_type.training, EventlessLearning):
        steps = cast(list[dict[str, Any]], document["steps"])
        document |= {"groups": None} | training.build_output_keys(
            cohort.spec.endpoints[dataset.endpoint], steps, dataset.outcome
        )
    signature = parse_spec(Signature, _drop_empty_values(document))
    check_test_vectors(signature)
    return signature


def _drop_empty_values(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _build_development_record(results: DevelopmentResults, dataset: Dataset, cohort: Cohort) -> dict[str, Any]:
    claims = {
        estimate.metric: round(estimate.estimate, 3)
        for estimate in results.estimates
        if (estimate.metric, estimate.where.model) == (get_main_metric(dataset), "complete")
        and estimate.estimate is not None
    }
    method = "split" if results.recipe.validation.holdout else "cross-validation"
    return {
        "endpoint": dataset.endpoint,
        "sources": cohort.spec.sources,
        "sites": _list_sites(cohort, dataset.specimens),
        "internal_validation": {"method": method, "selection": "inside", "claims": claims},
        "recipe": results.recipe.to_document(),
    }


def _list_sites(cohort: Cohort, specimens: IntArray) -> list[str]:
    """Return the sites of the rows `specimens` of `cohort`, or a cohort's declared sites if it has no site column."""
    is_included, member_indices = np.isin(np.arange(len(cohort)), specimens), get_member_indices(cohort)
    sites: set[str] = set()
    for index, member in enumerate(list_members(cohort)):
        if "site" in member.provenance:
            sites.update(member.provenance["site"][is_included[member_indices == index]].dropna())
        else:
            sites.update(member.spec.sites)
    return sorted(sites)


def _build_risk_section(dataset: Dataset, model: TrainedModel) -> dict[str, Any] | None:
    scores = model.compute_scores(dataset, dataset.all_rows)
    return dataset.endpoint_type.training.build_risk_section(dataset.outcome, scores, dataset.horizon)


def _build_test_vectors(development: Development, specimens: Matrix, covariates: pd.DataFrame) -> list[dict[str, Any]]:
    """Return test vectors of simulated specimens scored by the model of `development`.

    They resemble `specimens` and `covariates`. A signature is public, so it must not contain any patient's data.
    """
    dataset, model = development.dataset, development.model
    rng = np.random.default_rng(development.results.recipe.validation.seed)
    covariates = covariates[list(dict.fromkeys(term.covariate for term in dataset.terms))]
    levels = {
        name: covariate_values.cat.remove_unused_categories().cat.categories
        for name, covariate_values in covariates.select_dtypes("category").items()
    }
    row_count = max([MIN_TEST_VECTORS, *map(len, levels.values())])
    genes = dataset.pool.get_feature_indices(model.columns)
    if dataset.pool.ranks_all_features:
        other_columns = np.setdiff1d(_find_unique_name_columns(specimens), genes)
        for columns in dataset.pool.ranked_blocks:
            genes = np.union1d(genes, np.intersect1d(other_columns, columns)[:BACKGROUND_FEATURE_COUNT])
    features = _simulate_rows(_extract_frame(specimens, genes), row_count, rng)
    covariate_frame = _simulate_rows(covariates.select_dtypes("number"), row_count, rng)
    covariate_frame = covariate_frame.join(
        pd.DataFrame({name: np.resize(covariate_values, row_count) for name, covariate_values in levels.items()})
    )
    matrix = np.full((row_count, len(specimens.features)), np.nan)
    matrix[:, genes] = features
    scores = model.compute_scores(dataset.replace_specimens(matrix, covariate_frame), np.arange(row_count))
    used_terms = dataset.terms if len(model.covariates) else [dataset.terms[index] for index in model.input_terms]
    used_covariates = covariate_frame.columns.intersection([term.covariate for term in used_terms], sort=False)
    rows = features.join(covariate_frame[used_covariates]).to_dict("index").values()
    return [
        {"inputs": row, EXPECTED_SCORE_COLUMN: score}
        for row, score in zip(rows, scores.tolist(), strict=True)
        if np.isfinite(score)
    ]


def _find_unique_name_columns(matrix: Matrix) -> IntArray:
    return np.flatnonzero(~pd.Index(matrix.features).duplicated(keep=False))


def _extract_frame(matrix: Matrix, columns: IntArray) -> pd.DataFrame:
    return pd.DataFrame(matrix.values[:, columns], columns=[matrix.features[index] for index in columns])


def _compute_moments(inputs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"mean": inputs.mean(), "sd": inputs.std()}).fillna(0).map(_round_to_six_digits)


def _simulate_rows(reference_frame: pd.DataFrame, row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    moments = _compute_moments(reference_frame)
    draws: FloatArray = rng.normal(moments["mean"], moments["sd"], (row_count, len(moments)))
    return pd.DataFrame(draws, columns=reference_frame.columns).map(_round_to_six_digits)


def _round_to_six_digits(value: Any) -> float:
    return float(f"{value:.6g}")
