from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from evaluations.core.training.develop import develop_model
from evaluations.core.training.signature_export import build_signature
from registry.core.base.errors import InputError
from registry.core.base.files import DiskFile
from registry.core.cohorts.cohort import COMPETING, EVENT, Matrix, Outcome
from registry.core.scoring import check_test_vectors, compute_prediction, run_steps
from registry.core.signatures.writer import write_signature
from registry.core.specs.duration import Duration
from registry.core.specs.loader import load_spec
from registry.core.specs.signature import Signature
from tests.evaluations.core.training.recipes import (
    ENDPOINTS,
    RECIPE_FIELDS_BY_KIND,
    UNIVARIATE_SELECTOR,
    make_recipe,
    simulate_irregular_cohort,
)


def develop_and_reload_signature(recipe_spec, cohort, endpoint, output_directory):
    development_result = develop_model(recipe_spec, cohort, endpoint)
    return development_result, load_spec(
        Signature, DiskFile(write_signature(build_signature(development_result, cohort, {}, {}), output_directory))
    )


def assert_scores_match_model(signature, development, cohort):
    model, specimens = development.model, development.dataset.replace_specimens(cohort.matrix.values, cohort.covariates)
    prediction = compute_prediction(signature, run_steps(signature, cohort).values, None)
    assert prediction.score == pytest.approx(
        model.compute_scores(specimens, specimens.all_rows), abs=1e-12, nan_ok=True
    )
    scored_rows = np.flatnonzero(~np.isnan(prediction.score))
    assert len(scored_rows) > 0.9 * len(cohort)
    assert prediction.group[scored_rows].tolist() == (model.compute_margins(specimens, scored_rows) >= 0).tolist()


@pytest.mark.parametrize("endpoint", ENDPOINTS)
@pytest.mark.parametrize("kind", RECIPE_FIELDS_BY_KIND)
def test_exported_signature_scores_match_model(kind, endpoint, tmp_path):
    recipe_spec, cohort = make_recipe(**RECIPE_FIELDS_BY_KIND[kind]), simulate_irregular_cohort()
    development_result, signature = develop_and_reload_signature(recipe_spec, cohort, endpoint, tmp_path)
    assert_scores_match_model(signature, development_result, cohort)
    assert_scores_match_model(signature, development_result, simulate_noise_cohort(40, 70, seed=9))
    assert len(signature.test_vectors) >= 5
    assert signature.development.recipe == recipe_spec


def test_vectors_detect_changed_weight_and_contain_no_patient_data(tmp_path):
    cohort = simulate_noise_cohort(60, 30, seed=1, shift=1)
    _, signature = develop_and_reload_signature(make_recipe(select=UNIVARIATE_SELECTOR), cohort, "response", tmp_path)
    assert not np.isin([list(vector.inputs.values()) for vector in signature.test_vectors], cohort.matrix.values).any()
    document = signature.to_document()
    document["steps"][0]["weights"][signature.inputs[0]] *= 1.001
    with pytest.raises(InputError, match="test vectors"):
        check_test_vectors(Signature.model_validate(document))


def test_missing_inputs_are_allowed_only_if_present_in_training(tmp_path):
    _, complete_data_signature = develop_and_reload_signature(
        make_recipe(select=UNIVARIATE_SELECTOR), simulate_noise_cohort(60, 30, seed=1, shift=1), "response", tmp_path
    )
    _, missing_data_signature = develop_and_reload_signature(
        make_recipe(select=UNIVARIATE_SELECTOR), simulate_irregular_cohort(), "response", tmp_path
    )
    assert (complete_data_signature.steps[0].missing, missing_data_signature.steps[0].missing) == (None, "skip")


def test_special_characters_in_names_and_levels_round_trip(tmp_path):
    cohort = simulate_noise_cohort(60, 6, seed=1, shift=1)
    grade = cohort.covariates["grade"].cat.rename_categories(["a", "Crohn's", '5" <b>'])
    features = ("score", "weighted sum", "=SUM(A1)", "HLA-DRB1", "219340_s_at", "Łódź")
    cohort = replace(cohort, matrix=Matrix(features, cohort.matrix.values), covariates=pd.DataFrame({"grade": grade}))
    development_result, signature = develop_and_reload_signature(
        make_recipe(covariates="grade"), cohort, "response", tmp_path
    )
    assert_scores_match_model(signature, development_result, cohort)
    assert set(signature.inputs) == {*features, "grade"}


def test_covariate_only_model_exports_signature(tmp_path):
    cohort = replace(simulate_noise_cohort(60, 1, seed=1), matrix=None)
    development_result, signature = develop_and_reload_signature(
        make_recipe(covariates=["age", "grade"]), cohort, "relapse", tmp_path
    )
    scores = compute_prediction(signature, run_steps(signature, cohort).values, None).score
    assert scores == pytest.approx(
        development_result.model.compute_scores(development_result.dataset, development_result.dataset.all_rows)
    )


def test_risk_section_is_exported_only_when_absolute_risk_is_estimable(tmp_path):
    cohort, recipe_spec = (
        simulate_noise_cohort(300, 20, seed=1, shift=1),
        make_recipe(select=UNIVARIATE_SELECTOR, horizon="3 years"),
    )
    _, signature = develop_and_reload_signature(recipe_spec, cohort, "relapse", tmp_path)
    relapse = cohort.outcomes["relapse"]
    risks = compute_prediction(signature, run_steps(signature, cohort).values, Duration("36 months")).risk
    assert risks.mean() == pytest.approx(1 - (np.exp(-3 / 8) + np.exp(-3 / 1.6)) / 2, abs=0.06)

    status = np.where((relapse.status == EVENT) & (np.arange(300) % 4 == 0), COMPETING, relapse.status)
    competing_risks_cohort = replace(cohort, outcomes={"relapse": Outcome(status, relapse.years)})
    case_control_cohort = replace(cohort, spec=cohort.spec.model_copy(update={"design": "case-control"}))
    assert develop_and_reload_signature(recipe_spec, competing_risks_cohort, "relapse", tmp_path)[1].risk is None
    assert develop_and_reload_signature(recipe_spec, case_control_cohort, "response", tmp_path)[1].risk is None
    assert (
        develop_and_reload_signature(
            make_recipe(select=UNIVARIATE_SELECTOR, learner={"kind": "centroid"}), cohort, "response", tmp_path
        )[1].risk
        is None
    )
    assert develop_and_reload_signature(recipe_spec, cohort, "response", tmp_path)[1].risk.kind == "logistic"


def test_unquotable_level_is_rejected_before_training():
    cohort = simulate_noise_cohort(60, 6, seed=1)
    grade = cohort.covariates["grade"].cat.rename_categories(["a", "b", "5' 3\""])
    with pytest.raises(InputError, match="both single and double quotes"):
        develop_model(
            make_recipe(covariates="grade"), replace(cohort, covariates=pd.DataFrame({"grade": grade})), "response"
        )


def test_note_reports_unscorable_patient_count(tmp_path):
    cohort = simulate_noise_cohort(60, 4, seed=1, shift=1)
    cohort.matrix.values[:7, 1:] = cohort.matrix.values[7:9, 2:] = np.nan
    development_result, signature = develop_and_reload_signature(make_recipe(), cohort, "response", tmp_path)
    assert np.isnan(compute_prediction(signature, run_steps(signature, cohort).values, None).score).sum() == 7
    assert development_result.results.notes[-1].startswith("7 of these patients lack more than 50%")
