"""Reading of simulated matrices and a sample table, compared with `pandas.read_csv`."""

import gzip
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import BenchmarkResult, time_call
from registry.core.base.files import DiskFile
from registry.core.cohorts.loader import load_cohort
from registry.core.readers.matrices import read_matrix
from registry.core.readers.matrix_values import PARSER_THREAD_COUNT

BASELINE_LABEL = "pandas.read_csv"
DISTINCT_LINE_COUNT = 200
PEAK_MEMORY_SCRIPT = """
import sys
from pathlib import Path
from registry.core.base.files import DiskFile
from registry.core.readers.matrices import read_matrix

def get_peak_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

initial_megabytes = get_peak_megabytes()
read_matrix(DiskFile(Path(sys.argv[1])), ids=[f"S{number}" for number in reversed(range(int(sys.argv[2])))])
print(get_peak_megabytes() - initial_megabytes)
"""


def write_matrix(path: Path, specimen_count: int, feature_count: int, *, specimens_in_rows: bool = False) -> None:
    ids, genes = [f"S{number}" for number in range(specimen_count)], [f"G{number}" for number in range(feature_count)]
    rows, columns = (ids, genes) if specimens_in_rows else (genes, ids)
    feature_values = np.random.default_rng(1).normal(8, 2, (DISTINCT_LINE_COUNT, len(columns)))
    lines = ["\t".join(map("{:.5f}".format, line)) for line in feature_values.tolist()]
    with gzip.open(path, "wt", compresslevel=1) if path.suffix == ".gz" else path.open("w") as file:
        file.write("\t".join(["id", *columns]) + "\n")
        file.writelines(f"{name}\t{lines[index % DISTINCT_LINE_COUNT]}\n" for index, name in enumerate(rows))


def benchmark_matrix(
    path: Path, specimen_count: int, feature_count: int, *, specimens_in_rows: bool = False, repeats: int = 1
) -> BenchmarkResult:
    """Write a matrix of `specimen_count` by `feature_count` values to `path`, and time `read_matrix` on it.

    The time is the minimum of `repeats` runs, and `specimens_in_rows` sets the file's orientation. The reported memory
    is the increase in peak RSS; the array needs 8 bytes per value.
    """
    write_matrix(path, specimen_count, feature_count, specimens_in_rows=specimens_in_rows)
    ids = [f"S{number}" for number in reversed(range(specimen_count))]
    actual, seconds = time_call(lambda: read_matrix(DiskFile(path), ids=ids).values, repeats)
    frame, baseline_seconds = time_call(lambda: pd.read_csv(path, sep="\t", index_col=0), repeats)
    expected = frame.to_numpy() if specimens_in_rows else frame.to_numpy().T
    assert all(
        np.allclose(row, expected_row, rtol=1e-15, atol=0)
        for row, expected_row in zip(actual, expected[::-1], strict=True)
    )
    megabytes = float(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, path, str(specimen_count)]))
    assert megabytes < 2 * actual.nbytes / 2**20
    path.unlink()
    layout = ", specimens in rows" * specimens_in_rows + ", gzipped" * (path.suffix == ".gz")
    description = f"Read {specimen_count:,} specimens × {feature_count:,} features{layout}"
    return BenchmarkResult(
        description,
        seconds,
        BASELINE_LABEL,
        baseline_seconds,
        target_ratio=1,
        threads=1 + PARSER_THREAD_COUNT,
        megabytes=megabytes,
    )


def benchmark_sample_table(directory: Path, patient_count: int) -> BenchmarkResult:
    """Time `load_cohort` on a sample table of `patient_count` rows, which is first written to `directory`.

    The target is half of pandas' speed, because pandas only parses,
    and Prespec also validates ids, labels and times.
    """
    rng = np.random.default_rng(1)
    columns = {
        "id": [f"S{number}" for number in range(patient_count)],
        "age": rng.integers(30, 90, patient_count),
        "grade": rng.integers(1, 4, patient_count),
        "marker": rng.normal(size=patient_count).round(5),
        "days": rng.integers(1, 4000, patient_count),
        "status": rng.choice(["alive", "dead"], patient_count),
    }
    pd.DataFrame(columns).to_csv(directory / "samples.csv", index=False)
    (directory / "cohort.yaml").write_text(
        "name: Simulated\ndesign: convenience\nsamples: samples.csv\nid: id\n"
        "covariates: {age: number, grade: category, marker: number}\n"
        "endpoints: {death: {time: days, unit: days, status: status, event: dead, censored: alive}}\n"
    )
    cohort, seconds = time_call(lambda: load_cohort(DiskFile(directory / "cohort.yaml")), 3)
    frame, baseline_seconds = time_call(lambda: pd.read_csv(directory / "samples.csv"), 3)
    assert np.allclose(cohort.covariates["marker"], frame["marker"], rtol=1e-15, atol=0)
    return BenchmarkResult(
        f"Read and check a sample table of {patient_count:,} rows",
        seconds,
        BASELINE_LABEL,
        baseline_seconds,
        target_ratio=0.5,
    )


def run_benchmarks() -> Iterable[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        yield benchmark_matrix(directory / "matrix.tsv", 1_000, 20_000, repeats=2)
        yield benchmark_matrix(directory / "matrix.tsv", 1_000, 20_000, specimens_in_rows=True)
        yield benchmark_matrix(directory / "matrix.tsv.gz", 1_000, 20_000)
        yield benchmark_matrix(directory / "matrix.tsv", 10_000, 20_000)
        yield benchmark_matrix(directory / "matrix.tsv", 300, 500_000)
        yield benchmark_sample_table(directory, 1_000_000)
