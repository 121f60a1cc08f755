"""Tests on simulated files in the layouts that assay software and spreadsheets export."""

import io
import lzma
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from openpyxl import Workbook

from registry.core.base.errors import InputError
from registry.core.readers import streams
from registry.core.readers.header_detection import find_grid, open_source
from registry.core.readers.matrices import read_matrix
from registry.core.readers.name_matching import ExpectedNames
from registry.core.readers.tables import Table, read_table
from tests.support.file_factories import get_only_problem, make_file, write_workbook

IDS = ["S1", "S2"]
FEATURE_COUNTS = (
    '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"\n'
    "Geneid\tChr\tStart\tEnd\tStrand\tLength\t{}\t{}\nESR1\t6\t10\t90\t+\t81\t1\t3\nPGR\t11\t5\t50\t-\t46\t2\t4\n"
)
EXPORTS = {
    "featureCounts": FEATURE_COUNTS.format(*IDS),
    "HTSeq": "gene,S1,S2\nESR1,1,3\nPGR,2,4\n__no_feature,9,9\n__too_low_aQual,9,9\n",
    "transposed HTSeq": "id,ESR1,PGR,X__ambiguous\nS1,1,2,9\nS2,3,4,9\n",
    "STAR": "gene,gene_type,S1,S2\nN_unmapped,,9,9\nN_noFeature,,9,9\nESR1,coding,1,3\nPGR,coding,2,4\n",
    "Illumina": "ID_REF,S1,Detection Pval,S2,Detection Pval\nESR1,1,0.1,3,0.1\nPGR,2,0.1,4,0.1\n",
    "NanoString": "Code Class,Name,Accession,S1,S2\nEndogenous,ESR1,NM_1,1,3\nHousekeeping,PGR,NM_2,2,4\n",
    "interior text": "id,ESR1,note,PGR\nS1,1,first run,2\nS2,3,repeated,4\n",
    "Olink": (
        "NPX data,,,\nPanel,Onc,Onc,Onc\nAssay,ESR1,PGR,QC Deviation\nUniprot ID,P1,P2,\nOlinkID,OID1,OID2,\n,,,\n"
        "S1,1,2,0.1\nS2,3,4,0.2\nLOD,0.5,0.5,\nMissing Data freq.,0%,0%,\n"
    ),
}


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
@pytest.mark.parametrize("options", [{"ids": IDS}, {"features": ["ESR1", "PGR"]}], ids=["by-ids", "by-features"])
def test_only_specimens_and_features_are_read(text, options):
    measurements = read_matrix(make_file(text), **options)
    assert (measurements.specimens, measurements.features) == (("S1", "S2"), ("ESR1", "PGR"))
    assert measurements.values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("name", "expected"), [("featureCounts", "'Length'"), ("HTSeq", "features: 2."), ("interior text", "'note'")]
)
def test_skipped_content_is_reported(name, expected):
    (note,) = read_matrix(make_file(EXPORTS[name]), ids=IDS).notes
    assert expected in note


def test_note_omits_the_header_of_a_skipped_specimen():
    (note,) = read_matrix(make_file("gene,S1,secret,S2\nESR1,1,failed,3\nPGR,2,failed,4\n"), ids=IDS).notes
    assert note.endswith("quality metrics: 1.")


@pytest.mark.parametrize(
    "template", ["/data/{}.sorted.bam", "{}_Aligned.sortedByCoord.out.bam", "{}/accepted_hits.bam"]
)
def test_specimen_ids_are_matched_to_file_names(template):
    text = FEATURE_COUNTS.format(*map(template.format, IDS))
    assert read_matrix(make_file(text), ids=IDS).values.tolist() == [[1, 2], [3, 4]]


def test_sample_barcode_matches_its_aliquot():
    text = "gene,TCGA-ZZ-0001-11A-01R-0000-07,TCGA-ZZ-0001-01A-01R-0000-07\nESR1,1,2\n"
    assert read_matrix(make_file(text), ids=["TCGA-ZZ-0001-01A"]).values.tolist() == [[2]]


@pytest.mark.parametrize(
    "text",
    [
        'gene,control,S1,control,S2\nESR1,<LOD,1,"1,000",3\nPGR,5,2,5,4\n',
        "id,ESR1,PGR\ncontrol,<LOD,5\nS1,1,2\ncontrol,5,5\nS2,3,4\n",
    ],
)
def test_unused_specimens_are_not_validated(text):
    assert read_matrix(make_file(text), ids=IDS).values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("word", ["Undetermined", "failed"])
def test_mostly_failed_last_column_requires_a_substitution(word):
    file = make_file(
        f"id;ESR1;PGR\nS1;1,5;{word}\nS2;-999;{word.upper()}\nS3;0;30,5\nS4;1;{word}\n".replace("FAILED", word)
    )
    ids = ["S1", "S2", "S3"]
    with pytest.raises(InputError, match="feature_substitutions"):
        read_matrix(file, ids=ids)
    measurements = read_matrix(file, ids=ids, substitutions={word: 0, "-999.0": "missing", "0": 0.25})
    np.testing.assert_array_equal(measurements.values, [[1.5, 0], [np.nan, 0], [0.25, 30.5]])


@pytest.mark.parametrize("separator", [" ", "."])
def test_prefix_selects_one_block_of_columns(separator):
    header = "Protein IDs,Intensity S1,Intensity S2,Type S1,LFQ intensity S2,LFQ intensity S1,id".replace(
        " ", separator
    )
    file = make_file(f"{header}\nP1,9,9,By MS/MS,3,1,0\nREV__P2,9,9,By matching,9,9,1\n")
    measurements = read_matrix(file, ids=IDS, prefix="LFQ intensity ")
    assert (measurements.features, measurements.values.tolist()) == (("P1",), [[1], [3]])
    assert read_matrix(file, ids=IDS, prefix="Intensity").values.tolist() == [[9], [9]]
    assert "features_prefix" in get_only_problem(read_matrix, file, ids=IDS).mend
    assert get_only_problem(read_matrix, file, ids=IDS, prefix="iBAQ ").code == "missing-column"


@pytest.mark.parametrize(("other_value", "expected"), [(-3, np.nan), (-500, -666)])
def test_gct_code_is_missing_unless_other_values_are_as_low(other_value, expected):
    text = f"#1.2\n1\t2\nName\tDescription\tS1\tS2\nESR1\tna\t-666\t{other_value}\n"
    np.testing.assert_array_equal(read_matrix(make_file(text), ids=IDS).values, [[expected], [other_value]])


@pytest.mark.parametrize("token", ["'--", "--", ".a", ".Z", "[Completed]", "Not Available", "not reported", "#NULL!"])
def test_format_tokens_are_missing(token):
    assert np.isnan(read_table(make_file(f"id,x\na,1\nb,{token}\n")).read_numbers("x")[1])


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_declared_encoding_is_used_without_fallback(encoding):
    text = "id,site\na,Köln\n"
    assert read_table(make_file(lzma.compress(text.encode(encoding))), encoding=encoding).get_cells("site") == ["Köln"]
    assert get_only_problem(read_table, make_file(text.encode("utf-8-sig")), encoding=encoding).code == "wrong-encoding"


def test_merged_cells_are_filled_except_for_titles_and_footnotes():
    sheet = (workbook := Workbook()).active
    rows = [["Table 1"], ["id", "site", "Tumour"], [None, None, "size"], ["a", "North", 1], ["b", None, 2], []]
    for row in [*rows, ["c", None, 3], ["Sizes are in mm, at surgery."]]:
        sheet.append([None, *row])
    for cells in ("B1:D1", "B2:B3", "C2:C3", "C4:C6", "B8:D8"):
        sheet.merge_cells(cells)
    workbook.save(buffer := io.BytesIO())
    table = read_table(make_file(buffer.getvalue()), ["id", "site"])
    assert (table.get_cells("id"), table.get_cells("site")) == (["a", "b", "c"], ["North", "North", ""])


def write_formula_workbook(result):
    """Return a workbook with a formula in C2, whose stored `result` is an XML element."""
    data = write_workbook(Notes=[["Read me"]], Data=[["id", "x", "y"], ["S1", 1, "=B2*2"], ["S2", 2, 4]])
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"<v></v>", result).replace(b"<v/>", result))
    return make_file(buffer.getvalue())


@pytest.mark.parametrize("result", [b"", b"<v/>", b"<v>0</v>"])
def test_formula_without_a_result_is_rejected_only_if_used(result):
    file = write_formula_workbook(result)
    table = read_table(file, ["id"])
    assert table.read_numbers("x").tolist() == [1, 2]
    for problem in (get_only_problem(table.read_numbers, "y"), get_only_problem(read_matrix, file, ids=IDS)):
        assert (problem.code, problem.line) == ("uncalculated-formula", 2)


def test_formula_with_a_result_is_read():
    assert read_table(write_formula_workbook(b"<v>2</v>"), ["id"]).read_numbers("y").tolist() == [2, 4]


def describe_table(text, *, uses_blocks):
    try:
        with open_source(make_file(text), expected := ExpectedNames(["a", "b", "c"])) as source:
            table = Table(find_grid(source if uses_blocks else replace(source, delimited_lines=None), expected))
    except InputError as error:
        return error.problems
    return table.lines.tolist(), [table.get_cells(name) for name in "abc"]


def test_block_parser_agrees_with_row_reader(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_CHARACTERS", 30)
    cells = ["1", "x", "", " y ", '"q"', '"u,v"', '"a ""b"""', '""', "\u200bö", '"two\nlines"', '"big" one', '5"']
    lines = ["", ",,", '" ", ,', "1,2", "1,2,3,", '"Times are in days, from surgery.",,']
    rng = np.random.default_rng(1)
    for _ in range(150):
        rows = [",".join(rng.choice(cells[: rng.integers(1, len(cells) + 1)], 3)) for _ in range(rng.integers(1, 12))]
        rows.insert(rng.integers(len(rows) + 1), rng.choice(lines))
        text = "\n".join(["a,b,c", "1,2,3", *rows])
        assert describe_table(text, uses_blocks=True) == describe_table(text, uses_blocks=False), text
