"""Timing of Prespec and of baseline implementations."""

import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class BenchmarkResult:
    """A benchmark result. Yield one only after checking that Prespec and the baseline return the same values."""

    description: str
    seconds: float
    baseline: str
    baseline_seconds: float
    target_ratio: float | None = None
    """The minimum acceptable `ratio`. A target of at most three times as slow is 1/3."""
    threads: int = 1
    megabytes: float | None = None
    """Prespec's peak memory, or None if it was not measured in a separate process."""

    @property
    def ratio(self) -> float:
        return self.baseline_seconds / self.seconds


def time_call(function: Callable[[], Any], repeats: int = 3) -> tuple[Any, float]:
    """Call `function` `repeats` times, and return its last result and the minimum wall time in seconds."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    return result, min(durations)


def time_command(*command: str | Path) -> tuple[float, float]:
    """Return the wall time in seconds and the peak memory in megabytes of `command`, measured by GNU time."""
    process = subprocess.run(["time", "--format=%e %M", *command], capture_output=True, text=True, check=True)
    seconds, kilobytes = process.stderr.splitlines()[-1].split()
    return float(seconds), int(kilobytes) / 1024


def run_r(script: Path, *arguments: object) -> Any:
    """Run the R `script` with `arguments`, and return its standard output parsed as JSON."""
    process = subprocess.run(["Rscript", script, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(process.stdout)
