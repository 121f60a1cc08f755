from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from registry.core.cohorts.cohort import Matrix
from tests.audits.core.rules.rule_factories import (
    copy_rows,
    make_inputs,
    replace_cohort,
    replace_cohort_spec,
    replace_plan,
    replace_signature,
    replace_values,
    run_audit,
    run_preflight,
)


def assign_ids(cohort, pattern, start=1):
    ids = np.array([pattern.format(number) for number in range(start, start + len(cohort))], dtype=object)
    return replace(cohort, ids=ids, patients=ids, spec=cohort.spec.model_copy(update={"patient": None}))


def make_serial_id_inputs(pattern, start=1):
    inputs = make_inputs(patients=80, features=20, replicates=0)
    development_cohort = assign_ids(inputs.development, pattern, start)
    return replace(inputs, cohorts=(assign_ids(inputs.cohorts[0], pattern, start + 5),), development=development_cohort)


@pytest.mark.parametrize(
    ("pattern", "start", "status"),
    [
        ("{}", 1, "passed"),
        ("S{}", 1, "passed"),
        ("Patient {:03d}", 101, "passed"),
        ("BRCA_{}", 1, "passed"),
        ("GSM{}", 177_885, "flagged"),
        ("{}0417", 100, "flagged"),
    ],
)
def test_only_row_numbers_may_collide_by_chance(pattern, start, status):
    assert run_preflight(make_serial_id_inputs(pattern, start))["shared-identifiers"].status == status


def replace_ids(inputs, development, validation):
    cohorts = [
        replace(assign_ids(cohort, "{}"), ids=ids, patients=ids)
        for cohort, names in ((inputs.development, development), (inputs.cohorts[0], validation))
        for ids in [np.array(list(map(str, names))[: len(cohort)], dtype=object)]
    ]
    return replace(inputs, development=cohorts[0], cohorts=(cohorts[1],))


ID_SCHEMES = {
    "centre and patient": (
        [1000 * centre + number for centre in range(1, 21) for number in range(1, 5)],
        [1000 * centre + number for centre in range(1, 41) for number in range(1, 3)],
        "passed",
    ),
    "one hospital number": (range(10_007, 99_999, 1009), [10_007, *range(10_100, 99_999, 997)], "passed"),
    "many hospital numbers": (range(10_007, 99_999, 1009), range(10_007, 999_999, 10_090), "flagged"),
    "a file extension": ([f"GSM{n}.CEL.gz" for n in range(500, 580)], [f"GSM{n}" for n in range(579, 659)], "flagged"),
    "an aliquot": (
        [f"TCGA-A1-A{n}-01A" for n in range(500, 580)],
        [f"TCGA.A1.A{n}" for n in range(579, 659)],
        "flagged",
    ),
}


@pytest.mark.parametrize("id_scheme", ID_SCHEMES)
def test_shared_identifiers_handles_realistic_id_schemes(id_scheme):
    *names, status = ID_SCHEMES[id_scheme]
    inputs = replace_ids(make_inputs(patients=80, features=20, replicates=0), *names)

    assert run_preflight(inputs)["shared-identifiers"].status == status


def test_row_number_ids_match_despite_one_recoded_covariate():
    inputs = make_inputs(patients=80, features=20, replicates=0)
    recoded_covariates = inputs.development.covariates.assign(
        grade=lambda table: table["grade"].cat.rename_categories(["I", "II", "III"])
    )

    finding = run_preflight(replace_cohort(replace_ids(inputs, range(80), range(80)), covariates=recoded_covariates))[
        "shared-identifiers"
    ]

    assert finding.evidence["patients"] == 80


def test_accession_is_matched_within_longer_identifier():
    inputs = replace_signature(
        make_inputs(patients=60, features=20, development=0), development={"sources": "Wang (GSE2034)"}
    )

    assert run_preflight(replace_cohort_spec(inputs, sources="GEO gse2034"))["shared-source"].status == "flagged"
    assert run_preflight(replace_cohort_spec(inputs, sources="GEO GSE20345"))["shared-source"].status == "passed"


def test_unidentified_development_patients_from_same_trial_are_not_checked():
    inputs = make_inputs("shared-source", trial=True, patients=60, features=20, development=0)

    assert run_preflight(inputs)["trained-on-trial-arm"].status == "not-checked"


def test_row_number_ids_match_if_records_agree():
    inputs = make_serial_id_inputs("S{}")
    covariates = inputs.cohorts[0].covariates.copy()
    covariates.iloc[:3] = inputs.development.covariates.iloc[5:8].to_numpy()

    finding = run_preflight(replace_cohort(inputs, covariates=covariates))["shared-identifiers"]

    assert finding.evidence["identifiers"] == ["S6", "S7", "S8"]
    assert finding.confidential == ["identifiers"]


def test_row_numbers_with_no_records_to_compare_are_not_checked():
    inputs = make_serial_id_inputs("S{}")
    development_without_covariates = replace(inputs.development, covariates=inputs.development.covariates[[]])

    assert (
        run_preflight(replace(inputs, development=development_without_covariates))["shared-identifiers"].status
        == "not-checked"
    )


def test_identifier_matches_after_r_name_mangling():
    inputs = make_inputs(patients=60, features=20, replicates=0)
    ids = inputs.cohorts[0].ids.copy()
    ids[0] = "sim.dev.00003.a"

    assert run_preflight(replace_cohort(inputs, ids=ids))["shared-identifiers"].evidence["identifiers"] == [ids[0]]


def test_single_duplicate_pair_is_major_unless_records_agree():
    inputs = make_inputs(patients=80)
    first_index, second_index = np.flatnonzero(inputs.cohorts[0].assayed)[:2]

    different_patients = run_preflight(copy_rows(inputs, [first_index], [second_index]))["duplicate-samples"]
    same_patient = run_preflight(make_inputs(patients=80, flaws={"duplicate-samples": 1}, replicates=0))[
        "duplicate-samples"
    ]

    assert (different_patients.severity, different_patients.evidence["records_agree"]) == ("major", 0)
    assert (same_patient.severity, same_patient.evidence["records_agree"]) == ("critical", 1)


@pytest.mark.parametrize(("features", "copy_kind"), [(30, "exact or nearly exact"), (12, "exact")])
def test_summary_states_detection_limit_with_few_features(features, copy_kind):
    inputs = make_inputs(patients=60, features=30)
    matrix = inputs.development.matrix
    reduced_development = replace(
        inputs.development, matrix=Matrix(matrix.features[:features], matrix.values[:, :features])
    )

    finding = run_preflight(replace(inputs, development=reduced_development))["duplicate-samples"]

    assert finding.status == "passed"
    assert f"only {copy_kind} copies" in finding.summary


def test_duplicates_are_detected_after_rounding_and_exponentiation():
    inputs = make_inputs(patients=100, features=30, replicates=0)
    development_cohort, cohort = inputs.development, inputs.cohorts[0]
    development_rows, validation_rows = (
        np.flatnonzero(development_cohort.assayed)[:3],
        np.flatnonzero(cohort.assayed)[:3],
    )

    def copy_development_rows(feature_values):
        feature_values[validation_rows] = development_cohort.matrix.values[development_rows]
        return np.exp2(feature_values).round(1)

    finding = run_preflight(replace_values(inputs, copy_development_rows))["duplicate-samples"]

    assert (
        finding.evidence["pairs"]
        == np.column_stack([cohort.ids[validation_rows], development_cohort.ids[development_rows]]).tolist()
    )


def test_genes_listed_as_covariates_are_searched_for_exact_duplicates():
    inputs = make_inputs(patients=100, features=20, replicates=0, development=0)
    genes = pd.DataFrame(np.random.default_rng(1).normal(size=(100, 6)), columns=list("uvwxyz"))
    genes.iloc[[1, 3]] = genes.iloc[[0, 2]].to_numpy()
    inputs = replace_signature(inputs, steps=[{"name": "score", "kind": "formula", "formula": "u + v"}])
    inputs = replace_cohort(replace_plan(inputs, covariates=[], subgroups=[]), matrix=None, covariates=genes)

    assert run_preflight(inputs)["duplicate-samples"].evidence["count"] == 2


@pytest.mark.parametrize("features", [22, 100])
def test_sparse_counts_of_few_features_give_no_fingerprint(features):
    inputs = make_inputs(patients=100, features=features, development=0)
    rng = np.random.default_rng(1)
    sparse_inputs = replace_values(
        inputs, lambda feature_values: rng.poisson(rng.gamma(0.08, 400, feature_values.shape)) + feature_values * 0
    )

    assert "only exact copies" in run_preflight(sparse_inputs)["duplicate-samples"].summary


def test_duplicates_are_not_checked_without_shared_features():
    inputs = make_inputs(patients=60, features=100, cohorts=2)
    names = inputs.signature.inputs
    first_cohort, second_cohort = inputs.cohorts
    columns = [second_cohort.matrix.features.index(name) for name in names]
    as_covariates = pd.DataFrame(second_cohort.matrix.values[:, columns] > 8, columns=names).astype(float)
    second_cohort = replace(second_cohort, matrix=None, covariates=second_cohort.covariates.join(as_covariates))

    assert (
        run_preflight(replace(inputs, cohorts=(first_cohort, second_cohort)))["duplicate-samples"].status
        == "not-checked"
    )


def test_validation_on_development_cohort_is_flagged_regardless_of_declaration():
    inputs = make_inputs(patients=80)

    finding = run_preflight(replace(inputs, development=inputs.cohorts[0]))["resubstitution"]

    assert (finding.status, finding.basis) == ("flagged", "verified")


def test_training_on_control_arm_of_another_trial_passes():
    inputs = make_inputs(trial=True, patients=100)
    development_document = inputs.signature.development.to_document() | {"trained_on_arm": "control"}

    assert (
        run_audit(replace_signature(inputs, development=development_document))["trained-on-trial-arm"].status
        == "passed"
    )
