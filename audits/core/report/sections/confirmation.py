"""The double-programming table: which hypothesis estimates were confirmed, and with which library functions."""

from collections.abc import Iterator, Sequence

from audits.core.formatting import format_integer, format_list
from audits.core.report.document_model import Badge, Cell, Column, Row, Table
from evaluations.core.confirmation.schemas import Confirmation
from evaluations.core.metrics import METRICS

_BADGES = {
    "confirmed": Badge(text="confirmed", tone="good"),
    "partly-confirmed": Badge(text="partly confirmed", tone="info"),
    "not-confirmed": Badge(text="not confirmed", tone="muted"),
}
_CONFIRMATION_NOTE = (
    "Each estimate was recomputed from the patients' scores and outcomes, by code that shares none of Prespec's "
    "statistical routines. Scores, intervals and p-values were not recomputed. “Not confirmed” does not mean that the "
    "two computations disagreed: a disagreement stops the run, and no report is written."
)


def build_confirmation_tables(confirmations: Sequence[Confirmation]) -> list[Table]:
    """Return the table of `confirmations`, or no table if double programming did not run."""
    columns = [
        Column(title="ID", width=10),
        Column(title="Estimate", width=24),
        Column(title="Recomputed with", width=47),
        Column(title="Status", width=19),
    ]
    rows = [_build_row(confirmation) for confirmation in confirmations]
    title = "Independent confirmation of the estimates (double programming)"
    return [Table(title=title, columns=columns, rows=rows, note=_CONFIRMATION_NOTE)] if rows else []


def _build_row(confirmation: Confirmation) -> Row:
    functions = "; ".join(map(str, confirmation.functions))
    cells = [
        Cell(text=confirmation.id, strong=True),
        Cell(text=METRICS[confirmation.metric].title),
        Cell(text=functions, note=confirmation.reason or ""),
        Cell(badge=_BADGES[confirmation.status]),
    ]
    return Row(cells=cells)


def describe_confirmations(confirmations: Sequence[Confirmation]) -> Iterator[str]:
    """Yield a sentence for the methods paragraph, if any of `confirmations` is fully confirmed."""
    confirmed_estimates = [confirmation for confirmation in confirmations if confirmation.status == "confirmed"]
    libraries = sorted(
        {f"{call.library} {call.version}" for confirmation in confirmed_estimates for call in confirmation.functions}
    )
    if confirmed_estimates:
        scope = f"{format_integer(len(confirmed_estimates))} of the {format_integer(len(confirmations))} hypotheses"
        yield (
            f"For {'each hypothesis' if len(confirmed_estimates) == len(confirmations) else scope}, the point "
            "estimate was "
            f"confirmed by an independent computation with {format_list(libraries)}."
        )
