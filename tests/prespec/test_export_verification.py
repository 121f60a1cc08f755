"""Tests that an export reproduces the model's scores for every row, level and missing value, or raises an error."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from prespec import InputError, export
from registry.core.base.files import DiskFile
from registry.core.scoring import check_test_vectors
from registry.core.specs.loader import load_spec
from registry.core.specs.signature import Signature
from tests.support.signature_factories import SIGNATURE_METADATA, make_cohort, predict_cohort, simulate_genes

RNG = np.random.default_rng(5)
TRAINING_FRAME = simulate_genes(400, 3)
SITE_CODES = np.concatenate([RNG.integers(1, 8, 380), np.full(20, 9)])
"""Site 9 occurs only after row 380."""
GRADE_LABELS = RNG.choice(["I", "II", "III"], 400).astype(object)
EVENT_LABELS = (
    TRAINING_FRAME.G0 - TRAINING_FRAME.G1 + 4 * (SITE_CODES == 9) + (GRADE_LABELS == "III") + RNG.normal(0, 2, 400) > 0
).astype(int)
INCOMPLETE_FRAME = TRAINING_FRAME.mask(RNG.random(TRAINING_FRAME.shape) < 0.2)


@pytest.fixture
def exporter(tmp_path):
    def export_and_load(model, data, **options):
        signature = load_spec(Signature, DiskFile(export(model, data, tmp_path, **SIGNATURE_METADATA, **options)))
        check_test_vectors(signature)
        return signature

    return export_and_load


def predict_frame(signature, data):
    covariates = {name: data[name].tolist() for name in data.columns.difference(TRAINING_FRAME.columns)}
    return predict_cohort(signature, make_cohort(data[list(TRAINING_FRAME.columns)], **covariates))


def assert_same_risks(signature, model, data):
    assert predict_frame(signature, data).risk == pytest.approx(model.predict_proba(data)[:, 1], abs=1e-6)


def build_encoding_pipeline(column, *imputers, remainder="passthrough"):
    encoder = make_pipeline(*imputers, OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(make_column_transformer((encoder, [column]), remainder=remainder), LogisticRegression())


@pytest.mark.parametrize("row_count", [400, 200])
@pytest.mark.parametrize("dtype", [int, float, str, "category"])
@pytest.mark.parametrize("imputers", [[], [SimpleImputer(strategy="most_frequent")]], ids=["named", "unnamed"])
def test_category_absent_from_first_200_rows_keeps_its_effect(exporter, row_count, dtype, imputers):
    data = TRAINING_FRAME.assign(site=pd.Series(SITE_CODES, TRAINING_FRAME.index).astype(dtype))
    model = build_encoding_pipeline("site", *imputers).fit(data, EVENT_LABELS)
    assert_same_risks(exporter(model, data.head(row_count)), model, data)


def test_boolean_category_keeps_its_effect(exporter):
    data = TRAINING_FRAME.assign(flag=SITE_CODES == 9)
    model = build_encoding_pipeline("flag").fit(data, EVENT_LABELS)
    risk = predict_frame(exporter(model, data), data.astype(float)).risk
    assert risk == pytest.approx(model.predict_proba(data)[:, 1], abs=1e-6)


@pytest.mark.parametrize("row_count", [400, 200])
def test_cox_numeric_category_keeps_every_level(exporter, row_count):
    data = TRAINING_FRAME.assign(site=SITE_CODES, days=np.arange(400) % 37 + 1, died=EVENT_LABELS)
    model = CoxPHFitter().fit(data, "days", "died", formula="G0 + C(site)")
    score = predict_frame(exporter(model, data.head(row_count)), data).score
    assert score == pytest.approx(model.predict_log_partial_hazard(data).to_numpy(), abs=1e-8)


def test_model_that_differs_only_on_last_row_is_rejected(exporter, tmp_path):
    transformer = FunctionTransformer(lambda rows: rows + 5.0 * (rows == TRAINING_FRAME.G0.iloc[-1]))
    with pytest.raises(InputError):
        exporter(make_pipeline(transformer, LogisticRegression()).fit(TRAINING_FRAME, EVENT_LABELS), TRAINING_FRAME)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("data", [TRAINING_FRAME, INCOMPLETE_FRAME], ids=["complete", "incomplete"])
@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer(strategy="median"), StandardScaler(), LogisticRegression()],
        [StandardScaler(), SimpleImputer(add_indicator=True), LogisticRegression()],
        [FunctionTransformer(lambda rows: rows.fillna(7)), LogisticRegression()],
        [SimpleImputer(strategy="median"), RandomForestClassifier(5, max_depth=3, random_state=0)],
        [StandardScaler(), SimpleImputer(), RandomForestClassifier(5, max_depth=3, random_state=0)],
    ],
    ids=["linear", "indicator", "function", "forest", "scaled-forest"],
)
def test_imputer_is_exported(exporter, steps, data):
    model = make_pipeline(*steps).fit(data, EVENT_LABELS)
    assert_same_risks(exporter(model, data), model, INCOMPLETE_FRAME)


@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(),
        RandomForestClassifier(5, random_state=0),
        BaggingClassifier(n_estimators=2, random_state=0),
    ],
)
def test_signature_states_each_imputed_value(exporter, tmp_path, learner):
    data = simulate_genes(400, 25).assign(**INCOMPLETE_FRAME)
    signature = exporter(make_pipeline(SimpleImputer(strategy="median"), learner).fit(data, EVENT_LABELS), data)
    assert signature.steps[0].missing == pytest.approx(data.median().to_dict(), rel=1e-8)
    assert (tmp_path / "missing.csv").exists()


def test_input_without_imputer_stays_required(exporter):
    imputer = make_column_transformer((SimpleImputer(), ["G0"]), remainder="passthrough")
    data = TRAINING_FRAME.assign(G0=INCOMPLETE_FRAME.G0)
    model = make_pipeline(imputer, LogisticRegression()).fit(data, EVENT_LABELS)
    signature = exporter(model, data)
    assert_same_risks(signature, model, data)
    assert (
        np.isnan(predict_frame(signature, data.assign(G1=INCOMPLETE_FRAME.G1)).risk).tolist()
        == INCOMPLETE_FRAME.G1.isna().tolist()
    )


@pytest.mark.parametrize("strategy", ["most_frequent", "constant", None])
def test_missing_category_is_scored_and_unknown_label_is_not(exporter, strategy):
    data = INCOMPLETE_FRAME.assign(grade=np.where(np.arange(400) % 9 == 1, np.nan, GRADE_LABELS))
    imputers = [SimpleImputer(strategy=strategy)] if strategy else []
    model = build_encoding_pipeline("grade", *imputers, remainder=SimpleImputer()).fit(data, EVENT_LABELS)
    risk = predict_frame(exporter(model, data), data.assign(grade=["IV", *data.grade[1:]])).risk
    assert risk == pytest.approx([np.nan, *model.predict_proba(data)[1:, 1]], abs=1e-8, nan_ok=True)


def test_data_without_any_complete_row_are_exported(exporter):
    data = TRAINING_FRAME.mask(np.arange(400)[:, None] % 3 == np.arange(3))
    model = make_pipeline(SimpleImputer(), LogisticRegression()).fit(data, EVENT_LABELS)
    assert_same_risks(exporter(model, data), model, data)


@pytest.mark.parametrize(
    "learner", [LogisticRegression(), HistGradientBoostingClassifier(max_iter=3)], ids=["linear", "trees"]
)
def test_imputation_without_fixed_values_is_rejected(exporter, tmp_path, learner):
    model = make_pipeline(IterativeImputer(tol=1), learner)
    with pytest.raises(InputError, match="complete_cases=True"):
        exporter(model.fit(INCOMPLETE_FRAME, EVENT_LABELS), INCOMPLETE_FRAME)
    assert not list(tmp_path.iterdir())


def test_complete_cases_leaves_incomplete_specimens_unscored(exporter):
    model = make_pipeline(IterativeImputer(tol=1), LogisticRegression()).fit(INCOMPLETE_FRAME, EVENT_LABELS)
    risk = predict_frame(exporter(model, INCOMPLETE_FRAME, complete_cases=True), INCOMPLETE_FRAME).risk
    expected = np.where(INCOMPLETE_FRAME.isna().any(axis=1), np.nan, model.predict_proba(INCOMPLETE_FRAME)[:, 1])
    assert risk == pytest.approx(expected, abs=1e-8, nan_ok=True)
