"""The Markdown tables of false-positive rates and of power."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.verdicts.enumeration import compare_binomial_tests
from benchmarks.verdicts.scenarios import COLUMNS
from benchmarks.verdicts.simulation import ALPHA
from evaluations.core.metrics import METRICS

Row = tuple[str, str]
"""A metric, and one of `VARIANTS`."""

NOMINAL_RATE = ALPHA / 2
FULL_STUDY_COUNT = 2000
FAMILY_WISE_ERROR = 0.05
"""The probability that any simulated cell is flagged if every cell's true rate is exactly the nominal one."""
MAX_POWER_LOSS = 0.03
BINOMIAL_TRIAL_COUNTS = (60, 100, 140, 200)
"""The denominators of the proportions in the power scenarios."""
VARIANTS = ("", "pooled", "fitted")


class Cell(NamedTuple):
    """The simulation result for one false hypothesis in one scenario."""

    scenario: str
    column: str
    key: str
    """The cell key, in the form `metric|where|criterion`."""
    rate: float
    study_count: int | None
    """None if `rate` is exact."""


class PowerCell(NamedTuple):
    """The simulation result for one true hypothesis on one type of endpoint.

    `counts` are those of `benchmarks.verdicts.cache.VerdictCounts`.
    """

    endpoint: str
    key: str
    counts: Counter[str]

    def compute_rate(self, name: str) -> float:
        return self.counts[name] / self.counts["studies"]

    @property
    def power_change(self) -> float:
        return (self.counts["power"] - self.counts["conventional_power"]) / self.counts["studies"]


def get_row(key: str) -> Row:
    """Return the table row of the cell `key` (`metric|where|criterion`): its metric, and "pooled", "fitted" or ""."""
    metric, where, _ = key.split("|")
    is_fitted = "extended" in where or "established" in where
    return metric, "pooled" if "pooled" in where else "fitted" if is_fitted else ""


def _sort_rows(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (VARIANTS.index(row[1]), list(METRICS).index(row[0])))


def _format_label(row: Row) -> str:
    metric, variant = row
    return f"`{metric}`" + (f", {variant}" if variant else "")


def _format_change(change: float) -> str:
    return f"{100 * change:+.1f}".replace("-", "−")


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    alignments = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(texts)} |" for texts in (header, alignments, *rows))


def compute_rate_limit(study_count: int | None, cell_count: int) -> float:
    """Return the highest false-positive rate that simulation error explains.

    The limit is for the maximum over `cell_count` table cells, each with `study_count` simulated studies.
    """
    if study_count is None:
        return NOMINAL_RATE
    return float(stats.binom.isf(FAMILY_WISE_ERROR / cell_count, study_count, NOMINAL_RATE)) / study_count


def find_excessive_cells(cells: Sequence[Cell]) -> list[Cell]:
    simulated_count = sum(cell.study_count is not None for cell in cells)
    return [cell for cell in cells if cell.rate > compute_rate_limit(cell.study_count, simulated_count) + 1e-12]


def format_rate_table(cells: Sequence[Cell], columns: Sequence[str] = COLUMNS) -> str:
    """Return a table of the highest rate in `cells` for each row and each of `columns`. An exact rate has two decimals.

    If any of an entry's cells has fewer than `FULL_STUDY_COUNT` studies, the smallest number follows in parentheses.
    """
    grouped_cells = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        grouped_cells[get_row(cell.key)][cell.column].append(cell)

    def format_highest(column_cells: Sequence[Cell]) -> str:
        if not column_cells:
            return ""
        highest_cell = max(column_cells, key=lambda cell: cell.rate)
        study_count = min(cell.study_count or FULL_STUDY_COUNT for cell in column_cells)
        percentage = f"{100 * highest_cell.rate:.{1 if highest_cell.study_count else 2}f}"
        return percentage + (f" ({study_count})" if study_count < FULL_STUDY_COUNT else "")

    return _format_table(
        ["false claims met, %", *columns],
        (
            [_format_label(row), *(format_highest(grouped_cells[row][column]) for column in columns)]
            for row in _sort_rows(grouped_cells)
        ),
    )


def format_power_table(cells: Sequence[PowerCell]) -> str:
    """Return the mean power of `cells` by row and direction, and its change from the conventional methods."""
    grouped_cells = defaultdict(list)
    for cell in cells:
        grouped_cells[get_row(cell.key)].append(cell)

    def format_means(row: Row, *, is_below: bool) -> list[str]:
        selected_cells = [cell for cell in grouped_cells[row] if cell.key.endswith("below") == is_below]
        if not selected_cells:
            return ["", ""]
        power, change = np.mean([(cell.compute_rate("power"), cell.power_change) for cell in selected_cells], axis=0)
        return [f"{100 * power:.0f}", _format_change(change)]

    return _format_table(
        ["power, %", "`above` or `significant`", "change", "`below`", "change", "studies"],
        (
            [
                _format_label(row),
                *format_means(row, is_below=False),
                *format_means(row, is_below=True),
                f"{min(cell.counts['studies'] for cell in grouped_cells[row]):,}",
            ]
            for row in _sort_rows(grouped_cells)
        ),
    )


def format_loss_table(cells: Sequence[PowerCell]) -> str:
    """Return a table of the `cells` whose power loss exceeds `MAX_POWER_LOSS`.

    It includes the type I error rates of the conventional and current tests.
    """

    def format_cell(cell: PowerCell) -> list[str]:
        metric, where, criterion = cell.key.split("|")
        claim = f"`{metric}` {criterion}" + (f" at `{where}`" if where else "") + f", {cell.endpoint}"
        sizes = [
            f"{100 * cell.compute_rate(name):.1f}" if name in cell.counts else ""
            for name in ("conventional_size", "size")
        ]
        return [claim, _format_change(cell.power_change), *sizes, f"{cell.counts['studies']:,}"]

    ordered_cells = sorted(cells, key=lambda cell: list(METRICS).index(get_row(cell.key)[0]))
    return _format_table(
        ["claim and endpoint", "change in power", "conventional size, %", "size, %", "studies"],
        (format_cell(cell) for cell in ordered_cells if cell.power_change < -MAX_POWER_LOSS),
    )


def format_binomial_table() -> str:
    """Return a table of exact type I error rates by trial count, where Clopper-Pearson has less power than Wilson."""

    def format_denominator(trial_count: int) -> list[str]:
        comparisons = list(compare_binomial_tests(trial_count))
        wilson_sizes, exact_sizes, changes = np.transpose([row for row in comparisons if row.power_change < 0])
        return [
            str(trial_count),
            f"{len(changes)} of {len(comparisons)}",
            f"{_format_change(changes.max())} to {_format_change(changes.min())}",
            *(f"{100 * sizes.min():.2f} to {100 * sizes.max():.2f}" for sizes in (wilson_sizes, exact_sizes)),
        ]

    return _format_table(
        ["denominator", "bounds with a loss", "change in power", "Wilson's size, %", "exact size, %"],
        map(format_denominator, BINOMIAL_TRIAL_COUNTS),
    )
