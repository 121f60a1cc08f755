"""Recipes that cover every learner and selection kind, and small simulated cohorts for them."""

from dataclasses import replace

import numpy as np

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from registry.core.cohorts.cohort import Matrix
from registry.core.specs.loader import parse_spec
from registry.core.specs.recipe import Recipe

ENDPOINTS = ["response", "relapse"]
PATHWAYS = {f"SET_{start}": [f"G{gene}" for gene in range(start, start + 6)] for start in range(0, 36, 4)}
NETWORK = [[f"G{gene}", f"G{(gene + step) % 70}"] for gene in range(70) for step in (2, 7)]
SUBNETWORK_SELECTOR = {"kind": "subnetwork", "network": NETWORK, "top": 3}
UNIVARIATE_SELECTOR = {"kind": "univariate", "top": 8}
INTERSECTION_TESTS = [{"kind": "t", "p": 0.3}, {"kind": "cox", "endpoint": "relapse", "top": 20}]
RECIPE_FIELDS_BY_KIND = {
    "ridge": {"learner": {"kind": "ridge", "penalty": [0.1, 1]}},
    "lasso": {"learner": {"kind": "lasso", "penalty": [0.05, 0.1]}},
    "elastic_net": {"learner": {"kind": "elastic_net"}, "covariates": ["age", "grade"]},
    "tgd": {"learner": {"kind": "tgd", "steps": [5, 15]}, "covariates": "age"},
    "compound_covariate": {"select": UNIVARIATE_SELECTOR, "learner": {"kind": "compound_covariate"}},
    "centroid": {"select": UNIVARIATE_SELECTOR, "learner": {"kind": "centroid"}},
    "spearman": {
        "select": UNIVARIATE_SELECTOR,
        "learner": {"kind": "centroid", "method": "spearman"},
        "covariates": "grade",
    },
    "pairs": {"learner": {"kind": "pairs", "pairs": [1, 3], "among": 20}},
    "dirac": {"candidates": {"gmt": PATHWAYS}, "learner": {"kind": "dirac", "pathways": [1, 2]}},
    "selected dirac": {
        "select": UNIVARIATE_SELECTOR,
        "learner": {"kind": "dirac"},
        "covariates": "age",
        "horizon": "3 years",
    },
    "random_forest": {
        "select": UNIVARIATE_SELECTOR,
        "learner": {"kind": "random_forest", "trees": 4, "min_leaf_size": 3},
        "covariates": ["age", "grade"],
    },
    "gradient_boosting": {"select": UNIVARIATE_SELECTOR, "learner": {"kind": "gradient_boosting", "trees": [2, 4]}},
    "linear_svm": {"learner": {"kind": "linear_svm", "cost": [0.01, 1]}, "covariates": ["age", "grade"]},
    "subnetwork": {"select": SUBNETWORK_SELECTOR | {"top": [1, 3]}, "covariates": "age"},
    "seeded subnetwork": {
        "select": [UNIVARIATE_SELECTOR, SUBNETWORK_SELECTOR],
        "learner": {"kind": "gradient_boosting", "trees": 3},
    },
    "univariate": {"select": {"kind": "univariate", "test": "logistic", "p": 0.2, "top": [2, 6]}},
    "intersection": {"select": {"kind": "intersection", "tests": INTERSECTION_TESTS, "top": 6}},
    "rfe": {"select": {"kind": "rfe", "top": [3, 6]}, "covariates": "age", "horizon": "3 years"},
    "genes": {"candidates": {"genes": ["G1", "g2", "G30", "ABSENT"]}},
    "mean": {"candidates": {"gmt": PATHWAYS}, "select": {"kind": "univariate", "top": 2}},
    "rank": {"candidates": {"gmt": PATHWAYS, "method": "rank"}, "learner": {"kind": "pairs"}},
    "ssgsea": {"candidates": {"gmt": PATHWAYS, "method": "ssgsea"}, "select": {"kind": "univariate", "top": 1}},
}


def make_recipe(validation=(), **recipe_fields):
    default_validation = {"folds": 3, "repeats": 1, "permutations": 0}
    return parse_spec(
        Recipe, {"learner": {"kind": "ridge"}, "validation": default_validation | dict(validation)} | recipe_fields
    )


def replace_values(cohort, feature_values):
    return replace(cohort, matrix=Matrix(cohort.matrix.features, feature_values))


def simulate_irregular_cohort(patient_count=60, feature_count=70, seed=1):
    """Simulate a cohort of `patient_count` patients and `feature_count` features from `seed`.

    It has a signal, missing values, one constant feature and one feature with no values.
    """
    cohort = simulate_noise_cohort(patient_count, feature_count, seed=seed, shift=1)
    feature_values = cohort.matrix.values
    feature_values[np.random.default_rng(seed).random(feature_values.shape) < 0.02] = np.nan
    feature_values[:, 11], feature_values[:, 12] = 7.1, np.nan
    return cohort
