"""The `make bench` entry point: runs the named speed benchmarks, or all of them, and prints one Markdown table."""

import importlib
import pkgutil
import sys

from benchmarks import speed
from benchmarks.timing import BenchmarkResult


def format_row(row: BenchmarkResult) -> str:
    target = (
        ""
        if row.target_ratio is None
        else f"{row.target_ratio:.3g}" + (" (missed)" if row.ratio < row.target_ratio else "")
    )
    memory = "" if row.megabytes is None else f"{row.megabytes:,.0f}"
    times = f"{row.seconds:.3g} | {row.baseline} | {row.baseline_seconds:.3g}"
    return f"| {row.description} | {times} | {row.ratio:.3g} | {target} | {row.threads} | {memory} |"


print("| work | Prespec, s | peer | peer, s | ratio | goal | threads | peak MB |")
print("| --- | --: | --- | --: | --: | --: | --: | --: |")
for name in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(speed.__path__)]:
    for row in importlib.import_module(f"{speed.__name__}.{name}").run_benchmarks():
        print(format_row(row), flush=True)
