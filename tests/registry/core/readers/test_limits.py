"""Tests that input exceeding each size limit is rejected within memory and CPU resource limits."""

import gzip
import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from tests.registry.core.specs.test_loader import PLAN_YAML

RESOURCE_LIMITED_SCRIPT = """
import json, resource, sys
from pathlib import Path
from registry.core.base.errors import InputError
from registry.core.base.files import DiskFile
from registry.core.readers.matrices import read_matrix
from registry.core.readers.tables import read_table
from registry.core.specs.loader import load_spec
from registry.core.specs.plan import Plan

resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
readers = {
    ".yaml": lambda file: load_spec(Plan, file),
    ".matrix": lambda file: read_matrix(file, ids=[f"S{number}" for number in range(30_000)]),
}
messages = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        readers.get(path.suffix, read_table)(DiskFile(path))
    except InputError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""
EXPECTED_ERRORS = {
    "huge.csv": "2,147,483,648 bytes",
    "rows.csv": "1,000,000 rows",
    "blank.csv": "1,000,000 rows",
    "features.matrix": "1,000,000 columns",
    "values.matrix": "500,000,000 values",
    "bomb.gz": "uncompressed bytes",
    "line.gz": "characters in a line",
    "corner.xlsx": "cells in a sheet",
    "rows.parquet": "1,000,000 rows",
    "repeats.parquet": "uncompressed bytes",
    "long.yaml": "1,048,576 bytes of YAML",
    "aliases.yaml": "Aliases are not allowed",
    "deep.yaml": "levels of nesting",
    "resamples.yaml": "The maximum is 100000.",
}


def write_oversized_files(directory):
    with (directory / "huge.csv").open("wb") as sparse_file:
        sparse_file.truncate(2**31 + 1)
    (directory / "rows.csv").write_text("id,x\n" + "a,1\n" * 1_000_001)
    (directory / "blank.csv").write_text("id,x\na,1\n" + "\n" * 5_000_000)
    (directory / "features.matrix").write_text("id" + ",g" * 1_000_001 + "\nS1" + ",1" * 1_000_001)
    (directory / "values.matrix").write_text("gene,S1\n" + "".join(f"g{number},1\n" for number in range(20_000)))
    (directory / "bomb.gz").write_bytes(
        gzip.compress(b"id,x\n") + gzip.compress((b"a," + b"b" * 9999 + b"\n") * 1000) * 500
    )
    (directory / "line.gz").write_bytes(gzip.compress(b"a" * 10**7) * 500)
    workbook = Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(directory / "corner.xlsx")
    pq.write_table(pa.table({"x": pa.repeat(1, 1_000_001)}), directory / "rows.parquet")
    repeated_values = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["a" * 500_000])
    pq.write_table(
        pa.table({"x": repeated_values}), directory / "repeats.parquet", store_schema=False, write_statistics=False
    )
    (directory / "long.yaml").write_text(PLAN_YAML + "#" * 2**20)
    nested_aliases = "".join(f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]\n" for level in range(60))
    (directory / "aliases.yaml").write_text("a0: &a0 ha\n" + nested_aliases)
    (directory / "deep.yaml").write_text("title: " + "[" * 200)
    (directory / "resamples.yaml").write_text(PLAN_YAML + "resamples: 100001\n")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_DATA")
def test_oversized_input_is_rejected_within_resource_limits(tmp_path):
    write_oversized_files(tmp_path)
    command = [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, tmp_path]
    # OpenBLAS reserves memory for each core, which would count against RLIMIT_DATA.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    messages = json.loads(process.stdout)
    assert {
        name: expected for name, expected in EXPECTED_ERRORS.items() if expected not in messages.get(name, "")
    } == {}
