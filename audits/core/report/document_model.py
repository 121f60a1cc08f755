"""The report's document model, independent of rendering. Every string is plain text, never markup."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from registry.core.base.frozen_model import FrozenModel

Tone = Literal["good", "warn", "bad", "info", "muted"]
Shape = Literal["line", "steps", "points", "marked-line", "guide"]


class Badge(FrozenModel):
    text: str
    tone: Tone


class Axis(FrozenModel):
    title: str = ""
    low: float
    high: float
    ticks: list[float]
    log: bool = False


class IntervalPlot(FrozenModel):
    """An estimate and its interval on an axis: one line of a forest plot."""

    axis: Axis
    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None
    reference: float | None = None
    """The position of a dashed line: the null value, or a hypothesis's bound."""
    wanted: Literal["above", "below"] | None = None
    """The side of `reference` on which the interval must lie to meet the hypothesis. That side is shaded."""
    bounds: tuple[float, float] | None = None
    """The values between which the interval must lie to meet the hypothesis. That range is shaded."""
    pooled: bool = False
    """Whether the estimate is pooled, and so is drawn as a diamond."""
    labelled: bool = False
    """Whether the axis is drawn under it."""


class Cell(FrozenModel):
    text: str = ""
    note: str = ""
    """Secondary text, in a smaller font under `text`."""
    strong: bool = False
    badge: Badge | None = None
    strip: IntervalPlot | None = None


class Row(FrozenModel):
    cells: list[Cell]
    """One cell per column, or a single cell that is a subheading for the following rows."""
    key: str = ""
    """A stable anchor for review comments, such as `checklist.remark.7` or `hypothesis.H1`."""


class Column(FrozenModel):
    title: str
    width: float = 1
    """The column's width, relative to the other columns of the table."""
    numeric: bool = False


class Table(FrozenModel):
    kind: Literal["table"] = "table"
    title: str = ""
    columns: list[Column]
    rows: list[Row]
    note: str = ""


class Series(FrozenModel):
    label: str = ""
    """The legend label. A series with an empty label is omitted from the legend."""
    shape: Shape = "line"
    """A `guide` is a thin grey line, such as the diagonal of a ROC plot."""
    style: int = 0
    """Series of one style share a colour, a dash pattern and a marker."""
    x: list[float]
    y: list[float | None]
    """A null value leaves a gap in the line."""
    lower: list[float | None] | None = None
    upper: list[float | None] | None = None


class Counts(FrozenModel):
    """A row of counts under a chart, one per tick of its x axis."""

    label: str
    style: int = 0
    values: list[str]


class Chart(FrozenModel):
    title: str = ""
    description: str
    """The alternative text, for screen readers."""
    x: Axis
    y: Axis
    series: list[Series]
    at_risk: list[Counts] = []


class Figure(FrozenModel):
    kind: Literal["figure"] = "figure"
    title: str
    charts: list[Chart]
    note: str = ""


class Heading(FrozenModel):
    kind: Literal["heading"] = "heading"
    text: str


class Paragraph(FrozenModel):
    kind: Literal["paragraph"] = "paragraph"
    text: str
    small: bool = False


class Listing(FrozenModel):
    """Preformatted text, whose line breaks and indentation are preserved."""

    kind: Literal["listing"] = "listing"
    text: str


class Fact(FrozenModel):
    label: str
    text: str


class Facts(FrozenModel):
    kind: Literal["facts"] = "facts"
    facts: list[Fact]


class Tile(FrozenModel):
    label: str
    value: str
    note: str = ""
    tone: Tone = "muted"


class Tiles(FrozenModel):
    """A row of summary results."""

    kind: Literal["tiles"] = "tiles"
    tiles: list[Tile]


class Entry(FrozenModel):
    """A titled item with an optional status badge, such as a finding or a reviewer's comment."""

    kind: Literal["entry"] = "entry"
    key: str = ""
    """A stable anchor for review comments, such as `finding.duplicate-samples`."""
    title: str
    badge: Badge | None = None
    text: str = ""
    facts: list[Fact] = []


Block = Annotated[Heading | Paragraph | Listing | Facts | Tiles | Entry | Table | Figure, Field(discriminator="kind")]


class Section(FrozenModel):
    key: str
    title: str
    blocks: list[Block]


class Report(FrozenModel):
    kind: str
    """The document type, such as `Validation report`."""
    title: str
    byline: str = ""
    """The authors, printed under the title. They are omitted from the PDF's metadata."""
    reference: str = ""
    """The identifier in every page header, such as the study's id."""
    warnings: list[str] = []
    """Notices printed on every page, that the study is unregistered, post hoc or simulated."""
    summary: list[Block] = []
    """The blocks of page one. To fit them, the PDF shrinks the figures, then omits them, then scales the page down."""
    sections: list[Section]

    def list_anchors(self) -> dict[str, str]:
        """Return a short description of each anchor that a review comment can refer to, by key."""
        return dict(anchor for section in self.sections for anchor in _iter_anchors(section))


def _iter_anchors(section: Section) -> Iterator[tuple[str, str]]:
    for block in section.blocks:
        if isinstance(block, Entry) and block.key:
            yield block.key, block.title
        elif isinstance(block, Table):
            for row in block.rows:
                if row.key:
                    yield row.key, f"{block.title or section.title}: {row.cells[0].text}"
