"""The web process's memory during a 1 GiB deposit, and the ledger's speed with a million entries.

python -m benchmarks.service
"""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import django
import httpx
from django.core.management import call_command

from tests.support.server_process import run_server

ENTRY_COUNT = 1_000_000


def benchmark_deposit(directory: Path) -> None:
    with (directory / "matrix.csv").open("w+b") as matrix, run_server(directory / "home") as service:
        matrix.truncate(2**30)
        headers, url = service.make_custodian_headers(), f"{service.url}api/v1/cohorts/"
        httpx.get(url).raise_for_status()
        initial_megabytes = service.read_peak_megabytes()
        files = [("files", ("cohort.yaml", b"")), ("files", ("matrix.csv", matrix))]
        httpx.post(url, files=files, headers=headers, timeout=600).raise_for_status()
        print(f"1 GiB deposit: peak memory from {initial_megabytes:.0f} to {service.read_peak_megabytes():.0f} MB")


def benchmark_ledger(directory: Path) -> None:
    os.environ.update(
        PRESPEC_HOME=str(directory / "ledger"), DATABASE_URL="", DJANGO_SETTINGS_MODULE="prespec.settings"
    )
    django.setup()
    call_command("prepare", verbosity=0)
    from benchmarks.seed_database import extend_ledger
    from registry import ledger
    from registry.models import Event

    ledger.append_entry(Event.COHORT_DECRYPTED, "CO-0")
    extend_ledger(ENTRY_COUNT)
    append_ms = _measure_median_ms(lambda _: ledger.append_entry(Event.PLAN_LOCKED, "PS-1", {"plan": "0" * 64}))
    proof_ms = _measure_median_ms(
        lambda iteration: ledger.get_tree(ENTRY_COUNT).build_inclusion_proofs([iteration * 4999])
    )
    print(
        f"Ledger of {ENTRY_COUNT:,} entries on SQLite, CPU time: "
        f"append {append_ms:.1f} ms, inclusion proof {proof_ms:.1f} ms"
    )


def _measure_median_ms(function: Callable[[int], object]) -> float:
    milliseconds = []
    for iteration in range(200):
        start = time.process_time()
        function(iteration)
        milliseconds.append(1000 * (time.process_time() - start))
    return statistics.median(milliseconds)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        benchmark_deposit(Path(temporary_directory))
        benchmark_ledger(Path(temporary_directory))
