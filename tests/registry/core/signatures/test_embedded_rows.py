"""Tests that a model that contains its training rows is detected from the ONNX graph alone, and is not exported."""

import json

import numpy as np
import pytest
from onnx import helper
from skl2onnx import to_onnx
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier, GradientBoostingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.impute import KNNImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR

from prespec import InputError, export
from registry.core.base.files import DiskFile
from registry.core.sandbox.onnx_inspector import Graph, find_embedded_rows
from registry.core.signatures.embedded_rows import list_embedded_rows
from registry.core.specs.loader import load_spec
from registry.core.specs.signature import Signature
from tests.support import factories, onnx_models
from tests.support.signature_factories import (
    SIGNATURE_METADATA,
    make_cohort,
    make_signature,
    predict_cohort,
    simulate_genes,
)

pytestmark = pytest.mark.filterwarnings("ignore")

TRAINING_FRAME = simulate_genes(60, 12)
ROWS = TRAINING_FRAME.to_numpy(np.float32)
EVENT_LABELS = (TRAINING_FRAME.G0 > TRAINING_FRAME.G1).to_numpy(int)
make_node = helper.make_node


def inspect_estimator(estimator):
    return list(find_embedded_rows(Graph(to_onnx(estimator.fit(ROWS, EVENT_LABELS), ROWS[:1]))))


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(),
        KNeighborsRegressor(metric="cosine"),
        KNeighborsRegressor(metric="manhattan"),
        RadiusNeighborsRegressor(radius=50),
        SVC(),
        SVC(kernel="linear"),
        SVR(),
        GaussianProcessClassifier(optimizer=None),
        GaussianProcessRegressor(optimizer=None),
        GaussianProcessRegressor(DotProduct(), optimizer=None, alpha=1),
        KNNImputer(),
        *(KernelPCA(2, kernel=kernel) for kernel in ("linear", "rbf", "poly", "sigmoid", "cosine")),
        make_pipeline(StandardScaler(), PCA(3), KNeighborsClassifier()),
        StackingClassifier([("svc", SVC()), ("linear", LogisticRegression())], cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_converted_model_with_training_rows_is_detected(estimator):
    assert inspect_estimator(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(3),
        GradientBoostingClassifier(n_estimators=3),
        MLPClassifier((60, 20), max_iter=2),
        MLPClassifier((60,), activation="tanh", max_iter=2),
        QuadraticDiscriminantAnalysis(),
        KMeans(4),
        make_pipeline(PCA(11), GaussianNB()),
        make_pipeline(PCA(11, whiten=True), MLPClassifier(max_iter=2)),
        make_pipeline(Normalizer(), PolynomialFeatures(), StandardScaler(), LogisticRegression()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_converted_model_without_training_rows_is_accepted(estimator):
    assert inspect_estimator(estimator) == []


CONSTANTS = {"rows": ROWS, "columns": ROWS.T, "norms": np.sum(ROWS**2, axis=1), "flat": ROWS.ravel(), "shape": [60, 12]}
CUSTOM_GRAPHS = {
    "broadcast": [make_node("Sub", ["x", "rows"], ["y"])],
    "reshaped": [make_node("Reshape", ["flat", "shape"], ["table"]), make_node("Sub", ["table", "x"], ["y"])],
    "expanded-distance": [make_node("Gemm", ["x", "rows", "norms"], ["y"], alpha=-2.0, transB=1)],
    "similarity": [make_node("MatMul", ["x", "columns"], ["similarity"]), make_node("ArgMax", ["similarity"], ["y"])],
    "unrolled": [make_node("Sub", ["x", f"row{index}"], [f"y{index}"]) for index in range(60)],
}


@pytest.mark.parametrize("name", CUSTOM_GRAPHS)
def test_custom_graph_with_training_rows_is_detected(name):
    constants = CONSTANTS | {f"row{index}": row for index, row in enumerate(ROWS)}
    used_constants = {
        key: constants[key] for graph_node in CUSTOM_GRAPHS[name] for key in graph_node.input if key in constants
    }
    assert list(find_embedded_rows(Graph(onnx_models.build_model(CUSTOM_GRAPHS[name], 12, used_constants))))


def test_file_that_is_not_onnx_cannot_be_inspected():
    with pytest.raises(InputError, match="cannot be checked for training rows"):
        list_embedded_rows(
            make_signature({"kind": "onnx", "model": f"{onnx_models.DATA_URI_PREFIX}AAAA", "inputs": ["a"]})
        )


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        RadiusNeighborsRegressor(radius=5),
        make_pipeline(StandardScaler(), GridSearchCV(SVC(), {"C": [1]}, cv=2)),
        GaussianProcessClassifier(optimizer=None),
        KernelRidge(kernel="rbf"),
        make_pipeline(KNNImputer(), LogisticRegression()),
        make_pipeline(Nystroem(n_components=5), LogisticRegression()),
        BaggingClassifier(KNeighborsClassifier(), 2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_export_rejects_model_with_training_rows(model, tmp_path):
    with pytest.raises(InputError) as error:
        export(model.fit(TRAINING_FRAME, EVENT_LABELS), TRAINING_FRAME, tmp_path, **SIGNATURE_METADATA)
    assert error.value.problems[0].code == "embedded-training-rows"
    assert not list(tmp_path.iterdir())


def test_linear_svc_is_exported_as_weights(tmp_path):
    path = export(
        SVC(kernel="linear").fit(TRAINING_FRAME, EVENT_LABELS), TRAINING_FRAME, tmp_path, **SIGNATURE_METADATA
    )
    assert [step.kind for step in load_spec(Signature, DiskFile(path)).steps] == ["linear"]


@pytest.mark.parametrize("development", [{"public": True}, {"cohort": "cohort.yaml"}])
def test_export_accepts_public_development_data(development, tmp_path):
    (tmp_path / "cohort.yaml").write_text(json.dumps(factories.COHORT | {"public": True}))
    model = make_pipeline(StandardScaler(), SVC()).fit(TRAINING_FRAME, EVENT_LABELS)
    exported_signature = load_spec(
        Signature, DiskFile(export(model, TRAINING_FRAME, tmp_path, **SIGNATURE_METADATA, development=development))
    )
    assert predict_cohort(exported_signature, make_cohort(TRAINING_FRAME)).score == pytest.approx(
        model.decision_function(TRAINING_FRAME), abs=1e-5
    )
