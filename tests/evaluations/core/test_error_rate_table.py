"""Tests that the benchmark simulates each hypothesis metric, and that the docs give its false-positive rates."""

import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.verdicts import families, tables
from benchmarks.verdicts.enumeration import PROPORTION_METRICS
from benchmarks.verdicts.scenarios import COLUMNS, NULL_SCENARIOS
from evaluations.core.metrics import METRICS, continuous, multiclass

EVENTLESS_METRICS = {
    metric.name
    for module in (continuous, multiclass)
    for name, module_metrics in vars(module).items()
    if name.endswith("_METRICS")
    for metric in module_metrics
}
HYPOTHESIS_METRICS = {name for name, metric in METRICS.items() if metric.claim != "none"} - EVENTLESS_METRICS
PAGE = (Path(__file__).parents[3] / "docs" / "error-rates.md").read_text()
RATE_TABLE = PAGE.split("## Power")[0]


@pytest.mark.parametrize("metric", sorted(HYPOTHESIS_METRICS))
def test_hypothesis_metric_has_row_within_simulation_error(metric):
    row = re.search(rf"^\| `{metric}` \|(.*)\|$", RATE_TABLE, re.MULTILINE)
    assert row, f"Run benchmarks.verdicts, and add the row of {metric} to docs/error-rates.md."
    assert "(" not in row[1], f"Each cell of {metric} needs {tables.FULL_STUDY_COUNT} studies."
    rates = [float(percentage) / 100 for percentage in row[1].split("|")]
    cell_count = int(re.search(r"([\d,]+) simulated cells", RATE_TABLE)[1].replace(",", ""))
    assert len(rates) == len(COLUMNS)
    assert max(rates) <= tables.compute_rate_limit(tables.FULL_STUDY_COUNT, cell_count)


@pytest.mark.parametrize("column", COLUMNS)
def test_benchmark_covers_every_hypothesis_metric(column):
    covered_metrics = {*PROPORTION_METRICS, "random_signatures"}
    for scenario in (scenario for scenario in NULL_SCENARIOS if scenario.column == column):
        for family in families.list_families(scenario):
            covered_metrics |= families.list_metrics(scenario, family)
    assert covered_metrics == HYPOTHESIS_METRICS


@pytest.mark.parametrize("metric", sorted(EVENTLESS_METRICS))
def test_eventless_metric_has_row_within_simulation_error(metric):
    section = PAGE.split("## Continuous and multi-class endpoints")[1]
    row = re.search(rf"^\| `{metric}` \|(.*)\|$", section, re.MULTILINE)
    assert row, f"Run benchmarks.verdicts.eventless, and add the row of {metric} to docs/error-rates.md."
    cell_count = int(re.search(r"(\d+) simulated cells", section)[1])
    entries = re.findall(r"(\d+\.\d)(?: \((\d+)\))?", row[1])
    assert len(entries) >= 3
    for percentage, study_count in entries:
        limit = tables.compute_rate_limit(int(study_count or tables.FULL_STUDY_COUNT), cell_count)
        assert float(percentage) / 100 <= limit


def test_benchmark_flags_excessive_rate():
    cells = [tables.Cell("small", "small", "auc||above", rate, 2000) for rate in np.linspace(0, 0.05, 3)]
    cells.append(tables.Cell("exact", "small", "ppv||", 0.026, None))
    assert [cell.rate for cell in tables.find_excessive_cells(cells)] == [0.05, 0.026]
