import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from prespec.model_export import export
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

TRAINING_FRAME, TEST_FRAME = simulate_genes(150, 8), simulate_genes(30, 8, seed=1)
RNG = np.random.default_rng(2)
EVENT_LABELS = (TRAINING_FRAME.G0 - TRAINING_FRAME.G1 + RNG.normal(0, 2, 150) > 0).astype(int)
GRADE_LABELS = RNG.choice(["I", "II", "III"], 150)
SURVIVAL_DATA = TRAINING_FRAME[["G0", "G1"]].assign(
    days=np.ceil(RNG.exponential(900 * np.exp(4 - TRAINING_FRAME.G0 / 2))), died=EVENT_LABELS
)


@pytest.fixture
def exporter(tmp_path):
    def export_and_load(model, data=TRAINING_FRAME, **options):
        return load_spec(Signature, DiskFile(export(model, data, tmp_path, **SIGNATURE_METADATA, **options)))

    return export_and_load


@pytest.mark.parametrize(
    ("model", "input_count"),
    [
        (make_pipeline(StandardScaler(), SelectKBest(k=2), LogisticRegression()), 2),
        (make_pipeline(MinMaxScaler(), PCA(3), GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2)), 8),
    ],
)
def test_linear_pipeline_is_exported_as_weights(exporter, model, input_count):
    signature = exporter(
        model.fit(TRAINING_FRAME, EVENT_LABELS), groups={"by": "risk", "cuts": [0.5], "labels": ["no", "yes"]}
    )
    prediction = predict_cohort(signature, make_cohort(TEST_FRAME))
    assert (signature.steps[0].kind, len(signature.inputs), len(signature.reference)) == (
        "linear",
        input_count,
        input_count,
    )
    assert prediction.risk == pytest.approx(model.predict_proba(TEST_FRAME)[:, 1], abs=1e-9)
    assert prediction.group.tolist() == model.predict(TEST_FRAME).tolist()
    check_test_vectors(signature)


def test_vectors_contain_no_patient_values(exporter):
    signature = exporter(Ridge().fit(TRAINING_FRAME.to_numpy(), EVENT_LABELS))
    assert len(signature.test_vectors) == 10
    assert not {value for vector in signature.test_vectors for value in vector.inputs.values()} & set(
        TRAINING_FRAME.to_numpy().flat
    )


def test_ambiguous_event_class_is_rejected(exporter):
    model = LogisticRegression().fit(TRAINING_FRAME, np.where(EVENT_LABELS, "relapse", "well"))
    assert "'relapse' or 'well'" in get_error_message(exporter, model)
    risk = predict_cohort(exporter(model, event="relapse"), make_cohort(TEST_FRAME)).risk
    assert risk == pytest.approx(model.predict_proba(TEST_FRAME)[:, 0], abs=1e-9)


def test_categorical_model_is_exported_and_unknown_level_is_unscored(exporter):
    data = TRAINING_FRAME.assign(grade=GRADE_LABELS)
    encoder = make_column_transformer((OneHotEncoder(), ["grade"]), remainder=StandardScaler())
    model = make_pipeline(encoder, LogisticRegression()).fit(data, EVENT_LABELS)
    signature = exporter(model, data)
    risk = predict_cohort(signature, make_cohort(TRAINING_FRAME, grade=["IV", *GRADE_LABELS[1:]])).risk
    assert risk == pytest.approx([np.nan, *model.predict_proba(data)[1:, 1]], abs=1e-9, nan_ok=True)
    check_test_vectors(signature)


@pytest.mark.parametrize(
    ("learner", "kind"),
    [
        (RandomForestClassifier(10, random_state=0), "trees"),
        (GradientBoostingClassifier(n_estimators=10), "trees"),
        (BaggingClassifier(n_estimators=3, random_state=0), "onnx"),
    ],
)
def test_nonlinear_learner_is_exported(exporter, learner, kind):
    model = make_pipeline(StandardScaler(), learner).fit(TRAINING_FRAME, EVENT_LABELS)
    signature = exporter(model)
    assert signature.steps[0].kind == kind
    assert predict_cohort(signature, make_cohort(TEST_FRAME)).score == pytest.approx(
        model.predict_proba(TEST_FRAME)[:, 1], abs=1e-5
    )


def test_clipping_pipeline_is_not_exported_as_linear(exporter):
    model = make_pipeline(MinMaxScaler(clip=True), LogisticRegression()).fit(TRAINING_FRAME, EVENT_LABELS)
    risk = predict_cohort(exporter(model), make_cohort(TEST_FRAME * 2 - 8)).risk
    assert risk == pytest.approx(model.predict_proba(TEST_FRAME * 2 - 8)[:, 1], abs=1e-5)


@pytest.mark.parametrize("offset", [0, 1000])
def test_cox_risks_match_lifelines_for_any_input_offset(exporter, offset):
    data = SURVIVAL_DATA.assign(G0=SURVIVAL_DATA.G0 + offset, grade=GRADE_LABELS)
    model = CoxPHFitter().fit(data, "days", "died", formula="G0 + G1 + grade")
    signature = exporter(model, data, horizons=["2 years"], unit="days")
    survival = model.predict_survival_function(data).loc[:730.5].iloc[-1]
    risk = predict_cohort(signature, make_cohort(data[["G0", "G1"]], grade=GRADE_LABELS), Duration("2 years")).risk
    assert risk == pytest.approx(1 - survival, abs=1e-8)
    check_test_vectors(signature)


@pytest.mark.parametrize(
    ("fit_options", "export_options", "message"),
    [
        ({}, {"horizons": "2 years"}, "Set `unit`"),
        ({}, {"horizons": "2 years", "unit": "years"}, "Check `unit`"),
        ({}, {"horizons": "900 years", "unit": "days"}, "after its follow-up"),
        ({"formula": "G0 * G1"}, {}, "No signature was found"),
    ],
)
def test_rejected_cox_export_writes_no_files(exporter, tmp_path, fit_options, export_options, message):
    data = SURVIVAL_DATA.assign(days=SURVIVAL_DATA.days + 5)
    assert message in get_error_message(
        exporter, CoxPHFitter().fit(data, "days", "died", **fit_options), data, **export_options
    )
    assert not list(tmp_path.iterdir())


def test_stratified_cox_model_has_score_but_no_risk(exporter):
    data = SURVIVAL_DATA.assign(grade=GRADE_LABELS)
    model = CoxPHFitter().fit(data, "days", "died", strata="grade")
    assert exporter(model, data).steps[0].weights == pytest.approx(model.params_.to_dict())
    assert "no single baseline" in get_error_message(exporter, model, data, horizons="1 year", unit="days")


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (LogisticRegression(), TRAINING_FRAME, "not a fitted"),
        (CoxPHFitter(), SURVIVAL_DATA, "not been fitted"),
        (Ridge().fit(TRAINING_FRAME, EVENT_LABELS), pd.DataFrame(TRAINING_FRAME.to_numpy()), "string column names"),
        (Ridge().fit(TRAINING_FRAME, EVENT_LABELS), TRAINING_FRAME[["G0"]], "lacks some of the model's features"),
        (LogisticRegression().fit(TRAINING_FRAME - 8, GRADE_LABELS), TRAINING_FRAME, "3 classes"),
    ],
)
def test_export_rejects_invalid_model_or_data(exporter, model, data, message):
    assert message in get_error_message(exporter, model, data)
