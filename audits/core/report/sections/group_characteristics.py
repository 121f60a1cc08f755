"""The table of baseline characteristics by the signature's groups."""

from collections.abc import Iterator

from audits.core.estimate_names import format_group_name
from audits.core.formatting import WITHHELD_TEXT, capitalize_first, format_exact, format_integer
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Cell, Column, Row, Table
from evaluations.core.results import Characteristic, GroupCharacteristics

_MAX_GROUPS = 6
_MAX_LEVELS = 30


def format_quartiles(quartiles: list[float]) -> str:
    lower_quartile, median, upper_quartile = (
        format_exact(quartile if abs(quartile) >= 100 else float(f"{quartile:.3g}")) for quartile in quartiles
    )
    return f"{median} ({lower_quartile} to {upper_quartile})"


def build_group_characteristics_tables(context: ReportContext) -> Iterator[Table]:
    """Yield the table, or one for every few groups if there are many. Results of version 0.1.0 give none."""
    all_groups = context.results.group_characteristics
    for start in range(0, len(all_groups), _MAX_GROUPS):
        groups = all_groups[start : start + _MAX_GROUPS]
        headings = (f"{capitalize_first(format_group_name(group.group))} (n = {group.patients:,})" for group in groups)
        columns = [
            Column(title="Characteristic", width=1.3),
            *(Column(title=title, numeric=True) for title in headings),
        ]
        rows = [
            row
            for characteristics in zip(*(group.characteristics for group in groups), strict=True)
            for row in _iter_rows(characteristics, groups)
        ]
        note = "Percentages are of each group's patients, including those with a missing value."
        if any(WITHHELD_TEXT in cell.text for row in rows for cell in row.cells):
            note += " Counts below the minimum cell size are withheld, with complementary suppression."
        yield Table(title="Baseline characteristics by group", columns=columns, rows=rows, note=note)


def _iter_rows(characteristics: tuple[Characteristic, ...], groups: list[GroupCharacteristics]) -> Iterator[Row]:
    """Yield the rows of one variable, whose summary in each of `groups` is in `characteristics`."""
    name = characteristics[0].name or characteristics[0].kind.capitalize()

    def build_count_row(label: str, counts: list[int]) -> Row:
        texts = (
            f"{format_integer(count)} ({count / group.patients:.1%})"
            for count, group in zip(counts, groups, strict=True)
        )
        return Row(cells=[Cell(text=f"{name}: {label}, n (%)"), *(Cell(text=text) for text in texts)])

    counts_by_group = [{value.label: value.patients for value in summary.values} for summary in characteristics]
    labels = sorted({label for counts in counts_by_group for label in counts})[:_MAX_LEVELS]
    for label in labels:
        yield build_count_row(label, [counts.get(label, 0) for counts in counts_by_group])
    if labels:
        remainders = [
            group.patients - sum(counts.get(label, 0) for label in labels)
            for group, counts in zip(groups, counts_by_group, strict=True)
        ]
        is_missing = remainders == [summary.missing for summary in characteristics]
        yield from [build_count_row("missing" if is_missing else "other, withheld or missing", remainders)] * any(
            remainders
        )
        return
    texts = (format_quartiles(summary.quartiles) if summary.quartiles else WITHHELD_TEXT for summary in characteristics)
    label = f"{name}, median (IQR)" if any(summary.quartiles for summary in characteristics) else name
    yield Row(cells=[Cell(text=label), *(Cell(text=text) for text in texts)])
    if any(summary.missing for summary in characteristics):
        yield build_count_row("missing", [summary.missing or 0 for summary in characteristics])
