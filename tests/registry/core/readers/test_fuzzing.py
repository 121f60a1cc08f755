"""Fuzz tests: for any input, a reader returns or raises InputError. Set PRESPEC_FUZZ_ROUNDS for a longer run."""

import os
import random
from collections import Counter

import pytest

from registry.core.base.errors import InputError
from registry.core.cohorts.loader import load_cohort, read_classes
from registry.core.readers.gene_sets import read_genes, read_gmt
from registry.core.readers.matrices import read_matrix
from registry.core.readers.weights import read_weights
from registry.core.specs.loader import load_spec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from tests.registry.core.cohorts.test_loader import COHORT_YAML, EXPRESSION_CSV, SAMPLE_ROWS
from tests.registry.core.readers.test_matrices import ROWS as MATRIX
from tests.registry.core.readers.test_public_formats import GCT_TEXT, SERIES_MATRIX_TEXT
from tests.registry.core.readers.test_weights import GLMNET_OUTPUT
from tests.registry.core.readers.test_weights import ROWS as WEIGHTS
from tests.registry.core.specs.test_loader import PLAN_YAML, SIGNATURE_YAML
from tests.support.file_factories import FILE_FORMATS, make_file, make_upload

ROUND_COUNT = int(os.environ.get("PRESPEC_FUZZ_ROUNDS", "250"))
FUZZ_TOKENS = [
    *"\n\r\t,;\"' .-#!&*:[]{}|?e0\0\ufeff²٣İ",
    *("\n\n", '""', "NA", "1e999", "9" * 5000, "(Intercept)", "#1.3\n", "!Sample_x\t", "- ", ": ", "---\n", "weight"),
]
IDS = ["001", "01", "a", "b", "GSM1", "GSM2"]


def serialize_in_all_formats(rows):
    return [serialize(rows) for serialize in FILE_FORMATS.values()]


def load_test_cohort(**files):
    contents = {"cohort": COHORT_YAML, "samples": FILE_FORMATS["csv"](SAMPLE_ROWS), "matrix": EXPRESSION_CSV} | files
    return load_cohort(
        make_upload(dict(zip(("cohort.yaml", "samples.csv", "matrix.csv"), contents.values(), strict=True)))
    )


TARGETS = {
    "samples": (
        lambda data: load_test_cohort(samples=data),
        lambda: serialize_in_all_formats(SAMPLE_ROWS) + [SERIES_MATRIX_TEXT, GCT_TEXT] * 2,
    ),
    "by id": (
        lambda data: read_matrix(make_file(data), ids=IDS),
        lambda: serialize_in_all_formats(MATRIX) + [SERIES_MATRIX_TEXT, GCT_TEXT] * 4,
    ),
    "by feature": (
        lambda data: read_matrix(make_file(data), features=["ESR1"]),
        lambda: [*serialize_in_all_formats(MATRIX), GCT_TEXT],
    ),
    "weights": (
        lambda data: read_weights(make_file(data)),
        lambda: serialize_in_all_formats(WEIGHTS) + [GLMNET_OUTPUT] * 8,
    ),
    "genes": (lambda data: read_genes(make_file(data)), lambda: [*serialize_in_all_formats(WEIGHTS), "A\nB\n"]),
    "gmt": (lambda data: read_gmt(make_file(data)), lambda: ["ONE\tx\tA\tB\nTWO\t\tC\n"]),
    "classes": (lambda data: read_classes(make_file(data), make_file(GCT_TEXT)), lambda: ["3 2 1\n# x y\n0 1 0\n"]),
    "cohort.yaml": (lambda data: load_test_cohort(cohort=data), lambda: [COHORT_YAML]),
    "plan.yaml": (lambda data: load_spec(Plan, make_file(data)), lambda: [PLAN_YAML]),
    "signature.yaml": (lambda data: load_spec(Signature, make_file(data)), lambda: [SIGNATURE_YAML]),
}


def mutate_bytes(data, rng):
    data = bytearray(data.encode() if isinstance(data, str) else data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        index, source_index = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        patch = rng.choice([rng.choice(FUZZ_TOKENS).encode()] * 3 + [b"", rng.randbytes(1), data[source_index:][:30]])
        data[index : index + rng.choice([0, 0, 1, 1, len(patch), 20, len(data)])] = patch
    return bytes(data)


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_files_parse_or_raise_input_error(target):
    read_file, make_seeds = TARGETS[target]
    rng, seeds, outcomes = random.Random(target), make_seeds(), Counter()
    for _ in range(ROUND_COUNT):
        try:
            read_file(mutate_bytes(rng.choice(seeds), rng))
            outcomes["accepted"] += 1
        except InputError:
            outcomes["rejected"] += 1
    assert outcomes.keys() == {"accepted", "rejected"}
