"""Print the false-positive rate of every hypothesis metric, or its power at 200 patients.

usage: python -m benchmarks.verdicts {rates,power} CACHE_DIRECTORY [OPTIONS]

Verdict counts are cached in CACHE_DIRECTORY/NAME, so an interrupted run resumes. Use a new NAME after changing a
method. Processes whose `--only` patterns do not overlap can share a cache.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.verdicts import tables
from benchmarks.verdicts.cache import get_metric, load_or_compute, read_counts
from benchmarks.verdicts.enumeration import enumerate_rates
from benchmarks.verdicts.families import list_families
from benchmarks.verdicts.scenarios import NULL_SCENARIOS, POWER_SCENARIOS, Scenario
from benchmarks.verdicts.simulation import simulate_family
from evaluations.core.metrics import METRICS


def collect_counts(
    scenarios: Sequence[Scenario], arguments: argparse.Namespace
) -> Iterator[tuple[Scenario, str, Counter[str]]]:
    """Simulate the studies of `scenarios` that `arguments` select and the cache lacks.

    Yield each cell's scenario, key and counts.
    """
    run_directory = arguments.cache_directory / arguments.run
    for scenario in scenarios:
        for family in list_families(scenario):
            if not re.search(arguments.only, name := f"{scenario.name}.{family}"):
                continue
            if not arguments.cached:
                simulate_family(scenario, family, run_directory, arguments.studies, arguments.metrics)
            for key, counts in read_counts(run_directory, name).items():
                if get_metric(key) in arguments.metrics:
                    yield scenario, key, counts


def report_rates(arguments: argparse.Namespace) -> int:
    exact_rates = load_or_compute(
        arguments.cache_directory / arguments.run / "exact.json", lambda: [*enumerate_rates()]
    )
    simulated_cells = [
        tables.Cell(scenario.name, scenario.column, key, counts["size"] / counts["studies"], counts["studies"])
        for scenario, key, counts in collect_counts(NULL_SCENARIOS, arguments)
    ]
    if not simulated_cells:
        sys.exit(f"The run {arguments.run!r} has no studies that match --only and --metrics.")
    cells = [tables.Cell("exact", column, f"{metric}||", rate, None) for metric, column, rate in exact_rates]
    cells += simulated_cells
    print(tables.format_rate_table(cells))
    mean_rate = sum(cell.rate for cell in simulated_cells) / len(simulated_cells)
    excessive_cells = tables.find_excessive_cells(cells)
    print(f"\n{len(simulated_cells):,} simulated cells: mean {mean_rate:.2%}, {len(excessive_cells)} over the limit")
    for cell in excessive_cells:
        print(f"Over the limit: {cell.scenario} {cell.key} {cell.rate:.2%}")
    return int(bool(excessive_cells))


def report_power(arguments: argparse.Namespace) -> int:
    cells = [
        tables.PowerCell(scenario.endpoint, key, counts)
        for scenario, key, counts in collect_counts(POWER_SCENARIOS, arguments)
        if "power" in counts
    ]
    if not cells:
        sys.exit(f"The run {arguments.run!r} has no studies that match --only and --metrics.")
    print(tables.format_power_table(cells), tables.format_loss_table(cells), tables.format_binomial_table(), sep="\n\n")
    return 0


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("table", choices=["rates", "power"])
parser.add_argument("cache_directory", type=Path)
parser.add_argument("--run", default="current", metavar="NAME", help="the name of this run in the cache")
parser.add_argument("--only", default="", help="a regular expression for SCENARIO.FAMILY, such as small-binary.locked")
parser.add_argument("--metrics", nargs="+", choices=METRICS, default=METRICS, metavar="METRIC", help="default: all")
parser.add_argument("--studies", type=int, default=tables.FULL_STUDY_COUNT, help="the number of studies in each cell")
parser.add_argument("--cached", action="store_true", help="tabulate the cached studies, and simulate no more")
parsed_arguments = parser.parse_args()
sys.exit({"rates": report_rates, "power": report_power}[parsed_arguments.table](parsed_arguments))
