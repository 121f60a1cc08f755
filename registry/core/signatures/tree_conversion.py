"""A library-independent form of fitted tree ensembles, and the conversion of scikit-learn's to a `trees` step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.steps.tree_structure import Node, Split, build_tree_document

MAX_FLOAT = float(np.finfo(np.float64).max)
_FOREST_CLASS_NAMES = frozenset(
    f"{family}{task}"
    for family in ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
    for task in ("Classifier", "Regressor")
)


@dataclass(frozen=True)
class FittedTree:
    """One tree as parallel arrays with an entry per node. Node 0 is the root."""

    column: IntArray
    """The column of the learner's input matrix that a split reads."""
    threshold: FloatArray
    """The largest double-precision value that goes left."""
    left: IntArray
    """The left child, or a negative number at a leaf."""
    right: IntArray
    missing_left: BoolArray
    value: FloatArray
    category_splits: Mapping[int, tuple[frozenset[int], bool]] = field(default_factory=dict)
    """For each categorical split, by node: a set of category codes, and whether it is those codes that go left."""

    def build_document(self, build_split: Callable[[int], Split]) -> dict[str, list[Any]]:
        """Return the document of the equivalent `Tree`. `build_split` converts the split at a node index."""
        nodes: dict[int, Node] = {
            index: value if left < 0 else build_split(index)
            for index, (left, value) in enumerate(zip(self.left.tolist(), self.value.tolist(), strict=True))
        }
        return build_tree_document(nodes)


@dataclass(frozen=True)
class FittedEnsemble:
    trees: Sequence[FittedTree]
    average: bool = False
    intercept: float = 0
    link: Literal["identity", "logit", "log"] = "identity"
    """The function of the model's prediction that equals the intercept plus the sum or mean of the leaves."""
    encode: Callable[[Any], FloatArray] | None = None
    """Maps the learner's input to the matrix that the trees read, if the learner encodes categories itself."""
    missing_marker: float | None = None
    """A number in that matrix that the learner treats as missing."""
    is_sparse_zero_missing: bool = False
    """Whether the learner treats the entries that a sparse matrix omits as missing."""

    def negate_scores(self) -> "FittedEnsemble":
        trees = [replace(tree, value=-tree.value) for tree in self.trees]
        return replace(self, trees=trees, intercept=-self.intercept)


def convert_sklearn_trees(estimator: Any, input_names: Sequence[str]) -> dict[str, Any]:
    """Return the `trees` step, without a name, of a fitted `estimator` whose numeric columns are `input_names`.

    The step's value is the second class's probability for a tree or forest classifier, the decision function for a
    boosting classifier, and the prediction for a regressor with an identity link.
    """
    ensemble = read_sklearn_ensemble(estimator)
    if ensemble is None or ensemble.encode:
        raise TypeError(f"`estimator` must be a tree ensemble on numeric inputs, got {type(estimator).__name__}.")

    def convert_tree(tree: FittedTree) -> dict[str, list[Any]]:
        columns, thresholds, left, right, missing_left = (
            array.tolist() for array in (tree.column, tree.threshold, tree.left, tree.right, tree.missing_left)
        )
        return tree.build_document(
            lambda node: Split(
                input_names[columns[node]], thresholds[node], left[node], right[node], missing_left[node]
            )
        )

    trees = list(map(convert_tree, ensemble.trees))
    return {"kind": "trees", "trees": trees, "average": ensemble.average, "intercept": ensemble.intercept}


def read_sklearn_ensemble(estimator: Any) -> FittedEnsemble | None:
    """Return the trees of the fitted `estimator`, or None unless it is a tree, a forest or gradient boosting."""
    class_names = {parent.__name__ for parent in type(estimator).__mro__}
    is_classifier = hasattr(estimator, "classes_")
    if class_names & _FOREST_CLASS_NAMES:
        structures = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
        trees = [read_sklearn_tree(structure, structure.value[:, 0, int(is_classifier)]) for structure in structures]
        return FittedEnsemble(trees, average=True)
    if "BaseHistGradientBoosting" in class_names:
        return _read_histogram_boosting(estimator)
    if "BaseGradientBoosting" not in class_names:
        return None
    # The exponential loss has half the log odds as its decision function.
    factor = 2 if estimator.loss == "exponential" else 1
    trees = [
        read_sklearn_tree(member.tree_, factor * estimator.learning_rate * member.tree_.value[:, 0, 0])
        for member in estimator.estimators_[:, 0]
    ]
    intercept = factor * float(estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_)))[0, 0])
    return FittedEnsemble(trees, intercept=intercept, link="logit" if is_classifier else "identity")


def read_sklearn_tree(structure: Any, node_values: FloatArray) -> FittedTree:
    """Return the tree in `structure`, an estimator's `tree_`, with `node_values` as the values of its leaves."""
    return FittedTree(
        structure.feature,
        widen_float32_thresholds(structure.threshold),
        structure.children_left,
        structure.children_right,
        structure.missing_go_to_left.astype(bool),
        node_values,
    )


def widen_float32_thresholds(thresholds: FloatArray) -> FloatArray:
    """Return the largest doubles that are at most `thresholds` after they are rounded to single precision.

    scikit-learn and XGBoost round their inputs before they compare them, and a `trees` step does not.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = thresholds.astype(np.float32)
        lower = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        midpoint = (lower.astype(np.float64) + np.nextafter(lower, np.float32(np.inf))) / 2
        widened = np.where(midpoint.astype(np.float32) == lower, midpoint, np.nextafter(midpoint, -np.inf))
    return np.clip(widened, -MAX_FLOAT, MAX_FLOAT)


def _read_histogram_boosting(estimator: Any) -> FittedEnsemble:
    trees = []
    for predictor, *_ in estimator._predictors:
        nodes = predictor.nodes
        is_split = nodes["is_leaf"] == 0
        category_splits = {
            node: (_unpack_bitset(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]), True)
            for node in np.flatnonzero(is_split & (nodes["is_categorical"] == 1)).tolist()
        }
        trees.append(
            FittedTree(
                nodes["feature_idx"],
                np.clip(nodes["num_threshold"], -MAX_FLOAT, MAX_FLOAT),
                np.where(is_split, nodes["left"].astype(np.int64), -1),
                nodes["right"].astype(np.int64),
                nodes["missing_go_to_left"] == 1,
                nodes["value"],
                category_splits,
            )
        )
    has_log_link = estimator.loss in ("poisson", "gamma")
    return FittedEnsemble(
        trees,
        intercept=float(estimator._baseline_prediction.flat[0]),
        link="logit" if hasattr(estimator, "classes_") else "log" if has_log_link else "identity",
        encode=None if estimator.is_categorical_ is None else estimator._preprocessor.transform,
    )


def _unpack_bitset(words: IntArray) -> frozenset[int]:
    return frozenset(np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")).tolist())
