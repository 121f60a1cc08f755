import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from registry.core.base.files import DiskFile
from registry.core.cohorts.fingerprints import compute_sketches, has_same_patients
from registry.core.cohorts.loader import load_cohort
from registry.core.sandbox.decrypted_deposit import DecryptedDeposit
from tests.support.file_factories import load_files
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

SECRET = b"secret"
SURVIVAL_ENDPOINTS = {"end": {"time": "time", "unit": "days", "status": "status", "event": 1, "censored": 0}}
BINARY_ENDPOINTS = {"end": {"column": "status", "positive": 1, "negative": 0}}


def simulate_patients(seed, count=200):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"S{row}" for row in range(count)],
            "age": rng.integers(35, 80, count),
            "size": rng.integers(5, 60, count),
            "nodes": rng.poisson(2, count),
            "time": np.minimum(rng.exponential(1500, count).round(), 3652),
            "status": rng.integers(0, 2, count),
        }
    )


def simulate_expression(seed, ids, count=30):
    feature_values = np.random.default_rng(seed).normal(8, 2, (len(ids), count))
    return pd.DataFrame(feature_values, pd.Index(ids, name="id"), [f"G{gene}" for gene in range(count)])


def sketch_cohort(samples, matrix=None, *, endpoints=SURVIVAL_ENDPOINTS, secret=SECRET):
    covariates = dict.fromkeys(samples.columns.drop(["id", "time", "status"], errors="ignore"), "number")
    spec = {"name": "C", "design": "convenience", "samples": "s.csv", "id": "id", "endpoints": endpoints}
    files = {"s.csv": samples.to_csv(index=False).encode()}
    if matrix is not None:
        spec["features"], files["m.csv"] = "m.csv", matrix.to_csv().encode()
    files["c.yaml"] = json.dumps(spec | {"covariates": covariates}).encode()
    return compute_sketches(DecryptedDeposit("CO", "c.yaml", None, files, secret).load_cohort(), secret)


def is_duplicate(first_sketches, second_sketches):
    return any(
        has_same_patients(first_sketch, second_sketch)
        for first_sketch in first_sketches
        for second_sketch in second_sketches
    )


def test_matrix_is_recognized_as_one_of_several_data_types():
    samples = simulate_patients(1)[["id"]]
    files = {f"{seed}.csv": simulate_expression(seed, samples.id).to_csv() for seed in (1, 2)}
    cohort = load_files({"samples.csv": samples.to_csv(), **files}, features={"cn": "1.csv", "rna": "2.csv"})
    sketches = compute_sketches(cohort, SECRET)
    assert is_duplicate(sketches, sketch_cohort(samples, simulate_expression(2, samples.id), endpoints={}))
    assert not is_duplicate(sketches, sketch_cohort(samples, simulate_expression(3, samples.id), endpoints={}))


def shuffle_and_rename(samples):
    shuffled_samples = samples.sample(frac=1, random_state=1)
    return shuffled_samples.assign(id=[f"X{row}" for row in range(len(samples))])


TRANSFORMATIONS = {
    "renamed and reordered": shuffle_and_rename,
    "columns renamed and reordered": lambda table: (
        shuffle_and_rename(table).rename(columns={"age": "years"}).iloc[:, ::-1]
    ),
    "subset of one fifth": lambda table: shuffle_and_rename(table).head(40),
    "unrelated patients added": lambda table: shuffle_and_rename(pd.concat([table, simulate_patients(9, 300)])),
    "covariates dropped": lambda table: shuffle_and_rename(table)[["id", "time", "status"]],
    "subset with one covariate": lambda table: shuffle_and_rename(table)[["id", "age", "time", "status"]].head(150),
    "another endpoint": lambda table: shuffle_and_rename(table).assign(
        time=simulate_patients(9)["time"], status=simulate_patients(9)["status"]
    ),
}


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_transformed_clinical_cohort_is_detected(transformation):
    assert is_duplicate(
        sketch_cohort(simulate_patients(1)), sketch_cohort(TRANSFORMATIONS[transformation](simulate_patients(1)))
    )


def test_duplicate_is_detected_after_time_unit_change():
    days = simulate_patients(1)[["id", "age", "time", "status"]]
    months = days.assign(time=(days["time"] / 30.4375).round(3)).head(150)
    assert is_duplicate(
        sketch_cohort(days), sketch_cohort(months, endpoints={"end": SURVIVAL_ENDPOINTS["end"] | {"unit": "months"}})
    )


def test_small_subset_of_large_cohort_is_detected():
    full_cohort = simulate_patients(1, 3000).assign(marker=np.random.default_rng(2).normal(size=3000))
    assert is_duplicate(sketch_cohort(full_cohort), sketch_cohort(shuffle_and_rename(full_cohort).head(300)))


@pytest.mark.parametrize(
    "change",
    [lambda matrix: matrix.add_prefix("probe_"), lambda matrix: matrix.iloc[:, ::2]],
    ids=["features renamed", "half the features"],
)
def test_duplicate_matrix_is_detected(change):
    samples = simulate_patients(1)[["id", "status"]]
    matrix = simulate_expression(1, samples["id"])
    assert is_duplicate(
        sketch_cohort(samples, matrix, endpoints=BINARY_ENDPOINTS),
        sketch_cohort(samples, change(matrix), endpoints=BINARY_ENDPOINTS),
    )


def test_shared_accessions_are_detected_despite_different_values():
    samples = simulate_patients(1)[["id", "status"]].assign(id=[f"GSM{177885 + row}" for row in range(200)])
    first_sketches, second_sketches = (
        sketch_cohort(samples, simulate_expression(seed, samples["id"]), endpoints=BINARY_ENDPOINTS) for seed in (1, 2)
    )
    assert is_duplicate(first_sketches, second_sketches)


@pytest.mark.parametrize("endpoints", [SURVIVAL_ENDPOINTS, BINARY_ENDPOINTS], ids=["survival", "binary"])
def test_unrelated_cohorts_with_same_ids_coarse_values_and_ranks_do_not_match(endpoints):
    cohorts = [
        sketch_cohort(
            simulate_patients(seed, count).assign(time=lambda table: table["time"] // 30, rank=range(count)),
            endpoints=endpoints,
        )
        for seed, count in enumerate([20, 20, 50, 50, 200, 200, 2000])
    ]
    assert not any(
        is_duplicate(first_sketches, second_sketches)
        for index, first_sketches in enumerate(cohorts)
        for second_sketches in cohorts[:index]
    )


def test_sketches_with_different_secrets_do_not_match():
    assert not is_duplicate(
        sketch_cohort(simulate_patients(1)), sketch_cohort(simulate_patients(1), secret=b"other secret")
    )


@needs_reference
def test_only_reference_cohorts_from_same_series_match():
    paths = sorted((REFERENCE_DIRECTORY / "studies").rglob("cohort*.yaml"))
    sketches_by_path = {path: compute_sketches(load_cohort(DiskFile(path)), SECRET) for path in paths}
    duplicates = [
        (first_path, second_path)
        for first_path, second_path in combinations(paths, 2)
        if is_duplicate(sketches_by_path[first_path], sketches_by_path[second_path])
    ]
    assert [(first_path.parent.name, second_path.parent.name) for first_path, second_path in duplicates] == [
        ("transbig-76-genes", "transbig-call")
    ]
