"""Tests that each file format gives the same statements, and that a bad file gets a clear error."""

import io
import json
import zipfile
from pathlib import Path

import docx
import pytest
from click.testing import CliRunner
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from audits.core.manuscripts import reader_process, readers
from audits.core.report import document_model as model
from audits.core.report.pdf import render_pdf
from audits.core.report.render.docx import render_docx
from prespec.cli import main
from registry.core.base.errors import InputError
from tests.audits.core.manuscripts.document_factories import check_content, extract_content, list_estimates

REFERENCE_DIRECTORY = Path(__file__).parents[5] / "shared" / "reference" / "manuscripts"
SENTENCE = "The study is registered as PS-7K2MD-9XQ4A. " + "The cohort is described elsewhere in detail. " * 3
SENTENCE += "Harrell's C was 0.675 (95% CI 0.643–0.706)."
TABLE_ROWS = [
    ["Group", "n", "HR (95% CI)", "P"],
    ["Low", "143", "1 (ref)", ""],
    ["High", "201", "4.27 (2.94–6.20)", "<0.001"],
]
REPORT = model.Report(
    kind="Manuscript",
    title="A validation",
    sections=[
        model.Section(
            key="results",
            title="Results",
            blocks=[
                model.Paragraph(text=SENTENCE),
                model.Table(
                    title="Table 2. Cox model",
                    columns=[model.Column(title=title) for title in TABLE_ROWS[0]],
                    rows=[model.Row(cells=[model.Cell(text=text) for text in row]) for row in TABLE_ROWS[1:]],
                ),
            ],
        )
    ],
)
JATS = f"""<?xml version="1.0"?><!DOCTYPE article SYSTEM "JATS-archivearticle1.dtd">
<article><body><sec><title>Results</title>
<p>{SENTENCE[:-1]}<xref ref-type="bibr">12</xref>.
<table-wrap><label>Table 2</label><caption><p>Cox model</p></caption><table>
<tr><th rowspan="2">Group</th><th colspan="3">Unadjusted</th></tr><tr><th>n</th><th>HR (95%&nbsp;CI)</th><th>P</th></tr>
<tr><td>Low</td><td>143</td><td>1 (ref)</td><td/></tr>
<tr><td>High</td><td>201</td><td>4.27 (2.94&ndash;6.20)<sup>a</sup></td><td>&lt;0.001</td></tr>
</table></table-wrap></p></sec></body></article>"""
TEXT = f"Results\n\n{SENTENCE}\n\nTable 2. Cox model\n" + "\n".join("\t".join(row) for row in TABLE_ROWS)
BUILDERS = {
    "DOCX": lambda: render_docx(REPORT),
    "PDF": lambda: render_pdf(REPORT),
    "JATS": lambda: JATS,
    "text": lambda: TEXT,
}


def draw_pdf(draw, **options):
    buffer = io.BytesIO()
    canvas = Canvas(buffer, **options)
    draw(canvas)
    canvas.save()
    return buffer.getvalue()


def make_scan():
    buffer = io.BytesIO()
    Image.new("L", (100, 100)).save(buffer, "PDF")
    return buffer.getvalue()


@pytest.mark.parametrize("build_content", BUILDERS.values(), ids=BUILDERS)
def test_every_format_gives_the_same_statements(build_content):
    content = build_content()
    assert extract_content(content).study == "PS-7K2MD-9XQ4A"
    assert [(claim.location, claim.printed, claim.status) for claim in check_content(content).claims] == [
        ("Results, paragraph 1", "0.675 (0.643 to 0.706)", "match"),
        ("Table 2, row " + str(3 if content is JATS else 2), "143 patients", "match"),
        ("Table 2, row " + str(4 if content is JATS else 3), "4.27 (2.94 to 6.20), p <0.001, 201 patients", "match"),
    ]


def test_docx_is_read_with_tracked_changes_accepted_and_citations_apart():
    document, buffer = docx.Document(), io.BytesIO()
    paragraph = document.add_paragraph("The AUC was ")
    for tag, text in (("del", "0.99"), ("ins", "0.71")):
        paragraph._p.append(parse_xml(f"<w:{tag} {nsdecls('w')}><w:r><w:t>{text}</w:t></w:r></w:{tag}>"))
    paragraph.add_run("12").font.superscript = True
    paragraph.add_run("5").font.hidden = True
    document.save(buffer)
    assert list_estimates(buffer.getvalue()) == [("auc", "0.71", None, None)]


@pytest.mark.parametrize("angle", [0, 90])
def test_pdf_line_numbers_hyphens_and_superscripts_are_not_read_as_text(angle):
    def draw(canvas):
        canvas.translate(*((500, 0) if angle else (0, 0)))
        canvas.rotate(angle)
        for index, line in enumerate(
            ["The model had a speci-", "ficity of 0.64 (95% CI", "0.60-0.69) and an AUC of 0.71"]
        ):
            canvas.drawString(30, 400 - 24 * index, str(41 + index))
            text = canvas.beginText(72, 400 - 24 * index)
            text.textOut(line)
            if index == 2:
                text.setFont("Helvetica", 8)
                text.setRise(4)
                text.textOut("12")
            canvas.drawText(text)

    assert list_estimates(draw_pdf(draw)) == [("specificity", "0.64", "0.60", "0.69"), ("auc", "0.71", None, None)]


def test_xml_entity_does_not_read_a_file(tmp_path):
    (tmp_path / "other.txt").write_text("The AUC was 0.99.")
    content = f'<!DOCTYPE article [<!ENTITY x SYSTEM "{(tmp_path / "other.txt").as_uri()}">]>'
    assert list_estimates(f"{content}<article><body><p>Text. &x;</p></body></article>") == []


@pytest.mark.parametrize(
    ("build_content", "message"),
    [
        (make_scan, "probably a scan"),
        (lambda: draw_pdf(lambda canvas: canvas.drawString(9, 9, "Text"), encrypt="secret"), "password-protected"),
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "legacy Word"),
        (lambda: b"\x89PNG\r\n\x1a\n\0\0", "image or other binary data"),
        (lambda: b"<html><p>AUC 0.7</p></html>", "not a JATS article"),
        (lambda: b" \n", "no text"),
    ],
)
def test_unusable_file_is_explained(build_content, message):
    with pytest.raises(InputError, match=message):
        extract_content(build_content())


def test_archive_that_expands_beyond_the_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(readers, "MAX_EXPANDED_BYTES", 1000)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(1001))
    with pytest.raises(InputError, match="expands to more than"):
        extract_content(buffer.getvalue())


def test_child_process_reports_a_damaged_file():
    with pytest.raises(InputError, match=r"paper\.docx: The file is damaged"):
        reader_process.extract_in_child_process(render_docx(REPORT)[:2000], "paper.docx")


@pytest.mark.parametrize(
    ("limit", "message"), [("TIMEOUT_SECONDS", "time or memory limit"), ("MAX_FILE_BYTES", "larger than")]
)
def test_child_process_has_limits(monkeypatch, limit, message):
    monkeypatch.setattr(reader_process, limit, 0)
    with pytest.raises(InputError, match=message):
        reader_process.extract_in_child_process(TEXT.encode(), "paper.txt")


def test_extract_claims_prints_numbers_as_printed(tmp_path):
    (tmp_path / "paper.txt").write_text("The C-index was 0·75 (95% CI 0·72–0·78).", encoding="utf-8")
    result = CliRunner().invoke(main, ["extract-claims", str(tmp_path / "paper.txt"), "--json"])
    assert json.loads(result.output)["claims"] == [
        {
            "metric": "c_index",
            "estimate": "0·75",
            "lower": "0·72",
            "upper": "0·78",
            "p": None,
            "location": "Text, paragraph 1",
            "quote": "The C-index was 0·75 (95% CI 0·72–0·78).",
        }
    ]


@pytest.mark.skipif(not REFERENCE_DIRECTORY.exists(), reason="The reference articles are not available.")
def test_reference_articles_reach_the_required_recall():
    def parse_numbers(texts):
        return tuple(text and float(text.strip("%").translate(str.maketrans("−–·", "--."))) for text in texts)

    is_found = []
    for name, labels in json.loads((REFERENCE_DIRECTORY / "labels.json").read_text()).items():
        estimates = list_estimates((REFERENCE_DIRECTORY / name).read_bytes())
        claims = {(metric, parse_numbers(numbers)) for metric, *numbers in estimates if all(numbers)}
        is_found += [
            (label["metric"], parse_numbers([label["estimate"], label["lower"], label["upper"]])) in claims
            for label in labels
        ]
    assert sum(is_found) >= 0.95 * len(is_found)
