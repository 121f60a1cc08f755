"""Export of a trained model as signature steps."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from evaluations.core.training.covariates import Term
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.subnetworks import Subnetwork
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import Matrix
from registry.core.readers.name_matching import normalize_name

MAX_MISSING_FRACTION = 0.5
MAX_TITLE_LENGTH = 280


class StepListBuilder:
    """A builder that gives each step a name distinct from the other steps and from the inputs."""

    def __init__(self, inputs: Iterable[str]) -> None:
        self.steps: list[dict[str, Any]] = []
        self._used_names = set(map(normalize_name, inputs))

    def add(self, title: str, step: dict[str, Any]) -> str:
        name, suffix = title[:MAX_TITLE_LENGTH].strip(), 1
        while normalize_name(name) in self._used_names:
            suffix += 1
            name = f"{title[:MAX_TITLE_LENGTH]} {suffix}"
        self._used_names.add(normalize_name(name))
        self.steps.append({"name": name, **step})
        return name


def build_steps(model: TrainedModel, dataset: Dataset, specimens: Matrix) -> list[dict[str, Any]]:
    """Return the signature steps equivalent to `model`, which was trained on `dataset`.

    `specimens` is the feature matrix of the training specimens.
    """
    builder = StepListBuilder([*specimens.features, *(term.covariate for term in dataset.terms)])
    weights = {}
    if model.feature_model:
        if model.subnetworks:
            names = [
                _add_activity_step(builder, dataset, subnetwork, specimens) for subnetwork in model.used_subnetworks
            ]
        else:
            names = [_add_candidate_step(builder, dataset, column, specimens) for column in model.columns]
        names += [_add_term_step(builder, dataset.terms[index]) for index in model.input_terms]
        inputs = model.compute_inputs(
            replace(dataset, values=dataset.pool.compute_values(specimens.values)), np.arange(len(specimens.values))
        )
        for draft in model.feature_model.build_step_drafts(names):
            missing_settings = _build_missing_value_settings(inputs, MAX_MISSING_FRACTION, draft.imputed_values)
            weights[builder.add(draft.title, draft.step | missing_settings)] = draft.sign * model.slope
    for term, weight in zip(dataset.terms, model.covariates.tolist(), strict=False):
        weights[_add_term_step(builder, term)] = weight
    if list(weights.values()) != [1] or len(model.covariates):
        builder.add("score", {"kind": "linear", "weights": weights, "intercept": model.intercept})
    elif model.intercept:
        builder.steps[-1]["intercept"] = model.intercept
    return builder.steps


def _add_candidate_step(builder: StepListBuilder, dataset: Dataset, column: int, specimens: Matrix) -> str:
    """Return the input name of the candidate at `column` of `dataset`.

    For a pathway, first add a step that computes its score to `builder`. `specimens` is the training matrix, which
    gives the genes' names and missing fractions.
    """
    pool = dataset.pool
    if pool.method is None:
        return pool.names[column]
    genes = pool.sources[column]
    step = {"kind": "gene_set", "genes": [specimens.features[index] for index in genes], "method": pool.method}
    return builder.add(pool.names[column], step | _build_missing_value_settings(specimens.values[:, genes], 1))


def _add_activity_step(builder: StepListBuilder, dataset: Dataset, subnetwork: Subnetwork, specimens: Matrix) -> str:
    """Add to `builder` the step that computes the activity of `subnetwork`, and return its name.

    The subnetwork's columns are candidates of `dataset`, and the training matrix `specimens` gives missing fractions.
    """
    names = [dataset.pool.names[column] for column in subnetwork.columns]
    gene_values = specimens.values[:, dataset.pool.get_feature_indices(subnetwork.columns)]
    step = subnetwork.build_step(names) | _build_missing_value_settings(gene_values, 1)
    return builder.add(f"subnetwork of {names[0]}", step)


def _add_term_step(builder: StepListBuilder, term: Term) -> str:
    if term.level is None:
        return term.covariate
    quote_character = '"' if "'" in term.level else "'"
    formula = f"`{term.covariate}` == {quote_character}{term.level}{quote_character}"
    return builder.add(f"{term.covariate} is {term.level}", {"kind": "formula", "formula": formula})


def _build_missing_value_settings(
    inputs: FloatArray, max_fraction: float, imputed_values: Mapping[str, float] | None = None
) -> dict[str, Any]:
    """Return a step's missing-value settings, which impute `imputed_values` or, if that is None, skip missing inputs.

    They allow the largest missing fraction in any row of `inputs`, up to `max_fraction`. Larger fractions were not
    tested during development.
    """
    if not (is_missing := np.isnan(inputs)).any():
        return {}
    missing_fraction = min(float(is_missing.mean(axis=1).max()), max_fraction)
    return {"max_missing": math.ceil(missing_fraction * 100) / 100, "missing": imputed_values or "skip"}
