"""Tests of the authors' download, on a rehearsal of the GBSG example."""

import csv
import io
import zipfile
from xml.etree import ElementTree

import docx
import pytest
from pypdf import PdfReader

from audits.core.claims.registered_results import RegisteredResults
from audits.core.report.author_files import build_author_archive
from audits.core.report.build import build_report
from audits.core.report.context import ReportContext
from prespec.demo.examples import write_gbsg
from prespec.rehearsal import rehearse
from tests.audits.core.manuscripts.document_factories import check_content, list_problems


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    study_directory = tmp_path_factory.mktemp("gbsg")
    write_gbsg(study_directory)
    plan_path = study_directory / "plan.yaml"
    plan_path.write_text(plan_path.read_text() + "resamples: 200\n")
    return rehearse(study_directory)


@pytest.fixture(scope="module")
def files(rehearsal):
    archive = build_author_archive(ReportContext(rehearsal.results, None), build_report(rehearsal.results))
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        return {name: members.read(name) for name in members.namelist()}


def read_csv(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))


def find_file(files, text, suffix):
    return next(content for name, content in files.items() if text in name and name.endswith(suffix))


def test_every_figure_and_table_has_both_formats(files):
    for first_suffix, second_suffix in ((".svg", ".pdf"), (".docx", ".csv")):
        first_stems, second_stems = (
            {
                name.removesuffix(suffix)
                for name in files
                if name.startswith(("figures/", "tables/")) and name.endswith(suffix)
            }
            for suffix in (first_suffix, second_suffix)
        )
        assert first_stems == second_stems
        assert len(first_stems) >= 10
    assert {row[0] for row in read_csv(files["contents.csv"])[1:]} == files.keys() - {"contents.csv"}


def test_flow_diagram_has_each_stage_and_exclusion(files):
    svg = ElementTree.fromstring(find_file(files, "patient-flow", ".svg"))
    [page] = PdfReader(io.BytesIO(find_file(files, "patient-flow", ".pdf"))).pages
    labels = [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]
    assert labels[:3] == [
        "Enrolled in the parent study (n = 720)",
        "No specimen was deposited (n = 34)",
        "Deposited (n = 686)",
    ]
    assert "Analysed (n = 686)" in page.extract_text()


@pytest.mark.parametrize("name", ["tripod-ai", "remark"])
def test_checklist_is_filled_and_has_a_page_column(files, name):
    [table] = docx.Document(io.BytesIO(files[f"checklists/{name}.docx"])).tables
    header, *rows = ([cell.text for cell in row.cells] for row in table.rows)
    assert header == ["Item", "Requirement", "Status", "Evidence", "Page"]
    assert len(rows) >= 20
    assert all(row[2] for row in rows)


def test_manuscript_assembled_from_the_files_passes(rehearsal, files):
    manuscript, buffer = docx.Document(io.BytesIO(files["methods.docx"])), io.BytesIO()
    end = manuscript.element.body[-1]
    for name in (name for name in files if name.startswith("tables/") and name.endswith(".docx")):
        for element in docx.Document(io.BytesIO(files[name])).element.body[:-1]:
            end.addprevious(element)
    manuscript.save(buffer)

    result = check_content(buffer.getvalue(), results=RegisteredResults(rehearsal.results))
    assert list_problems(result) == []
    assert len(result.claims) > 100


def test_rehearsal_replaces_its_own_files_and_keeps_others(rehearsal, files, tmp_path):
    output_directory = tmp_path / "manuscript-files"
    (output_directory / "tables").mkdir(parents=True)
    for name in ("99-stale.csv", "my-table.csv"):
        (output_directory / "tables" / name).touch()
    (output_directory / "contents.csv").write_text("file,caption\ntables/99-stale.csv,Table 99\n")

    rehearsal.write(tmp_path)

    written_paths = {path.relative_to(output_directory).as_posix() for path in output_directory.rglob("*.*")}
    assert written_paths == {*files, "tables/my-table.csv"}
