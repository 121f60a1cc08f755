"""Export of charts outside a PDF report: a figure as one drawing, and a drawing as PDF or PNG."""

import io
import threading

from reportlab.graphics import renderPDF
from reportlab.graphics.shapes import Drawing, Group
from reportlab.pdfgen.canvas import Canvas

from audits.core.report.document_model import Figure
from audits.core.report.render.charts import CHART_WIDTH, draw_chart
from audits.core.report.render.fonts import RENDER_LOCK, get_main_font_name
from audits.core.report.render.styles import CONTENT_WIDTH, GUTTER_WIDTH

_PNG_DOTS_PER_INCH = 220
_POINTS_PER_INCH = 72

# PDFium is not thread-safe.
_PDFIUM_LOCK = threading.Lock()


def draw_figure(figure: Figure) -> Drawing:
    """Return the charts of `figure` as one drawing, two to a row, without the figure's title and note."""
    is_single_chart = len(figure.charts) == 1
    charts = [draw_chart(chart, CONTENT_WIDTH * 0.7 if is_single_chart else CHART_WIDTH) for chart in figure.charts]
    rows = [charts[index : index + 2] for index in range(0, len(charts), 2)]
    row_heights = [max(chart.height for chart in row) + GUTTER_WIDTH for row in rows]
    top_y = sum(row_heights)
    width = charts[0].width if is_single_chart else CONTENT_WIDTH
    drawing = Drawing(width, top_y, initialFontName=get_main_font_name())
    for row, row_height in zip(rows, row_heights, strict=True):
        for column_index, chart in enumerate(row):
            group = Group(*chart.contents)
            group.translate(column_index * (CONTENT_WIDTH - CHART_WIDTH), top_y - chart.height)
            drawing.add(group)
        top_y -= row_height
    return drawing


def render_drawing_pdf(drawing: Drawing, title: str = "") -> bytes:
    """Return a reproducible one-page PDF of the size of `drawing`, with `title` in its metadata."""
    buffer = io.BytesIO()
    with RENDER_LOCK:
        page_size, font_name = (drawing.width, drawing.height), get_main_font_name()
        canvas = Canvas(buffer, page_size, invariant=True, initialFontName=font_name)  # type: ignore[arg-type]
        canvas.setTitle(title)
        canvas.setAuthor("")
        canvas.setCreator("Prespec")
        renderPDF.draw(drawing, canvas, 0, 0)
        canvas.save()
    return buffer.getvalue()


def render_drawing_png(drawing: Drawing) -> bytes:
    import pypdfium2  # Only a DOCX file with a picture needs it.

    pdf_content, buffer = render_drawing_pdf(drawing), io.BytesIO()
    with _PDFIUM_LOCK, pypdfium2.PdfDocument(pdf_content) as document:
        bitmap = document[0].render(scale=_PNG_DOTS_PER_INCH / _POINTS_PER_INCH)
        bitmap.to_pil().save(buffer, "PNG", compress_level=3)
        bitmap.close()
    return buffer.getvalue()
