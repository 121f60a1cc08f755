"""Measure how many outcomes released results determine, and how often primary estimates survive, on simulated studies.

    python -m benchmarks.reconstruction [attack | exact | usefulness] [--studies N] [--seed N]
        [--design NAME] [--patients N ...]

`attack` runs both reconstructions on released results, and `exact` on the same results before disclosure control.
`usefulness` counts suppressed primary estimates. Half of its studies have 150 patients, 3 groups and 4 missing values.
`--design` restricts `attack` and `exact` to one endpoint type, or with `example`, to the studies that
`prespec simulate --binary --patients 150 --sites 5 --seed N` writes. `--patients` sets the sizes to cycle through.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from tests.support.reconstruction.measurement import count_reconstructed, is_slope_suppressed, list_suppressed_primaries
from tests.support.reconstruction.studies import ENDPOINT_TYPES, simulate_example_study, simulate_study

PATIENT_COUNTS = (60, 80, 100, 150, 300)
MISSING_COLUMNS = ("age", "receptor", "grade")
EXAMPLE_DESIGN = "example"


def measure_reconstruction(
    seeds: range, designs: Sequence[str], patient_counts: Sequence[int], *, is_released: bool
) -> None:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in seeds:
        design = designs[seed % len(designs)]
        if design == EXAMPLE_DESIGN:
            inputs = simulate_example_study(seed)
        else:
            inputs = simulate_study(seed, design, patient_counts[seed % len(patient_counts)], group_count=2 + seed % 2)
        patient_table = build_patient_table(inputs)
        exact_results = assess(inputs, patient_table=patient_table)
        results = (
            apply_disclosure_control(exact_results, patient_table, min_cell_size=5) if is_released else exact_results
        )
        counts = count_reconstructed(results, patient_table)
        counts["suppressed_primaries"] = len(list_suppressed_primaries(exact_results, results))
        counts["suppressed_slopes"] = int(is_slope_suppressed(exact_results, results))
        print(f"seed {seed}, {design}: {counts}", flush=True)
        for label in ("all", design, f"{design}, {len(patient_table)} patients"):
            totals[label].update(counts | {"studies": 1})
    for label, label_totals in sorted(totals.items()):
        determined_fraction, undecided_fraction = (
            label_totals[name] / label_totals["patients"] for name in ("determined", "undecided")
        )
        print(
            f"{label}: {determined_fraction:.2%} determined, {undecided_fraction:.2%} undecided, {dict(label_totals)}"
        )


def measure_usefulness(seeds: range) -> None:
    failure_count = 0
    for seed in seeds:
        patient_count, group_count = (150, 3) if seed % 2 else (PATIENT_COUNTS[seed % 5], 2 + seed // 2 % 2)
        missing_columns = [MISSING_COLUMNS[seed // 6 % 3]] * (seed % 2)
        inputs = simulate_study(
            seed, ENDPOINT_TYPES[seed % 3], patient_count, group_count=group_count, missing_columns=missing_columns
        )
        patient_table = build_patient_table(inputs)
        exact_results = assess(inputs, patient_table=patient_table)
        suppressed_ids = list_suppressed_primaries(
            exact_results, apply_disclosure_control(exact_results, patient_table, min_cell_size=5)
        )
        failure_count += bool(suppressed_ids)
        print(f"seed {seed}, {patient_count} patients: suppressed {suppressed_ids}", flush=True)
    print(f"{failure_count} of {len(seeds)} studies lost a primary estimate.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["attack", "exact", "usefulness"], nargs="?", default="attack")
    parser.add_argument("--studies", type=int, default=60)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--design", choices=[*ENDPOINT_TYPES, EXAMPLE_DESIGN])
    parser.add_argument("--patients", type=int, nargs="+", default=PATIENT_COUNTS)
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.studies)
    if arguments.measurement == "usefulness":
        measure_usefulness(seeds)
    else:
        designs = (arguments.design,) if arguments.design else ENDPOINT_TYPES
        measure_reconstruction(seeds, designs, arguments.patients, is_released=arguments.measurement == "attack")


if __name__ == "__main__":
    main()
