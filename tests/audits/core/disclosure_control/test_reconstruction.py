"""Reconstruct simulated outcomes from results. `python -m benchmarks.reconstruction` runs many more studies."""

from collections import Counter

import pytest

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from tests.support.reconstruction.constraints import ConstraintSystem
from tests.support.reconstruction.measurement import count_reconstructed, list_suppressed_primaries
from tests.support.reconstruction.solvers import reconstruct_by_site
from tests.support.reconstruction.studies import ENDPOINT_TYPES, simulate_example_study, simulate_study

STUDIES = [
    (0, "binary", 60),
    (1, "binary", 80),
    (2, "binary", 150),
    (3, "complete follow-up", 100),
    (4, "censored", 60),
    (5, "censored", 300),
]


class EvaluatedStudy:
    def __init__(self, inputs):
        self.patient_table = build_patient_table(inputs)
        self.exact = assess(inputs, patient_table=self.patient_table)
        self.released = apply_disclosure_control(self.exact, self.patient_table, min_cell_size=5)


@pytest.fixture(scope="module")
def studies():
    return [EvaluatedStudy(simulate_study(*arguments)) for arguments in STUDIES]


def test_released_results_determine_at_most_one_percent_of_outcomes(studies):
    total_counts = Counter()
    for study in studies:
        total_counts.update(count_reconstructed(study.released, study.patient_table))
        assert list_suppressed_primaries(study.exact, study.released) == []
    assert total_counts["patients"] > 700
    assert total_counts["by_site"] == 0
    assert total_counts["determined"] + total_counts["undecided"] <= 0.01 * total_counts["patients"]
    assert total_counts["homogeneous"] <= 0.1 * total_counts["patients"], (
        "Too many patients are exempt from the measurement."
    )


@pytest.mark.parametrize(("index", "min_by_site", "min_determined"), [(0, 15, 50), (3, 0, 50), (4, 0, 10)])
def test_exact_results_determine_many_outcomes(studies, index, min_by_site, min_determined):
    counts = count_reconstructed(studies[index].exact, studies[index].patient_table)
    assert counts["by_site"] >= min_by_site
    assert counts["determined"] >= min_determined


def test_example_study_is_reconstructed_by_site_only_before_disclosure_control():
    study = EvaluatedStudy(simulate_example_study())
    assert reconstruct_by_site(ConstraintSystem(study.exact, study.patient_table)).sum() >= 100
    counts = count_reconstructed(study.released, study.patient_table)
    assert counts["determined"] + counts["undecided"] <= 0.01 * counts["patients"]


@pytest.mark.parametrize(("seed", "column"), list(enumerate(["age", "receptor", "grade"] * 2)))
def test_primary_estimates_survive_three_groups_and_missing_values(seed, column):
    study = EvaluatedStudy(simulate_study(seed, ENDPOINT_TYPES[seed % 2], 150, group_count=3, missing_columns=[column]))
    assert study.released.find_estimate("sensitivity", threshold=0.3).estimate is not None
    assert list_suppressed_primaries(study.exact, study.released) == []
