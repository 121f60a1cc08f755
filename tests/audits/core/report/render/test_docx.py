"""Tests of the DOCX renderer, whose output is read back with python-docx."""

import io
import time

import docx

from audits.core.report import document_model as model
from audits.core.report.render.docx import render_docx

AXIS = model.Axis(low=0, high=1, ticks=[0, 0.5, 1])
CHART = model.Chart(description="A ROC curve.", x=AXIS, y=AXIS, series=[model.Series(x=[0, 1], y=[0, 1])])
TABLE = model.Table(
    title="Estimates",
    columns=[model.Column(title="Metric"), model.Column(title="Estimate", numeric=True), model.Column(title="")],
    rows=[
        model.Row(cells=[model.Cell(text="Discrimination")]),
        model.Row(
            cells=[
                model.Cell(text="AUC", badge=model.Badge(text="Met", tone="good")),
                model.Cell(text="0.75", note="0.70 to 0.80"),
                model.Cell(strip=model.IntervalPlot(axis=AXIS, estimate=0.75, lower=0.7, upper=0.8)),
            ]
        ),
    ],
    note="Intervals are 95%.",
)


def build_report(*blocks, title="A study"):
    section = model.Section(key="results", title="Results", blocks=list(blocks))
    return model.Report(kind="Plan", title=title, reference="PS-1", warnings=["Simulated data"], sections=[section])


def read_document(report):
    return docx.Document(io.BytesIO(render_docx(report)))


def test_every_block_type_is_rendered():
    facts = [model.Fact(label="Cohort", text="GBSG")]
    document = read_document(
        build_report(
            model.Heading(text="Discrimination"),
            model.Paragraph(text="A paragraph."),
            model.Listing(text="a:\n  b: 1"),
            model.Facts(facts=facts),
            model.Tiles(tiles=[model.Tile(label="Patients", value="686")]),
            model.Entry(title="Duplicates", badge=model.Badge(text="Passed", tone="good"), text="None found."),
            TABLE,
            model.Figure(title="Figure", charts=[CHART] * 3, note="A note."),
        )
    )

    assert [(paragraph.style.name, paragraph.text) for paragraph in document.paragraphs if paragraph.text] == [
        ("Title", "A study"),
        ("Heading 1", "Results"),
        ("Heading 2", "Discrimination"),
        ("Body Text", "A paragraph."),
        ("Listing", "a:\n  b: 1"),
        ("Caption", "Passed: Duplicates"),
        ("Body Text", "None found."),
        ("Caption", "Estimates"),
        ("Note", "Intervals are 95%."),
        ("Caption", "Figure"),
        ("Note", "A note."),
    ]
    assert [[[cell.text for cell in row.cells] for row in table.rows] for table in document.tables] == [
        [["Cohort", "GBSG"]],
        [["Patients"], ["686"]],
        [["Metric", "Estimate", ""], ["Discrimination"] * 3, ["Met\nAUC", "0.75\n0.70 to 0.80", ""]],
    ]
    assert len(document.inline_shapes) == 2
    header_lines = [paragraph.text for paragraph in document.sections[0].header.paragraphs]
    assert header_lines == ["Prespec · Plan · PS-1", "Simulated data"]


def test_markup_and_control_characters_stay_text():
    document = read_document(build_report(model.Paragraph(text="<w:br/> & \x00 基因"), title="T" * 300))

    assert document.paragraphs[-1].text == "<w:br/> & [U+0000] 基因"
    assert document.paragraphs[0].text == "T" * 300


def test_output_does_not_depend_on_the_time(monkeypatch):
    expected_content = render_docx(build_report(TABLE))
    monkeypatch.setattr(time, "time", lambda: 2e9)

    assert render_docx(build_report(TABLE)) == expected_content
