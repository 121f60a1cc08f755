"""Adaptation of reportlab's SVG output for inline use in a page, and for a standalone file."""

from xml.dom.minidom import Element

from reportlab.graphics import renderSVG
from reportlab.graphics.shapes import Drawing
from reportlab.pdfbase.pdfmetrics import stringWidth

_PRESENTATION_ATTRIBUTES = ("fill", "fill-opacity", "stroke", "stroke-dasharray", "stroke-width")
_FONT_SIZE_RATIO = 0.92
"""The factor applied to SVG font sizes, because system fonts are larger than Source Sans 3 at the same size."""


def render_svg_file(drawing: Drawing, description: str) -> str:
    """Return `drawing` as an SVG document of its own size, with `description` as its accessible name."""
    svg = _build_svg_element(drawing, description)
    attributes = {
        "xmlns": "http://www.w3.org/2000/svg",
        "width": f"{drawing.width:g}pt",
        "height": f"{drawing.height:g}pt",
        "font-family": "'Source Sans 3', Arial, Helvetica, sans-serif",
    }
    for name, value in attributes.items():
        svg.setAttribute(name, value)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{svg.toxml()}\n'


def render_svg(drawing: Drawing, description: str) -> str:
    """Return `drawing` as inline SVG markup with `description` as its accessible name.

    An empty `description` hides it from screen readers, which suits a plot of numbers that are printed next to it.
    """
    return _build_svg_element(drawing, description).toxml()


def _build_svg_element(drawing: Drawing, description: str) -> Element:
    canvas = renderSVG.SVGCanvas((drawing.width, drawing.height), useClip=True, fontSizer="")
    renderSVG.draw(drawing, canvas)  # type: ignore[arg-type]

    # reportlab's root element has a fixed size, a placeholder title, and an id that would be duplicated in a page.
    svg = canvas.doc.createElement("svg")
    svg.setAttribute("viewBox", canvas.svg.getAttribute("viewBox"))
    for name, value in ({"role": "img", "aria-label": description} if description else {"aria-hidden": "true"}).items():
        svg.setAttribute(name, value)
    svg.appendChild(canvas.groupTree)
    canvas.groupTree.removeAttribute("id")
    canvas.groupTree.removeAttribute("clip")
    for element in svg.getElementsByTagName("*"):
        if element.hasAttribute("style"):
            _replace_style_attribute(element)
    return svg


def _replace_style_attribute(element: Element) -> None:
    """Replace the `style` of `element`, which the content security policy forbids, with presentation attributes."""
    declarations = (declaration.partition(":") for declaration in element.getAttribute("style").split(";"))
    style = {name.strip(): value.strip() for name, _, value in declarations}
    element.removeAttribute("style")
    for name in _PRESENTATION_ATTRIBUTES:
        if name in style:
            element.setAttribute(name, style[name])
    if element.tagName == "text":
        _adapt_text_element(element, style["font-family"], float(style["font-size"]))


def _adapt_text_element(element: Element, font_name: str, font_size: float) -> None:
    # The browser uses the page's font, so the text is scaled to the width that the layout assumed.
    text = "".join(child.nodeValue or "" for child in element.childNodes)
    if text != text.strip():
        element.setAttribute("xml:space", "preserve")
    element.setAttribute("textLength", f"{stringWidth(text, font_name, font_size):.1f}")
    element.setAttribute("font-size", f"{font_size * _FONT_SIZE_RATIO:.1f}")
    element.setAttribute("lengthAdjust", "spacingAndGlyphs")
    element.setAttribute("font-weight", "600" if font_name.endswith(("-Semibold", "-Bd")) else "400")
    # reportlab truncates this offset to an integer, which misplaces the text by up to one unit.
    element.setAttribute("transform", f"translate(0,{2 * float(element.getAttribute('y')):.1f}) scale(1,-1)")
