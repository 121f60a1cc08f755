"""What a manuscript states, as extracted without any knowledge of the study."""

from typing import Literal

from registry.core.base.frozen_model import FrozenModel

SectionKind = Literal["introduction", "methods", "results", "discussion", "references", "declarations"]
Role = Literal["primary", "secondary", "exploratory"]
VerdictName = Literal["met", "not-met", "not-estimable"]

NOT_SIGNIFICANT = "NS"
"""The `p` of a result that is reported only as not significant."""


class Context(FrozenModel):
    """The words that say what a statement refers to, from the nearest to the most distant."""

    labels: list[str] = []
    """The statement's clause, or the row label, column heading and subheading of its cell."""
    shared: str = ""
    """The start of the sentence, or the table's caption."""
    preceding: str = ""
    """The previous sentence, if the statement's own sentence continues its subject."""
    distant: str = ""
    """The heading and the rest of the paragraph, or the table's notes."""
    series_index: int = 0
    series_length: int = 1
    """The number of values that share `labels`, as in `0.7 and 0.8 at 5 and 10 years, respectively`."""
    is_series_ordered: bool = True
    """False if the values need not be in the order of their labels, as in `rose from 0.7 to 0.8`."""
    filters: dict[str, str] = {}
    """The keys of `where` that a table's columns give."""
    is_fully_keyed: bool = False
    """Whether the table has a `where` column, so that a key that is not given has its default."""


class Statement(FrozenModel):
    """One estimate, count or assertion about a hypothesis. Numbers are text, as printed."""

    kind: Literal["estimate", "count", "hypothesis", "numeral"] = "estimate"
    """A `numeral` is a number that nothing identifies as a result."""
    metric: str | None = None
    """A metric's name, `c_index` for a concordance of unstated type, or null."""
    estimate: str | None = None
    lower: str | None = None
    upper: str | None = None
    p: str | None = None
    n: int | None = None
    events: int | None = None
    confidence_level: float | None = None
    """The stated level of the interval, as a percentage."""
    unit: str | None = None
    """`points` for percentage points, or the unit of a duration."""
    role: Role | None = None
    verdict: VerdictName | None = None
    bounds: list[str] = []
    """The numbers that a statement about a hypothesis gives as its criterion."""
    location: str
    quote: str
    """The sentence or table row."""
    span: tuple[int, int] = (0, 0)
    """The start and end of the statement in `quote`."""
    section: SectionKind = "results"
    is_in_table: bool = False
    is_tentative: bool = False
    """Whether the metric was inferred from distant words, so that a difference may be a misreading."""
    other_metrics: list[str] = []
    """The other metrics that the sentence or table names, and that the numbers could be."""
    context: Context = Context()

    @property
    def is_result(self) -> bool:
        """Return whether this is an estimate, or the p-value of a named test."""
        return self.kind == "estimate" and bool(self.estimate or self.lower or (self.metric and self.p))

    def format_numbers(self) -> str:
        """Return the stated numbers as one phrase, such as `0.65 (0.62 to 0.69), p <0.001`."""
        interval = f"({self.lower or '…'} to {self.upper or '…'})" if self.lower or self.upper else None
        phrases = [
            " ".join(filter(None, [self.estimate, interval])),
            self.p and f"p {'= ' * (self.p[0] not in '<>≤≥')}{self.p}",
            self.n is not None and f"{self.n:,} patients",
            self.events is not None and f"{self.events:,} events",
            self.bounds and f"criterion {', '.join(self.bounds)}",
            self.kind == "hypothesis" and self.role,
            self.verdict and self.verdict.replace("-", " "),
        ]
        return ", ".join(str(phrase) for phrase in phrases if phrase)


class Extraction(FrozenModel):
    statements: list[Statement]
    study: str | None = None
    """The id that the manuscript gives as its own registration, if that is unambiguous."""
    study_ids: list[str] = []
    """Every study id in the manuscript."""
    is_claims_table: bool = False
    """Whether the file contains only tables, so that it lists everything that the manuscript claims."""
    is_post_hoc: bool = False
    """Whether the manuscript calls the whole study post hoc."""
    finding_names: list[str] = []
    """The names in parentheses in sentences about audit findings."""
