"""The figures of the authors' download: a flow diagram, each of the report's charts, and its forest plots."""

from collections.abc import Iterator

from reportlab.graphics.shapes import Drawing

from audits.core.report.author_files.tables import get_outcome, iter_titled_blocks, list_result_sections
from audits.core.report.document_model import Figure, Report, Table
from audits.core.report.render.charts import draw_chart
from audits.core.report.render.diagrams import FlowStage, draw_flow_diagram, draw_forest_plot

_CHART_WIDTH, _PLOT_HEIGHT = 300, 190


def iter_figures(report: Report) -> Iterator[tuple[str, str, Drawing]]:
    """Yield the title, note and drawing of each figure."""
    for section in list_result_sections(report):
        for title, block in iter_titled_blocks(section):
            if isinstance(block, Figure):
                for chart in block.charts:
                    drawing = draw_chart(chart, _CHART_WIDTH, _PLOT_HEIGHT)
                    yield f"{chart.title} ({get_outcome(section)})" if chart.title else title, block.note, drawing
            elif isinstance(block, Table) and section.key == "patients" and block is section.blocks[0]:
                yield title, block.note, draw_flow_diagram(_list_flow_stages(block))
            elif isinstance(block, Table) and any(cell.strip for row in block.rows for cell in row.cells):
                yield title, block.note, draw_forest_plot(block)


def _list_flow_stages(flow_table: Table) -> list[FlowStage]:
    """Return the stages of the report's `flow_table`, whose columns are the label, the exclusions and the patients."""
    stages: list[FlowStage] = []
    for label, excluded, patients in (row.cells for row in flow_table.rows):
        if label.strong:
            stages.append(FlowStage(f"{label.text} (n = {patients.text})", []))
        elif excluded.text:
            stages[-1].exclusions.append(f"{label.text.removeprefix('↓').strip()} (n = {excluded.text})")
    return stages
