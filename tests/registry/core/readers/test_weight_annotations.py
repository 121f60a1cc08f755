"""Tests that the other columns of a weights table decide how it is read."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from registry.core.readers.weights import read_weights
from tests.support.file_factories import get_only_problem, make_file

COEFFICIENTS, STANDARD_ERRORS = np.array([0.6, 0.55, 0.21, 1.3]), np.array([0.2, 0.25, 0.15, 0.4])
Z = COEFFICIENTS / STANDARD_ERRORS
P = 2 * stats.norm.sf(Z)
RATIOS, LOWER, UPPER = (np.exp(COEFFICIENTS + factor * STANDARD_ERRORS) for factor in (0, -1.96, 1.96))
PGS_FILE = """\
###PGS CATALOG SCORING FILE
#format_version=2.0
#weight_type=beta
rsID\tchr_name\teffect_allele\teffect_weight\tis_dominant\tis_recessive
rs1\t1\tA\t0.1\tFalse\t
rs2\t2\tG\t-0.2\tFalse\tFalse
"""


def parse_weights(text):
    return read_weights(make_file(text)).weights


def format_table(estimates, columns):
    return pd.DataFrame({"term": list("ABCD"), "estimate": estimates} | columns).round(3).to_csv(index=False)


@pytest.mark.parametrize(
    "columns",
    [
        {"std.error": STANDARD_ERRORS, "statistic": Z},
        {"std.error": STANDARD_ERRORS, "p.value": P},
        {"S.E.": STANDARD_ERRORS, "Wald": Z**2},
        {"Std. err.": STANDARD_ERRORS * RATIOS, "z": Z},
        {"conf.low": LOWER, "conf.high": UPPER},
        {"95% CI": [f"{lower:.2f}–{upper:.2f}" for lower, upper in zip(LOWER, UPPER, strict=True)], "P": P},
        {"Hazard ratio": RATIOS},
    ],
    ids=" ".join,
)
def test_ratios_are_rejected_and_their_logarithms_are_read(columns):
    assert get_only_problem(parse_weights, format_table(RATIOS, columns)).code == "ratio-as-weight"
    assert list(parse_weights(format_table(COEFFICIENTS, columns)).values()) == COEFFICIENTS.tolist()


def test_positive_coefficients_with_their_own_interval_are_read():
    columns = {"conf.low": np.log(LOWER), "conf.high": np.log(UPPER), "p.value": P}
    assert list(parse_weights(format_table(COEFFICIENTS, columns)).values()) == COEFFICIENTS.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "Tissue,Protein,Coefficient\nBreast,rs1,0.1\nBreast,rs2,-0.2\n",
        "Pathway,Analyte,Coefficient\nImmune,rs1,0.1\nStromal,rs2,-0.2\n",
        "Panel,Coefficient,Marker name\nA,0.1,rs1\nA,-0.2,rs2\n",
        "Module,Target,beta\nM1,rs1,0.1\nM1,rs2,-0.2\n",
        "symbol,group,weight\nrs1,GOI,0.1\nACTB,REFERENCE,NA\nrs2,GOI,-0.2\n",
        "gene,weight,housekeeping\nrs1,0.1,no\nrs2,-0.2,no\nACTB,,yes\n",
        "gene,weight,direction,transform\nrs1,0.1,up,none\nrs2,-0.2,down,\n",
        PGS_FILE,
    ],
    ids=range(8),
)
def test_labels_and_reference_genes_are_skipped(text):
    assert parse_weights(text) == {"rs1": 0.1, "rs2": -0.2}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (PGS_FILE.replace("0.1\tFalse", "0.1\tTrue"), "unsupported-column"),
        (PGS_FILE.replace("False\tFalse", "False\tTRUE"), "unsupported-column"),
        (PGS_FILE.replace("=beta", "=OR"), "ratio-as-weight"),
        ("rsID,effect_weight,weight_type\nrs1,1.1,Odds Ratio\n", "ratio-as-weight"),
        ("gene,weight,transform\nA,0.1,log2\nB,0.2,\n", "unsupported-column"),
        ("gene,weight,cut-off\nA,0.1,7.5\nB,0.2,3\n", "unsupported-column"),
        ("gene,weight,direction\nA,0.1,up\nB,0.2,down\n", "unsupported-column"),
        ("y.level,term,estimate\nII,A,0.1\nIII,B,-0.2\n", "several-models"),
        ("gene,weight,train_mean\nA,0.1,7\n", "ambiguous-column"),
        ("gene,group,weight\nA,invasion,0.1\nB,invasion,\nACTB,reference,\n", "missing-weight"),
    ],
    ids=range(10),
)
def test_column_that_changes_the_model_is_rejected(text, code):
    assert get_only_problem(parse_weights, text).code == code
