"""Signatures modelled on two published assays (Oncotype DX and PAM50), checked on simulated specimens."""

from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support.signature_factories import (
    load_signature_files,
    make_cohort,
    make_formula_step,
    make_signature,
    predict_cohort,
    simulate_genes,
)

REFERENCE_GENES = ["ACTB", "GAPDH", "RPLP0", "GUSB", "TFRC"]
PROLIFERATION_GENES = ["BIRC5", "MKI67", "MYBL2", "CCNB1", "AURKA"]
CANCER_GENES = [
    "GRB7",
    "ERBB2",
    "ESR1",
    "PGR",
    "BCL2",
    "SCUBE2",
    *PROLIFERATION_GENES,
    "CTSV",
    "MMP11",
    "CD68",
    "GSTM1",
    "BAG1",
]


def compute_recurrence_score(cycles):
    baseline = fmean(cycles[gene] for gene in REFERENCE_GENES)
    expression = {gene: min(max(baseline - cycles[gene] + 10, 0), 15) for gene in CANCER_GENES}
    her2 = max(8, 0.9 * expression["GRB7"] + 0.1 * expression["ERBB2"])
    oestrogen = (0.8 * expression["ESR1"] + 1.2 * expression["PGR"] + expression["BCL2"] + expression["SCUBE2"]) / 4
    proliferation = max(6.5, fmean(expression[gene] for gene in PROLIFERATION_GENES))
    invasion = (expression["CTSV"] + expression["MMP11"]) / 2
    unscaled_score = 0.47 * her2 - 0.34 * oestrogen + 1.04 * proliferation + 0.1 * invasion
    unscaled_score += 0.05 * expression["CD68"] - 0.08 * expression["GSTM1"] - 0.07 * expression["BAG1"]
    return min(max(round(20 * (unscaled_score - 6.7)), 0), 100)


def test_oncotype_dx_style_score_matches_formula():
    weights = {"her2": 0.47, "oestrogen": -0.34, "proliferation": 1.04, "invasion": 0.1}
    spec = make_signature(
        {"name": "baseline", "kind": "gene_set", "genes": REFERENCE_GENES, "method": "mean"},
        *(make_formula_step(f"clip(baseline - {gene} + 10, 0, 15)", name=gene) for gene in CANCER_GENES),
        make_formula_step("max(0.9 * GRB7 + 0.1 * ERBB2, 8)", name="her2"),
        make_formula_step("(0.8 * ESR1 + 1.2 * PGR + BCL2 + SCUBE2) / 4", name="oestrogen"),
        make_formula_step(f"max(mean({', '.join(PROLIFERATION_GENES)}), 6.5)", name="proliferation"),
        make_formula_step("mean(CTSV, MMP11)", name="invasion"),
        {"name": "unscaled", "kind": "linear", "weights": weights | {"CD68": 0.05, "GSTM1": -0.08, "BAG1": -0.07}},
        make_formula_step("clip(round(20 * (unscaled - 6.7)), 0, 100)"),
        groups={"cuts": [18, 31], "labels": ["low", "intermediate", "high"]},
    )
    cycles = pd.DataFrame(np.random.default_rng(0).normal(28, 3.5, (1000, 21)), columns=REFERENCE_GENES + CANCER_GENES)
    cycles[REFERENCE_GENES] -= 3
    expected = [compute_recurrence_score(row) for row in cycles.to_dict("records")]
    prediction = predict_cohort(spec, make_cohort(cycles))
    assert {0, 17, 18, 30, 31, 100} <= set(expected)
    assert prediction.score.tolist() == expected
    assert prediction.group.tolist() == [0 if score < 18 else 1 if score < 31 else 2 for score in expected]


def test_pam50_style_signature_computes_subtype_and_risk_of_recurrence(tmp_path):
    classes = ["Basal", "Her2", "LumA", "LumB", "Normal"]
    table = (
        (simulate_genes(5, 50, seed=1) - 8)
        .T.set_axis(classes, axis=1)
        .assign(center=simulate_genes(1, 50, seed=2).loc[0])
    )
    data = simulate_genes(60, 50, seed=3) + table[classes * 12].T.to_numpy() / 2
    weights = {"Basal": 0.05, "Her2": 0.12, "LumA": -0.34, "LumB": 0.23}
    centroid_options = {"centroids": "centroids.csv", "method": "spearman"}
    spec = load_signature_files(
        tmp_path,
        {"name": "subtype", "kind": "nearest_centroid", **centroid_options},
        *({"name": label, "kind": "centroid", "class": label, **centroid_options} for label in weights),
        {"kind": "linear", "weights": weights},
        groups={"by": "subtype", "reference": "LumA"},
        files={"centroids.csv": table.to_csv(index_label="feature")},
    )
    correlation_matrix = stats.spearmanr(np.vstack([table[classes].T, data - table["center"]]), axis=1).statistic
    correlations = pd.DataFrame(correlation_matrix[5:, :5], columns=classes)
    prediction = predict_cohort(spec, make_cohort(data))
    assert spec.group_labels == ("LumA", "Basal", "Her2", "LumB", "Normal")
    assert [spec.group_labels[index] for index in prediction.group] == correlations.idxmax(axis=1).tolist()
    assert len(set(prediction.group)) == 5
    assert prediction.score == pytest.approx(correlations[list(weights)] @ pd.Series(weights))
