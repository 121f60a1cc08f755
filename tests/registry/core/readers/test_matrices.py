import numpy as np
import pytest

from registry.core.readers.matrices import read_matrix
from tests.support.file_factories import (
    collect_problems,
    get_only_problem,
    make_file,
    parametrize_formats,
    write_delimited,
)

ROWS = [
    ["gene", "001", "01", "1E5", "NA"],
    ["ESR1", 7.25, 8.5, -0.125, 1234.5],
    ["HLA-A", 1.5, None, 2.75, 3.125],
    ["219340_s_at", 10.5, 11.25, 12.0, 9.75],
]
IDS = ["NA", "failed", "001", "1E5", "01"]
GENES = ("ESR1", "HLA-A", "219340_s_at")
VALUES = np.array([[1234.5, 3.125, 9.75], [np.nan] * 3, [7.25, 1.5, 10.5], [-0.125, 2.75, 12], [8.5, np.nan, 11.25]])


def parse_matrix(data, **options):
    return read_matrix(make_file(data), **options)


@parametrize_formats
@pytest.mark.parametrize(
    "rows", [ROWS, [list(row) for row in zip(*ROWS, strict=True)]], ids=["specimens-in-columns", "specimens-in-rows"]
)
def test_matrix_is_joined_by_id_in_every_format_and_orientation(serialize, rows):
    measurements = parse_matrix(serialize(rows), ids=IDS)
    np.testing.assert_array_equal(measurements.values[:, [measurements.features.index(gene) for gene in GENES]], VALUES)
    assert len(measurements.features) == 3
    assert measurements.assayed.tolist() == [True, False, True, True, True]
    assert measurements.values.flags.c_contiguous


@pytest.mark.parametrize(
    "rows", [ROWS, list(zip(*ROWS, strict=True))], ids=["specimens-in-columns", "specimens-in-rows"]
)
def test_orientation_is_detected_from_features(rows):
    measurements = parse_matrix(write_delimited(rows), features=["ESR1"])
    assert (measurements.specimens, measurements.features) == (("001", "01", "1E5", "NA"), GENES)
    assert measurements.values[:, 0].tolist() == [7.25, 8.5, -0.125, 1234.5]


@pytest.mark.parametrize("specimens_in_rows", [False, True])
def test_multi_block_matrix_is_stored_in_requested_order(specimens_in_rows):
    rng = np.random.default_rng(1)
    feature_values = rng.normal(size=(300, 400))
    ids, genes = [f"S{index}" for index in range(300)], [f"G{index}" for index in range(400)]
    rows = [["", *genes], *([name, *row] for name, row in zip(ids, feature_values.tolist(), strict=True))]
    order = rng.permutation(300)[:250]
    measurements = parse_matrix(
        write_delimited(rows if specimens_in_rows else zip(*rows, strict=True)), ids=[ids[index] for index in order]
    )
    np.testing.assert_array_equal(measurements.values, feature_values[order])
    assert "50 of the matrix's specimens" in measurements.notes[0]


def test_r_mangled_ids_are_matched_and_reported():
    measurements = parse_matrix(
        '"X001" "TCGA.A1.01" "NA."\n"ESR1" 1 2 3\n"PGR" 4 5 6\n', ids=["NA", "TCGA-A1-01", "001"]
    )
    assert measurements.values.tolist() == [[3, 6], [2, 5], [1, 4]]
    assert "3 specimen ids" in measurements.notes[0]


@pytest.mark.parametrize("header", ["id", "animal"])
def test_row_numbers_are_not_used_as_ids(header):
    measurements = parse_matrix(
        f'"","{header}","ESR1"\n"1",3,0.3\n"2",1,0.1\n"3",2,0.2\n', ids=["1", "2", "3"], id_column=header
    )
    assert (measurements.features, measurements.values.tolist()) == (("ESR1",), [[0.1], [0.2], [0.3]])


def test_numeric_feature_names_do_not_transpose_matrix():
    rows = [["entrez", "2", "1"], *([str(gene), gene, 3] for gene in range(1, 50))]
    measurements = parse_matrix(write_delimited(rows), ids=["1", "2", "3"])
    assert measurements.values[:2, 4].tolist() == [3, 5]
    assert len(measurements.features) == 49


def make_numbered_matrix(specimen_count, feature_count):
    return write_delimited(
        [["id", *(f"X{index}" for index in range(1, feature_count + 1))]]
        + [[index + 1] + [0.5] * feature_count for index in range(specimen_count)]
    )


@pytest.mark.parametrize("shape", [(30, 60), (60, 30), (30, 30)])
def test_numeric_specimen_ids_do_not_match_x_prefixed_features(shape):
    ids = [str(index + 1) for index in range(shape[0])]
    for options in ({"ids": ids}, {"features": ["X1", "X2"]}):
        measurements = parse_matrix(make_numbered_matrix(*shape), **options)
        assert (list(measurements.specimens), measurements.features[0]) == (ids, "X1")


def test_r_mangled_ids_do_not_match_numeric_features():
    assert parse_matrix(
        '"","X1","X2"\n' + "".join(f"{index},5,6\n" for index in range(1, 6)), ids=["1", "2"]
    ).values.shape == (2, 5)


def test_trailing_id_column_and_empty_columns_are_accepted():
    assert parse_matrix("ESR1,PGR,id\n1,2,a\n3,4,b\n", ids=["a", "b"]).features == ("ESR1", "PGR")
    assert parse_matrix("gene,a,,,b\nESR1,1,,,2\n", ids=["a", "b"]).values.tolist() == [[1], [2]]


def test_requested_feature_named_total_is_not_a_footer():
    assert parse_matrix("item,a,b\nfree,1,2\ntotal,3,4\n", features=["total"]).features == ("free", "total")


def test_feature_annotation_columns_are_skipped():
    text = "Hugo_Symbol\tEntrez_Gene_Id\ta\tb\tNote\nESR1\t2099\t1\t2\tkept\nPGR\t5241\t3\t4\t\n"
    assert parse_matrix(text, features=["PGR"]).values.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    "text",
    [
        "Table 1, expression, log2\nSource: our lab\ngene,a,b\nG,1,2\nH,3,4\n",
        "group,tumour,normal\ngene,a,b\nG,1,2\nH,3,4\n",
        ",,\n,gene,a,b\n,G,1,2\n,H,3,4\n",
    ],
)
def test_header_is_detected_above_first_numeric_row(text):
    measurements = parse_matrix(text, ids=["a", "b"])
    assert (measurements.features, measurements.values.tolist()) == (("G", "H"), [[1, 3], [2, 4]])


def test_tcga_patient_barcode_matches_only_primary_tumour():
    text = "gene,TCGA-A1-A0SK-11,TCGA-A1-A0SK-01A,TCGA-A2-A04P-11\nESR1,1,2,3\n"
    np.testing.assert_array_equal(parse_matrix(text, ids=["TCGA-A1-A0SK", "TCGA-A2-A04P"]).values, [[2], [np.nan]])


def test_invalid_cells_are_reported_with_line_and_column():
    problems = collect_problems(parse_matrix, "gene,a,b\nESR1,1,<LOD\nPGR,2,3\nAR,-Inf,4\n", ids=["a", "b"])
    assert [(problem.line, problem.detail) for problem in problems] == [
        (2, "Found '<LOD' under 'b'."),
        (4, "Found '-Inf' under 'a'."),
    ]


@pytest.mark.parametrize(
    ("text", "ids", "code"),
    [
        ("gene,a,a\nESR1,1,2\n", ["a"], "repeated-id"),
        ("id,ESR1\na,1\nb,2\na,3\n", ["a", "b"], "repeated-id"),
        ("gene,c,d\nESR1,1,2\n", ["a", "b"], "no-shared-specimens"),
        ("gene,99,100\nESR1,1,2\n", ["099", "100"], "altered-id"),
        ("gene,S_1,S-2\nESR1,1,2\n", ["S-1", "S-2"], "altered-id"),
        (",1,2\n1,5,6\n2,7,8\n", ["1", "2"], "ambiguous-orientation"),
        ("a,b\n1.5,2\n3,4\n", ["a", "b"], "not-a-matrix"),
        ("gene,a,b\nESR1,1,failed\nPGR,2,failed\n", ["a", "b"], "not-a-number"),
        ("gene,a,b\nid,count,count\nESR1,1,2\nPGR,3,4\n", ["a", "b"], "not-a-number"),
        ("id,ESR1,PGR\na,1,<LOD\nb,2,<LOD\n", ["a", "b"], "not-a-number"),
        ("gene,a,b\nESR1,1,2\nPGR,3\n", ["a", "b"], "ragged-row"),
        ("a,b,\nESR1,1,2\nPGR,3,4\n", ["a", "b"], "ambiguous-header"),
        ("gene,a,b\nESR1,1,2\nPGR,3,4\nTotal,4,6\n", ["a", "b"], "footer"),
        ("gene\ta\tb\nESR1\t1,234\t12\n", ["a", "b"], "ambiguous-number"),
    ],
)
def test_ambiguous_or_malformed_matrix_is_rejected(text, ids, code):
    assert {problem.code for problem in collect_problems(parse_matrix, text, ids=ids)} == {code}


def test_redacted_problem_omits_ids():
    problem = get_only_problem(parse_matrix, "gene,secret,secret\nESR1,1,2\n", ids=["secret"])
    assert "secret" in str(problem)
    assert "secret" not in str(problem.redact_row_details())
