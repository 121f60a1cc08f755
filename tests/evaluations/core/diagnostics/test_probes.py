from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.diagnostics.association import compute_association, compute_outcome_association
from evaluations.core.diagnostics.attrition import _compute_fisher_p
from evaluations.core.diagnostics.pca import compute_adjusted_rand
from evaluations.core.diagnostics.runner import run_diagnostics
from registry.core.cohorts.cohort import Matrix, Outcome
from tests.audits.core.rules.rule_factories import make_inputs, replace_cohort


def run_without_failures(inputs):
    results = run_diagnostics(build_patient_table(inputs))
    assert not results.failed
    return results


def test_association_matches_one_way_anova():
    rng = np.random.default_rng(1)
    level_codes = rng.integers(4, size=60)
    measurements = rng.normal(size=60) + 0.3 * level_codes

    assert compute_association(measurements, level_codes).p == pytest.approx(
        stats.f_oneway(*(measurements[level_codes == level_code] for level_code in range(4))).pvalue
    )


def test_rare_event_in_singleton_batch_is_not_significant():
    level_codes = np.repeat(np.arange(6), [1, 1, 1, 1, 98, 98])
    status = np.zeros(200, dtype=np.int64)
    status[[0, 50, 150]] = 1

    assert compute_association(status.astype(float), level_codes).p < 1e-10
    assert compute_outcome_association(Outcome(status), level_codes, seed=1).p > 0.02


def test_adjusted_rand_and_fisher_p_match_reference_libraries():
    rng = np.random.default_rng(2)
    first_codes = rng.integers(4, size=100)
    second_codes = np.where(rng.random(100) < 0.5, first_codes, rng.integers(3, size=100))

    assert compute_adjusted_rand(first_codes, second_codes) == pytest.approx(
        adjusted_rand_score(first_codes, second_codes)
    )
    assert _compute_fisher_p(9, 20, 25, 100) == pytest.approx(2 * stats.hypergeom.sf(8, 100, 25, 20))


def test_diagnostics_are_invariant_to_row_and_feature_order():
    inputs = make_inputs("duplicate-samples", "batch-confounding", patients=100)
    cohort, rng = inputs.cohorts[0], np.random.default_rng(3)
    rows, columns = rng.permutation(len(cohort)), rng.permutation(200)
    relapse = cohort.outcomes["relapse"]
    permuted_inputs = replace_cohort(
        inputs,
        **{name: getattr(cohort, name)[rows] for name in ("ids", "patients", "assayed")},
        **{name: getattr(cohort, name).iloc[rows].reset_index(drop=True) for name in ("covariates", "provenance")},
        outcomes={"relapse": Outcome(relapse.status[rows], relapse.years[rows])},
        matrix=Matrix(tuple(np.array(cohort.matrix.features)[columns]), cohort.matrix.values[np.ix_(rows, columns)]),
    )

    assert run_without_failures(permuted_inputs) == run_without_failures(inputs)


def test_duplicates_are_detected_on_renamed_feature_subset():
    inputs = make_inputs("duplicate-samples", patients=100, replicates=0)
    matrix = inputs.development.matrix
    subset = Matrix(tuple(name.lower() for name in matrix.features[:120]), matrix.values[:, :120])

    expected = [pair.specimens for pair in run_without_failures(inputs).duplicates.pairs]
    actual_pairs = run_without_failures(
        replace(inputs, development=replace(inputs.development, matrix=subset))
    ).duplicates.pairs

    assert len(expected) >= 4
    assert [pair.specimens for pair in actual_pairs] == expected


def test_remove_identifiers_removes_all_ids():
    results = run_without_failures(make_inputs("duplicate-samples", "shared-identifiers", patients=100))

    assert "SIM-DEV-0" in results.model_dump_json()
    assert "-000" not in results.remove_identifiers().model_dump_json()


def test_blinded_diagnostics_contain_no_outcome_data():
    results = run_without_failures(make_inputs("batch-confounding", patients=100).remove_outcomes())
    variables = [variable for cohort in results.batches for variable in cohort.variables]

    assert variables
    assert not any(variable.outcome or variable.concordance or variable.levels[0].events for variable in variables)
    assert not results.proxies
    assert not results.follow_up


DEGENERATE_COHORTS = {
    "constant features": lambda cohort: {"matrix": replace(cohort.matrix, values=cohort.matrix.values * 0 + 1)},
    "all provenance missing": lambda cohort: {"provenance": cohort.provenance.where(cohort.provenance == "")},
    "one level per specimen": lambda cohort: {"provenance": pd.DataFrame({"batch": pd.Categorical(cohort.ids)})},
    "no events": lambda cohort: {"outcomes": {"relapse": Outcome(np.zeros(len(cohort), int), np.ones(len(cohort)))}},
    "all outcomes missing": lambda cohort: {
        "outcomes": {"relapse": Outcome(np.full(len(cohort), -1), np.full(len(cohort), np.nan))}
    },
    "three assays": lambda cohort: {"assayed": np.arange(len(cohort)) < 3},
}


@pytest.mark.parametrize("case", DEGENERATE_COHORTS)
def test_diagnostics_handle_degenerate_cohort(case):
    inputs = make_inputs(patients=40, features=80, replicates=0)

    assert run_without_failures(replace_cohort(inputs, **DEGENERATE_COHORTS[case](inputs.cohorts[0]))).batches
