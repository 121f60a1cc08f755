"""Shell tables: the layout of a table of results, with placeholders for its values."""

from collections.abc import Iterable, Sequence

from audits.core.report.document_model import Cell, Column, Row, Table

PLACEHOLDER = "xx"


def build_shell_table(title: str, label_title: str, value_titles: Sequence[str], labels: Iterable[str]) -> Table:
    """Return a table with a row for each of `labels`, and a placeholder under each of `value_titles`."""
    return Table(
        title=title,
        columns=[Column(title=label_title, width=4), *(Column(title=text, numeric=True) for text in value_titles)],
        rows=[Row(cells=[Cell(text=label), *(Cell(text=PLACEHOLDER) for _ in value_titles)]) for label in labels],
    )
