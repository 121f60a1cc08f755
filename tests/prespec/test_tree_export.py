"""Tests that an exported tree ensemble equals its source on new specimens, including those with missing values."""

from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

from prespec import export
from registry.core.base.files import DiskFile
from registry.core.scoring import check_test_vectors
from registry.core.specs.duration import Duration
from registry.core.specs.loader import load_spec
from registry.core.specs.signature import Signature
from tests.support.signature_factories import (
    SIGNATURE_METADATA,
    get_error_message,
    make_cohort,
    predict_cohort,
    simulate_genes,
)

RNG = np.random.default_rng(3)
TRAINING_COUNT, SPECIMEN_COUNT = 300, 900
# Values with one decimal put new specimens exactly on the thresholds.
COMPLETE = (
    simulate_genes(SPECIMEN_COUNT, 3).round(1).assign(**{"positive nodes": RNG.integers(0, 6, SPECIMEN_COUNT) - 1.0})
)
SITES = RNG.choice(list("abcdefg"), SPECIMEN_COUNT).astype(object)
LOG_ODDS = COMPLETE.G0 - COMPLETE.G1 + 3 * np.isin(SITES, list("beg")) + 2 * (COMPLETE["positive nodes"] == 0) - 1.5
EVENTS = (LOG_ODDS + RNG.logistic(size=SPECIMEN_COUNT) > 0).astype(int)
TIMES = np.exp(-LOG_ODDS / 5)
INCOMPLETE = COMPLETE.mask(RNG.random(COMPLETE.shape) < 0.15)
WITH_TEXT = INCOMPLETE.assign(site=np.where(RNG.random(SPECIMEN_COUNT) < 0.1, np.nan, SITES))
WITH_CATEGORY = WITH_TEXT.astype({"site": pd.CategoricalDtype(list("gfedcba"))})
WITH_CODES = INCOMPLETE.assign(site=pd.Series(SITES).map(ord) - 95)
XGBOOST = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1}
LIGHTGBM = {
    "n_estimators": 6,
    "num_leaves": 12,
    "min_child_samples": 5,
    "min_data_per_group": 5,
    "n_jobs": 1,
    "verbose": -1,
}


def make_forest():
    return ensemble.RandomForestClassifier(4, random_state=0)


def encode_site(*transformers, remainder="passthrough", sparse_threshold=0):
    return make_column_transformer(
        (make_pipeline(*transformers), ["site"]), remainder=remainder, sparse_threshold=sparse_threshold
    )


def export_and_predict(directory, model, data, training_data=None, horizon=None, **options):
    """Export `model`, which was fitted on the first rows of `data`, and return its prediction for all of them."""
    training_data = data[:TRAINING_COUNT] if training_data is None else training_data
    signature = load_spec(Signature, DiskFile(export(model, training_data, directory, **SIGNATURE_METADATA, **options)))
    check_test_vectors(signature)
    assert "trees" in {step.kind for step in signature.steps}
    covariates = {"site": data.site.tolist()} if "site" in data else {}
    return predict_cohort(signature, make_cohort(data.drop(columns=list(covariates)), **covariates), horizon)


CLASSIFIERS = {
    "xgboost": (xgboost.XGBClassifier(**XGBOOST), INCOMPLETE),
    "xgboost-dart": (xgboost.XGBClassifier(**XGBOOST, booster="dart", rate_drop=0.5), INCOMPLETE),
    "xgboost-categories": (xgboost.XGBClassifier(**XGBOOST, enable_categorical=True), WITH_CATEGORY),
    "xgboost-marker": (xgboost.XGBClassifier(**XGBOOST, missing=0), INCOMPLETE),
    "xgboost-sparse": (
        make_pipeline(encode_site(OneHotEncoder(), sparse_threshold=1), xgboost.XGBClassifier(**XGBOOST)),
        WITH_TEXT,
    ),
    "xgboost-sparse-scaled": (
        make_pipeline(
            encode_site(
                OneHotEncoder(),
                remainder=make_pipeline(SimpleImputer(add_indicator=True), MinMaxScaler()),
                sparse_threshold=1,
            ),
            xgboost.XGBClassifier(**XGBOOST),
        ),
        WITH_TEXT,
    ),
    "xgboost-float32": (
        make_pipeline(StandardScaler(), xgboost.XGBClassifier(**XGBOOST)),
        INCOMPLETE.astype(np.float32),
    ),
    "xgboost-components": (make_pipeline(SimpleImputer(), PCA(2), xgboost.XGBClassifier(**XGBOOST)), INCOMPLETE),
    "lightgbm": (lightgbm.LGBMClassifier(**LIGHTGBM, sigmoid=0.7), INCOMPLETE),
    "lightgbm-categories": (lightgbm.LGBMClassifier(**LIGHTGBM), WITH_CATEGORY),
    "lightgbm-zero": (lightgbm.LGBMClassifier(**LIGHTGBM, zero_as_missing=True), INCOMPLETE),
    "lightgbm-forest": (
        lightgbm.LGBMClassifier(**LIGHTGBM, boosting_type="rf", subsample=0.7, subsample_freq=1),
        INCOMPLETE,
    ),
    "histogram": (ensemble.HistGradientBoostingClassifier(max_iter=5), WITH_CATEGORY),
    "forest-search": (GridSearchCV(make_forest(), {"max_depth": [2, 6]}, cv=2), INCOMPLETE),
    "forest-decreasing": (make_pipeline(FunctionTransformer(np.negative), make_forest()), INCOMPLETE),
    "forest-unused-text": (make_pipeline(make_column_transformer(("passthrough", ["G0"])), make_forest()), WITH_TEXT),
    "forest-ordinal": (make_pipeline(encode_site(OrdinalEncoder()), make_forest()), WITH_TEXT),
    "boosting-one-hot": (
        make_pipeline(
            encode_site(
                SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first"), remainder=SimpleImputer()
            ),
            SelectKBest(k=7),
            ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
        ),
        WITH_TEXT,
    ),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier_equals_its_source(tmp_path, name):
    model, data = CLASSIFIERS[name]
    model.fit(data[:TRAINING_COUNT], EVENTS[:TRAINING_COUNT])
    assert export_and_predict(tmp_path, model, data).risk == pytest.approx(model.predict_proba(data)[:, 1], abs=1e-6)


@pytest.mark.parametrize("model", [make_forest(), lightgbm.LGBMClassifier(**LIGHTGBM)], ids=["forest", "lightgbm"])
def test_model_fitted_on_complete_data_follows_its_default_branches(tmp_path, model):
    training_data = COMPLETE[:TRAINING_COUNT]
    model.fit(training_data, np.where(EVENTS, "relapse", "well")[:TRAINING_COUNT])
    risk = export_and_predict(tmp_path, model, INCOMPLETE, training_data, event="relapse").risk
    assert risk == pytest.approx(model.predict_proba(INCOMPLETE)[:, 0], abs=1e-12)
    risk = export_and_predict(tmp_path, model, INCOMPLETE, training_data, event="relapse", complete_cases=True).risk
    assert np.isnan(risk).tolist() == INCOMPLETE.isna().any(axis=1).tolist()


def test_input_that_pipeline_requires_stays_required(tmp_path):
    data = COMPLETE.assign(G0=INCOMPLETE.G0)
    imputer = make_column_transformer((SimpleImputer(add_indicator=True), ["G0"]), remainder="passthrough")
    model = make_pipeline(imputer, ensemble.GradientBoostingRegressor(n_estimators=5))
    model.fit(data[:TRAINING_COUNT], (LOG_ODDS + 9 * data.G0.isna())[:TRAINING_COUNT])
    score = export_and_predict(tmp_path, model, data.assign(G1=INCOMPLETE.G1), data[:TRAINING_COUNT]).score
    assert score == pytest.approx(np.where(INCOMPLETE.G1.isna(), np.nan, model.predict(data)), nan_ok=True)


def test_early_stopping_exports_only_the_trees_that_predict(tmp_path):
    model = xgboost.XGBClassifier(n_estimators=50, learning_rate=1, early_stopping_rounds=3, n_jobs=1)
    model.fit(INCOMPLETE[:TRAINING_COUNT], EVENTS[:TRAINING_COUNT], eval_set=[(INCOMPLETE, 1 - EVENTS)], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    risk = export_and_predict(tmp_path, model, INCOMPLETE).risk
    assert risk == pytest.approx(model.predict_proba(INCOMPLETE)[:, 1], abs=1e-6)


def test_lightgbm_booster_with_integer_categories_equals_its_source(tmp_path):
    dataset = lightgbm.Dataset(WITH_CODES[:TRAINING_COUNT], EVENTS[:TRAINING_COUNT], categorical_feature=["site"])
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1, "min_data_per_group": 5}, dataset, 5
    )
    assert export_and_predict(tmp_path, booster, WITH_CODES).risk == pytest.approx(booster.predict(WITH_CODES))


@pytest.mark.parametrize("objective", ["reg:squarederror", "survival:cox", "survival:aft"])
def test_xgboost_booster_scores_a_shorter_survival_higher(tmp_path, objective):
    times = TIMES[:TRAINING_COUNT]
    matrix = xgboost.DMatrix(INCOMPLETE[:TRAINING_COUNT], times, label_lower_bound=times, label_upper_bound=times)
    booster = xgboost.train({"objective": objective, "nthread": 1, "max_depth": 3}, matrix, 5)
    prediction = booster.inplace_predict(INCOMPLETE)
    expected = -np.log(prediction) if objective == "survival:aft" else prediction
    assert export_and_predict(tmp_path, booster, INCOMPLETE).score == pytest.approx(expected, rel=1e-5, abs=1e-6)


class SurvivalForest:
    """A stand-in with the fitted attributes of scikit-survival's forests, whose licence excludes it from the tests."""

    unique_times_, is_event_time_ = np.array([1.0, 2, 4, 8]), np.array([True, False, True, True])

    def __init__(self, data):
        self.forest = ensemble.RandomForestRegressor(3, max_depth=4, random_state=0).fit(data, 0.1 / TIMES[: len(data)])
        self.n_features_in_, self.feature_names_in_ = data.shape[1], data.columns
        self.estimators_ = [SimpleNamespace(tree_=self.copy_tree(member.tree_)) for member in self.forest.estimators_]

    def copy_tree(self, tree):
        names = ("feature", "threshold", "children_left", "children_right", "missing_go_to_left")
        hazards = tree.value[:, 0] * self.unique_times_
        return SimpleNamespace(
            **{name: getattr(tree, name) for name in names}, value=np.dstack([hazards, np.exp(-hazards)])
        )

    def predict(self, rows):
        return self.forest.predict(rows) * self.unique_times_[self.is_event_time_].sum()

    def predict_survival_function(self, rows, return_array):
        rates = np.array([member.predict(rows.to_numpy()) for member in self.forest.estimators_])
        return np.exp(-rates[:, :, None] * self.unique_times_).mean(axis=0)


def test_survival_forest_gives_its_score_and_its_risk_at_one_horizon(tmp_path):
    model, options = SurvivalForest(INCOMPLETE[:TRAINING_COUNT]), {"unit": "years", "horizon": Duration("5 years")}
    prediction = export_and_predict(tmp_path, model, INCOMPLETE, horizons="5 years", **options)
    assert prediction.score == pytest.approx(model.predict(INCOMPLETE))
    assert prediction.risk == pytest.approx(1 - model.predict_survival_function(INCOMPLETE, True)[:, 2])
    message = get_error_message(
        export_and_predict, tmp_path, model, INCOMPLETE, horizons=["2 years", "5 years"], **options
    )
    assert "at one horizon, got 2" in message


def test_horizons_are_rejected_for_model_without_survival_curves(tmp_path):
    model = make_forest().fit(COMPLETE, EVENTS)
    message = get_error_message(export_and_predict, tmp_path, model, COMPLETE, horizons="5 years", unit="years")
    assert "predicts survival curves" in message
