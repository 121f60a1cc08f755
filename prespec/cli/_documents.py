"""Writing of a report as PDF or DOCX files."""

from collections.abc import Sequence
from pathlib import Path

import click

from audits.core.report.document_model import Report
from registry.core.base.files import open_output_directory


def write_documents(report: Report, paths: Sequence[Path]) -> None:
    """Write `report` to each of `paths`, in the format that its extension names."""
    from audits.core.report.pdf import render_pdf
    from audits.core.report.render.docx import render_docx

    renderers = {".pdf": render_pdf, ".docx": render_docx}
    for path in paths:
        if path.suffix.lower() not in renderers:
            raise click.BadParameter(f"The file name must end in .pdf or .docx, got '{path.name}'.", param_hint="--out")
        content = renderers[path.suffix.lower()](report)
        with open_output_directory(path.parent):
            path.write_bytes(content)
        click.echo(f"Wrote {path}.", err=True)
