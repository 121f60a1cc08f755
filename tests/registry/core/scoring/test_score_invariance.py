"""Tests that a specimen's score is bit-for-bit independent of the other specimens and of its row index."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.core.base.files import DiskFile
from registry.core.formula import namespace
from registry.core.signatures.writer import write_signature
from registry.core.specs.loader import load_spec, parse_spec
from registry.core.specs.signature import Signature
from registry.core.steps import STEP_CLASSES
from registry.core.steps.tree_structure import Split, build_tree_document
from tests.support import onnx_models
from tests.support.signature_factories import (
    NAN,
    make_cohort,
    make_formula_step,
    make_signature,
    predict_cohort,
    simulate_genes,
)

FEATURE_COUNT = 37
TABLE = simulate_genes(4, FEATURE_COUNT, seed=9) - 8
FEATURE_NAMES = list(TABLE.columns)
SKIP_MISSING = {"max_missing": 0.2, "missing": "skip"}
CENTROIDS = {"centroids": {label: TABLE.loc[index].to_dict() for index, label in enumerate("cab")}, **SKIP_MISSING}
PAIRS = list(combinations(FEATURE_NAMES[:7], 2))
STEPS = {
    "linear": {"kind": "linear", "weights": TABLE.loc[0].to_dict(), "center": TABLE.loc[1].to_dict(), **SKIP_MISSING},
    "formula": make_formula_step(
        "log(abs(G1)) * exp(G2 / 9) + abs(G3) ** 0.5 + G4 ** 3 - mean(G5, G6, G7) / log2(G8 ** 2)", **SKIP_MISSING
    ),
    "call": {"kind": "call", "column": "level", "levels": [0, 1, 2]},
    **{
        f"centroid-{method}": {"kind": "centroid", "class": "a", "method": method, **CENTROIDS}
        for method in ("pearson", "spearman", "cosine")
    },
    "nearest_centroid": {"kind": "nearest_centroid", "method": "pearson", **CENTROIDS},
    "pairs": {"kind": "pairs", "pairs": PAIRS, **SKIP_MISSING},
    "dirac": {
        "kind": "dirac",
        "templates": [[*pair, index % 2, index % 3 % 2] for index, pair in enumerate(PAIRS)],
        **SKIP_MISSING,
    },
    **{
        f"gene_set-{method}": {"kind": "gene_set", "genes": FEATURE_NAMES[:11], "method": method, **SKIP_MISSING}
        for method in ("mean", "rank", "ssgsea")
    },
    "counts": {"name": "total", "kind": "counts", "to": "log-tpm", "lengths": (TABLE.loc[2] + 20).to_dict()},
    "reference_genes": {"name": "mean", "kind": "reference_genes", "genes": FEATURE_NAMES[:5], "values": "linear"},
    "trees": {
        "kind": "trees",
        "trees": [
            build_tree_document({0: Split(name, 8.0, 1, 2, index % 2 == 0), 1: 0.1 * index, 2: -0.7})
            for index, name in enumerate(FEATURE_NAMES)
        ],
        **SKIP_MISSING,
    },
    "onnx": onnx_models.make_onnx_step(
        onnx_models.build_matmul_model(TABLE.loc[0].tolist()), FEATURE_NAMES, max_missing=0.2, missing=8
    ),
}


def make_step_signature(name):
    """Return a signature with the step `name`, followed by a score if that step only normalises."""
    is_normalization = name in ("counts", "reference_genes")
    return make_signature(STEPS[name], *[STEPS["formula"]] * is_normalization)


def simulate_specimens(specimen_count, seed):
    rng = np.random.default_rng(seed)
    data = simulate_genes(specimen_count, FEATURE_COUNT, seed).mask(
        rng.random((specimen_count, FEATURE_COUNT)) < 0.02, NAN
    )
    return data.assign(level=rng.integers(0, 3, specimen_count))


def score_specimens(signature, data):
    if signature.normalization_steps:
        data = data.abs() * 100
    return predict_cohort(signature, make_cohort(data.reset_index(drop=True))).score


def test_every_step_kind_is_covered():
    assert {step["kind"] for step in STEPS.values()} == {kind.model_fields["kind"].default for kind in STEP_CLASSES}


@pytest.mark.parametrize("name", STEPS)
def test_score_is_independent_of_other_specimens_and_order(name):
    spec = make_step_signature(name)

    # Each run of an ONNX model starts a process.
    @settings(max_examples=2 if name == "onnx" else 15)
    @given(seed=st.integers(0, 1000), other_count=st.integers(1, 70), block_cells=st.sampled_from([1 << 20, 150]))
    def check_invariance(seed, other_count, block_cells):
        specimen = simulate_specimens(1, seed)
        combined_specimens = pd.concat([specimen] * 5 + [simulate_specimens(other_count, seed + 1)], ignore_index=True)
        combined_specimens = combined_specimens.sample(frac=1, random_state=seed).sample(
            frac=1, axis=1, random_state=seed
        )
        expected = score_specimens(spec, specimen)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(namespace, "BLOCK_CELLS", 1 << 20 if name == "onnx" else block_cells)
            np.testing.assert_array_equal(
                score_specimens(spec, combined_specimens)[combined_specimens.index < 5], np.repeat(expected, 5)
            )

    check_invariance()


@pytest.mark.parametrize("name", STEPS)
def test_signature_round_trips_through_json_and_files(name, tmp_path):
    spec, data = make_step_signature(name), simulate_specimens(20, 0)
    locked_signature = parse_spec(Signature, json.loads(json.dumps(spec.to_document(), sort_keys=True)))
    assert locked_signature == spec == load_spec(Signature, DiskFile(write_signature(spec, tmp_path)))
    assert len(list(tmp_path.iterdir())) == (1 if name in ("formula", "call") else 2)
    scores = score_specimens(spec, data)
    assert len(set(scores[np.isfinite(scores)])) > 1
    np.testing.assert_array_equal(score_specimens(locked_signature, data), scores)
