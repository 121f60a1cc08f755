import shutil
import subprocess

import pytest

from registry.core.readers.gene_sets import read_genes, read_gmt
from registry.core.readers.weights import Weights, read_weights
from tests.support.file_factories import get_only_problem, make_file, parametrize_formats, write_workbook

ROWS = [["feature", "weight", "center", "scale"], ["ESR1", -0.589, 7.5, 1.25], ["HLA-A", 2.0, 2.5, 0.5]]
GLMNET_OUTPUT = """\
4 x 1 sparse Matrix of class "dgCMatrix"
                     s1
(Intercept)  1.5e-01
ESR1        -0.589
PGR          .
size mm      2.000
"""


def parse_weights(data):
    return read_weights(make_file(data))


@parametrize_formats
def test_every_format_produces_same_weights(serialize):
    expected = Weights({"ESR1": -0.589, "HLA-A": 2}, {"ESR1": 7.5, "HLA-A": 2.5}, {"ESR1": 1.25, "HLA-A": 0.5}, None)
    assert parse_weights(serialize(ROWS)) == expected


@pytest.mark.parametrize(
    "text",
    [
        GLMNET_OUTPUT,
        "".join(f"## {line}\n" for line in GLMNET_OUTPUT.splitlines()),
        "> coef(fit, s = 'lambda.min')\n" + GLMNET_OUTPUT,
        '"","lambda.min"\n"(Intercept)",0.15\n"ESR1",-0.589\n"PGR",0\n"size mm",2\n',
        '"1"\n"(Intercept)" 0.15\n"ESR1" -0.589\n"size mm" 2\n',
        "term,estimate,std.error\n(Intercept),0.15,1\nESR1,-0.589,1\nsize mm,2,1\n",
        "Gene symbol\tCox coefficient\nESR1\t−0.589\nsize mm\t2\nIntercept\t0.15\n",
        GLMNET_OUTPUT.replace("s1", ""),
        '"","s0"\n"(Intercept)",0.15\n"ESR1",-0.589\n"PGR",.\n"size mm",2\n',
        "Rank,Probeset,Regression coefficient,HR\n3,ESR1,–0.589,0.55\n7,size mm,2,7.4\n,Intercept,0.15,\n",
        "(Intercept),0.15\nESR1,-0.589\nsize mm,2\n",
    ],
)
def test_r_and_publication_coefficient_layouts_are_parsed(text):
    assert parse_weights(text) == Weights({"ESR1": -0.589, "size mm": 2}, {}, {}, 0.15)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_output_generated_by_r_is_parsed(tmp_path):
    script = """
    b <- Matrix::Matrix(c(0.15, -0.589, 0, 2), sparse = TRUE, dimnames = list(c("(Intercept)", "A", "B", "C"), "s0"))
    capture.output(print(b), file = "printed")
    write.csv(as.matrix(b), "csv"); write.csv2(as.matrix(b), "csv2"); write.table(as.matrix(b), "table")
    """
    if subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=False).returncode:
        pytest.skip("R's Matrix package is not installed")
    for name in ("printed", "csv", "csv2", "table"):
        assert parse_weights((tmp_path / name).read_bytes()) == Weights({"A": -0.589, "C": 2}, {}, {}, 0.15)


def test_glmnet_output_without_title_is_parsed():
    assert parse_weights("        s1\nESR1  -0.5\nPGR    .\n").weights == {"ESR1": -0.5}


def test_supplementary_table_with_footnotes_is_parsed():
    rows = [
        ["Table S2. Cox coefficients"],
        [],
        ["Gene symbol", "Coefficient (β)", "HR", "P"],
        ["CKM", "−0.1", 0.9, "<0.1"],
    ]
    notes = [[], ["HR, hazard ratio; CI, confidence interval."], ["* Adjusted for age"]]
    assert parse_weights(write_workbook(Table=rows + notes)).weights == {"CKM": -0.1}
    assert (
        get_only_problem(parse_weights, write_workbook(Table=[*rows, ["tumour size in mm"]])).code == "missing-weight"
    )


def test_row_numbers_are_not_features():
    assert parse_weights("No.,Entrez,coef\n1,2099,0.1\n2,5241,0.2\n").weights == {"2099": 0.1, "5241": 0.2}


def test_feature_named_weight_is_not_a_header():
    assert parse_weights("age,0.1\nweight,0.2\nsex,0.3\n").weights == {"age": 0.1, "weight": 0.2, "sex": 0.3}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (GLMNET_OUTPUT.replace("4 x 1", "900 x 1"), "incomplete-weights"),
        (GLMNET_OUTPUT.replace("4 x 1", "4 x 3"), "incomplete-weights"),
        ("gene,HR\nESR1,0.5\n", "missing-column"),
        ("gene,exp(coef)\nESR1,0.5\n", "missing-column"),
        ("weight,center\n1.5,0.5\n", "missing-column"),
        ("gene,coef,Cox coefficient\nESR1,0.5,0.6\n", "ambiguous-column"),
        ("gene,coef,beta\nESR1,0.5,0.6\n", "ambiguous-column"),
        ("Probe set ID,Gene symbol,Coefficient\n1636_g_at,ABL1,0.5\n", "ambiguous-column"),
        ("Gene,Affymetrix ID,beta\nABL1,1636_g_at,0.5\n", "ambiguous-column"),
        ("feature,weight,mean,sd\nESR1,0.5,7,2\n", "ambiguous-column"),
        ("feature,weight\nESR1,0.5\nESR1,0.6\n", "repeated-feature"),
        ("feature,weight\nESR1,\nPGR,1\n", "missing-weight"),
        ("feature,weight\nESR1,.\nPGR,1\n", "missing-weight"),
        ("feature,weight,center\nESR1,1,\nPGR,1,2\n", "missing-weight"),
        ("feature,weight\n2-Sep,0.5\n", "date-for-gene"),
        ("feature,weight\n(Intercept),0.5\nESR1,0\n", "no-weights"),
    ],
)
def test_ambiguous_or_invalid_weights_are_rejected(text, code):
    assert get_only_problem(parse_weights, text).code == code


def test_read_gmt_parses_sets_and_rejects_invalid_lines():
    text = 'ONE\thttp://example.org\tA\tB\tA\t\r\nTWO\t\t"C"\n'
    assert read_gmt(make_file(text)) == {"ONE": ("A", "B"), "TWO": ("C",)}
    assert get_only_problem(read_gmt, make_file("ONE A B\n")).line == 1
    assert get_only_problem(read_gmt, make_file("ONE\t\tA\nONE\t\tB\n")).code == "repeated-gene-set"


@pytest.mark.parametrize(
    "data",
    [
        "ESR1\nPGR\n\nAR\n",
        "ESR1, PGR, AR\n",
        "# prior list\nGene\nESR1\nPGR\nAR\nAR",
        '"","x"\n"1","ESR1"\n"2","PGR"\n"3","AR"\n',
        '"x"\n"1" "ESR1"\n"2" "PGR"\n"3" "AR"\n',
        write_workbook(Genes=[["rank", "symbol"], [1, "ESR1"], [2, "PGR"], [3, "AR"]]),
    ],
    ids=range(6),
)
def test_read_genes_accepts_each_list_layout(data):
    assert read_genes(make_file(data)) == ("ESR1", "PGR", "AR")
