"""Detection of duplicate specimens injected into real matrices, by Prespec and by doppelgangR's method.

    python -m benchmarks.duplicates [--held-out] [--features N] [--studies N] [--seed N]

Each study splits one matrix at random into a development and a validation set, on a random choice of its features.
The validation set gets a batch shift and a new scale, and some development specimens are copied into it with noise.

`--held-out` uses matrices that were not used to tune the thresholds for 70 or more features. They come from the R
packages ALL, multtest, impute, dslabs, modeldata, HSMMSingleCell and metagenomeSeq, all of which Debian has.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import jf_skew_t

from benchmarks.timing import run_r
from evaluations.core.diagnostics.duplicate_search import search_duplicates
from evaluations.core.diagnostics.profile_normalization import Measurements, select_evenly_spaced
from registry.core.base.array_types import FloatArray, IntArray
from tests.support.reference_data import REFERENCE_DIRECTORY

Pairs = set[tuple[int, int]]
MAX_FITTED_PAIRS = 4000
COUNT_MATRICES = ("single cells", "gut 16S", "lung 16S")
# Each of these rows has a near-identical row in its matrix, which may be a true duplicate.
BIOSPEAR_SUSPECTED_DUPLICATES = [491, 343, 516, 572]


def load_reference_matrices() -> dict[str, FloatArray]:
    """Load the reference matrices (specimens by features, log scale), except NKI, which contains true duplicates."""

    def read_table(path: str) -> pd.DataFrame:
        return pd.read_csv(REFERENCE_DIRECTORY / path, index_col=0)

    return {
        "GSE51088": read_table("matrices/GSE51088_expr.csv.gz").to_numpy(),
        "biospear": np.delete(
            read_table("matrices/biospear_breast.csv.gz").to_numpy()[:, 2:], BIOSPEAR_SUSPECTED_DUPLICATES, axis=0
        ),
        "bladder": read_table("studies/bladder-batches/expression.csv.gz").to_numpy().T,
        "van 't Veer": read_table("studies/mammaprint-nki/development/expression.csv.gz").to_numpy(),
        "Rotterdam": read_table("studies/transbig-76-genes/development/expression.csv.gz").to_numpy(),
        "TRANSBIG": read_table("studies/transbig-76-genes/expression.csv").to_numpy(),
    }


def load_held_out_matrices() -> dict[str, FloatArray]:
    """Load the held-out matrices. Their true duplicates are unknown, so detected ones are printed and dropped."""
    with tempfile.TemporaryDirectory() as directory:
        names = run_r(Path(__file__).with_name("held_out_matrices.R"), directory)
        published_matrices = {name: pd.read_csv(Path(directory, f"{name}.csv")).to_numpy(float) for name in names}
    matrices = {}
    for name, feature_values in published_matrices.items():
        matches = search_duplicates(*_build_search_arguments(feature_values)).matches
        print(f"{name}, {feature_values.shape}, as published:", [round(match.similarity, 2) for match in matches])
        deduplicated_matrix = np.delete(feature_values, [match.second for match in matches], axis=0)
        matrices[name] = np.log2(deduplicated_matrix + 1) if name in COUNT_MATRICES else deduplicated_matrix
    return matrices


def _build_search_arguments(*data_sets: FloatArray) -> tuple[list[Measurements], list[IntArray], IntArray]:
    measurement_sets = [
        Measurements(feature_values, np.arange(len(feature_values)), {}) for feature_values in data_sets
    ]
    return (
        measurement_sets,
        [np.arange(feature_values.shape[1]) for feature_values in data_sets],
        np.arange(sum(map(len, data_sets))),
    )


def detect_with_prespec(development: FloatArray, validation: FloatArray) -> Pairs:
    return {
        (match.first, match.second)
        for match in search_duplicates(*_build_search_arguments(development, validation)).matches
    }


def detect_with_doppelgangr(development: FloatArray, validation: FloatArray) -> Pairs:
    """Return the duplicate pairs between `development` and `validation` that doppelgangR's method detects.

    They are the outliers of a skewed t distribution fitted to the batch-corrected Fisher's z values.

    ComBat is reduced to its location and scale step, and the skewed t is Jones and Faddy's, which SciPy implements. The
    threshold gives 0.5 expected false pairs per study.
    """
    pooled_matrix = np.vstack([development, validation])
    corrected_matrices = [
        (data_set - np.nanmean(data_set, 0)) / (np.nanstd(data_set, 0) + 1e-12)
        for data_set in (development, validation)
    ]
    restored_matrix = np.nan_to_num(np.vstack(corrected_matrices)) * np.nanstd(pooled_matrix, 0) + np.nanmean(
        pooled_matrix, 0
    )
    fisher_z = np.arctanh(np.corrcoef(restored_matrix)[: len(development), len(development) :].clip(-0.9999, 0.9999))
    fisher_z = (fisher_z - np.median(fisher_z)) / fisher_z.std()
    sample = np.sort(fisher_z, axis=None)[select_evenly_spaced(fisher_z.size, MAX_FITTED_PAIRS)]
    bounds = [(1, 100), (1, 100), (-20, 20), (0.05, 5)]
    with np.errstate(invalid="ignore"):  # The optimizer may try parameters that give a pair zero density.
        fit = minimize(lambda shape: jf_skew_t.nnlf(shape, sample) / len(sample), [5, 5, 0, 1], bounds=bounds)
    outliers = np.argwhere(fisher_z > jf_skew_t.isf(0.5 / fisher_z.size, *fit.x))
    return {(int(row), len(development) + int(column)) for row, column in outliers}


DETECTION_METHODS: dict[str, Callable[[FloatArray, FloatArray], Pairs]] = {
    "Prespec": detect_with_prespec,
    "doppelgangR": detect_with_doppelgangr,
}
CASES = {
    "clean studies flagged": (0.0, 0, False),
    "3 pairs, noise 0.25 SD": (0.25, 3, False),
    "3 pairs, noise 0.5 SD": (0.5, 3, False),
    "a lone pair, noise 0.5 SD": (0.5, 1, False),
    "half the cohort, noise 0.25 SD": (0.25, None, False),
    "3 pairs, one side not logged": (0.25, 3, True),
}
"""Each case's noise SD, duplicate count (None for half of the validation set), and whether that set is unlogged."""


def inject_duplicates(
    matrix: FloatArray, noise_sd: float, duplicate_count: int | None, is_unlogged: bool, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, Pairs]:
    feature_values = rng.permutation(matrix)
    development_values, validation = np.array_split(feature_values, 2)
    sds = np.nanstd(feature_values, axis=0)
    duplicate_count = len(validation) // 2 if duplicate_count is None else duplicate_count
    validation[:duplicate_count] = development_values[:duplicate_count] + noise_sd * sds * rng.standard_normal(
        (duplicate_count, len(sds))
    )
    validation = validation * rng.uniform(0.8, 1.25, len(sds)) + rng.normal(0, sds)
    pairs = {(row, len(development_values) + row) for row in range(duplicate_count)}
    return development_values, 2**validation if is_unlogged else validation, pairs


def measure_detection_rates(
    matrices: Mapping[str, FloatArray], feature_count: int, study_count: int, seed: int
) -> Iterator[tuple[str, str, str, float]]:
    for name, matrix in matrices.items():
        for case, settings in CASES.items():
            rng = np.random.default_rng(seed)
            rates = defaultdict(list)
            for _ in range(study_count):
                columns = rng.permutation(matrix.shape[1])[:feature_count]
                development_values, validation, injected_pairs = inject_duplicates(matrix[:, columns], *settings, rng)
                for method, detect_pairs in DETECTION_METHODS.items():
                    detected_pairs = detect_pairs(development_values, validation)
                    rates[method].append(
                        len(detected_pairs & injected_pairs) / len(injected_pairs)
                        if injected_pairs
                        else bool(detected_pairs)
                    )
            yield from (
                (case, method, name, 100 * float(np.mean(detection_rates))) for method, detection_rates in rates.items()
            )


def summarize_true_replicates() -> str:
    """Return each method's detection counts on Guo et al.'s 18 tissues assayed twice, on the published linear scale."""
    feature_values = pd.read_csv(REFERENCE_DIRECTORY / "matrices/guo_rcc_proteomics.csv.gz", index_col=0).to_numpy(
        float
    )
    expected_pairs = {(row, 18 + row) for row in range(18)}
    detected_pairs = {
        method: detect_pairs(feature_values[::2], feature_values[1::2])
        for method, detect_pairs in DETECTION_METHODS.items()
    }
    return "; ".join(
        f"{name} {len(pairs & expected_pairs)} of 18, {len(pairs - expected_pairs)} false"
        for name, pairs in detected_pairs.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--features", type=int, default=2000, help="maximum features per study")
    parser.add_argument("--studies", type=int, default=50, help="studies per matrix and case")
    parser.add_argument("--seed", type=int, default=2028)
    arguments = parser.parse_args()
    matrices = load_held_out_matrices() if arguments.held_out else load_reference_matrices()
    rates = measure_detection_rates(matrices, arguments.features, arguments.studies, arguments.seed)
    rows = pd.DataFrame(rates, columns=["case", "method", "matrix", "percent"])
    table = rows.pivot_table("percent", ["case", "method"], "matrix", sort=False)
    print(table.assign(all=table.mean(axis=1)).round(1).to_string())
    print("True technical replicates:", summarize_true_replicates())


if __name__ == "__main__":
    main()
