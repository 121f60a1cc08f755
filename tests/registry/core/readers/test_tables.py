import datetime
import gzip

import numpy as np
import pytest

from registry.core.readers.tables import read_table
from tests.support.file_factories import get_only_problem, make_file, parametrize_formats, write_workbook

ROWS = [
    ["id", "size mm", "site", "days"],
    ["001", 12.5, "Łódź", 1200],
    ["01", None, "北京", 30],
    ["1E5", -0.125, "None", 4],
    ["NA", 1234.5, "St Mary's", 5],
]


def parse_table(text, expect=()):
    return read_table(make_file(text), expect)


def parse_column(*cells, separator=";"):
    return parse_table("".join(f"x{separator}{cell}\n" for cell in ("value", *cells))).read_numbers("value")


@parametrize_formats
def test_every_format_produces_same_table(serialize):
    table = parse_table(serialize(ROWS), ROWS[0])
    assert table.get_cells("id") == ["001", "01", "1E5", "NA"]
    assert table.get_cells("site") == ["Łódź", "北京", "None", "St Mary's"]
    np.testing.assert_array_equal(table.read_numbers("size mm"), [12.5, np.nan, -0.125, 1234.5])
    assert table.read_numbers("days").tolist() == [1200, 30, 4, 5]


@pytest.mark.parametrize("token", ["NA", "N/A", "n/a", "[Not Available]", ".", "", "NaN", "null", "#N/A", " NA "])
def test_missing_value_tokens_parse_as_nan(token):
    np.testing.assert_array_equal(parse_column("1", token), [1, np.nan])


@pytest.mark.parametrize(
    "cell", ["<0.5", "high", "None", "12%", "1_000", "inf", "1e999", "-nan", "0x10", "1.234,5", "1 234", "#DIV/0!", "-"]
)
def test_non_numeric_cell_is_reported_with_line_number(cell):
    problem = get_only_problem(parse_column, "1", cell)
    assert (problem.code, problem.line) == ("not-a-number", 3)
    assert repr(cell) in problem.detail


def test_all_missing_column_parses_as_nan():
    np.testing.assert_array_equal(parse_column(""), [np.nan])
    np.testing.assert_array_equal(parse_column("", "", ""), [np.nan] * 3)


def test_signs_and_exponents_are_parsed():
    assert parse_column("+1", "−2,5", "–3", "1,5E-3", ",5").tolist() == [1, -2.5, -3, 0.0015, 0.5]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(("1,234", "87"), "\t"), (("1.234", "87"), ";"), (("1,5", "2.5"), ";"), (('"1,234"',), ",")],
)
def test_possible_thousands_separator_is_rejected(cells, separator):
    assert get_only_problem(parse_column, *cells, separator=separator).code == "ambiguous-number"


def test_decimal_separator_is_inferred_from_other_columns():
    assert parse_table("a\tb\n1,234\t0,5\n").read_numbers("a").tolist() == [1.234]
    assert parse_table("a;b\n1.234;0.5\n").read_numbers("a").tolist() == [1.234]
    assert get_only_problem(parse_table("a\tb\n1.234\t0,5\n").read_numbers, "a").code == "ambiguous-number"


def test_line_numbers_include_titles_and_multiline_cells():
    table = parse_table('Title\n\nid,note\na,"one\ntwo, ""three"""\nb,5" wide\n')
    assert table.lines.tolist() == [4, 6]
    assert table.get_cells("note") == ['one two, "three"', '5" wide']


@pytest.mark.parametrize(
    "text",
    [
        'id\tnote\tx\na\t"big" one\t1\nb\tsmall\t2\n',
        'id,note,x\na,"big" one,1\nb,small,2\n',
        '"id" "note" "x"\n"1" "a" "\\"big\\" one" 1\n"2" "b" "small" 2\n',
    ],
    ids=["tabs", "commas", "write.table"],
)
def test_embedded_quotes_are_preserved(text):
    table = parse_table(text, ["id", "x"])
    assert (table.get_cells("id"), table.get_cells("note")) == (["a", "b"], ['"big" one', "small"])


def test_excel_line_numbers_equal_sheet_row_numbers():
    assert parse_table(write_workbook(Data=[[], [], ["id", "x"], ["a", 1], [], ["b", 2]])).lines.tolist() == [4, 6]


def test_excel_cell_types_are_converted_to_text():
    cells = [7, 0.1, True, datetime.date(2024, 3, 1), datetime.datetime.fromisoformat("2024-03-01 09:30"), "007"]
    table = parse_table(write_workbook(Data=[list("abcdef"), cells]))
    assert [table.get_cells(name)[0] for name in "abcdef"] == [
        "7",
        "0.1",
        "TRUE",
        "2024-03-01",
        "2024-03-01 09:30:00",
        "007",
    ]


def test_excel_error_cell_is_not_a_missing_value():
    assert (
        "#DIV/0!"
        in get_only_problem(parse_table(write_workbook(Data=[["id", "x"], ["a", "#DIV/0!"]])).read_numbers, "x").detail
    )


def test_ambiguous_sheets_require_sheet_name():
    workbook_file = make_file(write_workbook(Training=[["id", "x"], ["a", 1]], Validation=[["id", "x"], ["b", 2]]))
    assert get_only_problem(read_table, workbook_file, ["id", "x"]).code == "ambiguous-sheet"
    assert read_table(workbook_file, ["id", "x"], "validation").get_cells("id") == ["b"]
    assert "Validation" in get_only_problem(read_table, workbook_file, ["id"], "Validaton").detail


def test_largest_sheet_is_selected_without_expected_names():
    assert parse_table(write_workbook(Notes=[["Read me"]], Data=[["id", "x"], ["a", 1]])).get_cells("id") == ["a"]


def test_only_trailing_footnotes_are_skipped():
    note = '"Times are in days, from surgery.",\n'
    assert parse_table(f"id,x\na,1\n{note}b,2\n{note}{note}").lines.tolist() == [2, 3, 4]


def test_r_mangled_column_names_are_matched():
    assert parse_table("size.mm,X5.year\n1,2\n").read_numbers("5 year").tolist() == [2]


def test_unicode_cells_are_normalized():
    assert parse_table("id,site\n\u200ba,Ko\u0308ln\n").get_cells("site") == ["Köln"]


def test_duplicate_column_raises_only_on_access():
    table = parse_table("id,age,age\na,1,2\n")
    assert table.get_cells("id") == ["a"]
    assert get_only_problem(table.read_numbers, "age").code == "repeated-column"


def test_missing_column_error_suggests_closest_match():
    assert "'rfs_days'" in get_only_problem(parse_table("id,rfs_days\na,1\n").read_numbers, "rfs_day").detail


@pytest.mark.parametrize(
    ("data", "code", "line"),
    [
        ("", "empty-table", None),
        ("id,age\n", "empty-table", 1),
        ("id,age,sex\na,1,F\nb,2\nc,3,M\n", "ragged-row", 3),
        ("id,age,sex\na,1,F\nb,2,5,M\nc,3,M\n", "ragged-row", 3),
        ('id,note\na,"open\nb,x\nc,y\n', "bad-quotes", 2),
        ('id,note\na,"open\nb,x\nc,"again\n', "bad-quotes", 2),
        ("age,size,\na,1,2\nb,3,4\n", "ambiguous-header", 1),
        ("id,site\na,Köln\n".encode("cp1252"), "not-utf-8", None),
        ("id,site\na,b\n".encode("utf-16"), "not-utf-8", None),
        ("id,site\na,b\n".encode("utf-16-le"), "not-utf-8", 1),
        (gzip.compress(b"id,x\n" + b"a,1\n" * 1000, mtime=0)[:-12], "damaged-file", None),
        (b"PK\x03\x04 and no more", "damaged-file", None),
        (b"PAR1 and no more", "damaged-file", None),
        ("<!DOCTYPE html>\n<html>", "not-a-table", None),
    ],
    ids=lambda value: value if isinstance(value, str) and "-" in value else "",
)
def test_malformed_file_reports_problem_code_and_line(data, code, line):
    problem = get_only_problem(parse_table, data)
    assert (problem.code, problem.line, problem.file) == (code, line, "table.csv")
    assert problem.mend
