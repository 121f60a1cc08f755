"""Tests of multiple imputation, from the pooling rules to the report."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

from audits.core.engine import assess, run_preflight_checks
from audits.core.report.build import build_report
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.evaluate import evaluate_plan
from evaluations.core.imputation.chained_equations import iter_imputations
from evaluations.core.imputation.datasets import iter_imputed_tables
from evaluations.core.simulation import Scenario, simulate, write_study
from evaluations.core.stats.imputation_rules import PooledInterval, apply_rubins_rules, pool_chi_squared
from evaluations.core.stats.intervals import IDENTITY_SCALE, LOGIT_SCALE, ClopperPearson, WaldInterval
from registry.core.base.errors import InputError
from registry.core.cohorts.cohort import Matrix
from registry.core.studies.directory import load_study
from tests.evaluations.core.r_reference.paired_and_imputed import load_answers, simulate_incomplete_frame
from tests.support.input_factories import evaluate_frame, make_hypothesis, make_inputs, simulate_frame

KINDS = ("binary", "survival")
IMPUTED_SCORE = {"datasets": 3, "inputs": ["score"]}


@pytest.mark.parametrize("kind", KINDS)
def test_pooling_rules_match_mice_on_its_own_datasets(kind):
    answers = load_answers()["imputed"][kind]
    for expected in (answers["adjusted_ratio"], answers["concordance"]):
        pairs = zip(expected["estimates"], np.sqrt(expected["variances"]), strict=True)
        pooled = apply_rubins_rules([WaldInterval(IDENTITY_SCALE, center, se) for center, se in pairs])
        assert [pooled.center, pooled.se, pooled.df] == pytest.approx([expected[key] for key in ("center", "se", "df")])
    test = answers["likelihood_ratio"]
    assert pool_chi_squared(np.array(test["statistics"]), 1).p == pytest.approx(test["p"], rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("kind", "ratio_metric", "concordance_metric"),
    [("binary", "adjusted_odds_ratio_per_sd", "auc"), ("survival", "adjusted_hazard_ratio_per_sd", "harrell_c")],
)
def test_imputed_estimates_agree_with_mice_within_simulation_error(kind, ratio_metric, concordance_metric):
    plan = {"covariates": ["age", "grade"], "linear": ["age"], "imputation": {"datasets": 20, "inputs": ["score"]}}
    evaluation, answers = evaluate_frame(simulate_incomplete_frame(kind), **plan), load_answers()["imputed"][kind]
    for metric, expected, transform in (
        (ratio_metric, answers["adjusted_ratio"], np.log),
        (concordance_metric, answers["concordance"], special.logit),
    ):
        estimate = evaluation.find_estimate(metric)
        assert transform(estimate.estimate) == pytest.approx(expected["center"], abs=expected["se"] / 2)
        assert estimate.se == pytest.approx(expected["se"], rel=0.25)
        assert estimate.n == 500


def test_pooled_decision_keeps_an_exact_interval_and_widens_with_disagreement():
    def compute_limits(proportions):
        intervals = tuple(ClopperPearson(proportion, 20) for proportion in proportions)
        approximations = [interval.approximate_normal(interval.proportion, LOGIT_SCALE) for interval in intervals]
        return PooledInterval(intervals, apply_rubins_rules(approximations)).compute_limits(0.05)

    exact_limits, varied_limits = compute_limits([0.8] * 4), compute_limits([0.7, 0.8, 0.8, 0.9])
    assert exact_limits == pytest.approx(ClopperPearson(0.8, 20).compute_limits(0.05), abs=1e-5)
    assert varied_limits[0] < exact_limits[0] < exact_limits[1] < varied_limits[1]


def test_imputed_values_are_observed_values_and_follow_a_nominal_predictor():
    rng = np.random.default_rng(0)
    category = pd.Series(np.resize(["a", "b", "c"], 150), dtype="category")
    number = pd.Series(np.resize([0.1, 700.3, 0.1], 150))
    targets = pd.DataFrame(
        {"category": category.mask(rng.random(150) < 0.3), "number": number.mask(rng.random(150) < 0.3)}
    )
    [imputed] = iter_imputations(targets, [category], 1, seed=1)
    assert imputed["category"].equals(category)
    assert imputed["number"].equals(number)


def test_complete_case_results_are_those_of_the_plan_without_imputation():
    frame, plan = simulate_incomplete_frame("survival", 150), {"covariates": ["age", "grade"], "subgroups": ["grade"]}
    imputed, unimputed = evaluate_frame(frame, imputation=IMPUTED_SCORE, **plan), evaluate_frame(frame, **plan)
    for expected in unimputed.estimates:
        complete_case = imputed.find_estimate(*expected.key, analysis="complete-case")
        assert complete_case.model_copy(update={"where": expected.where}) == expected
    assert imputed.curves == unimputed.curves
    assert (imputed.flow.analysed, imputed.flow.excluded, imputed.flow.missing_covariates) == (150, {}, 0)
    assert {count.name: count.patients for count in imputed.flow.missing_values} == dict(
        frame[["score", "grade"]].isna().sum()
    )
    assert imputed.find_estimate("auc", subgroup="grade=I").n == np.sum(frame["grade"] == "I")


def test_imputing_covariates_changes_only_the_estimates_that_use_them():
    frame = simulate_frame(150, 1, kind="binary")
    frame["age"] = frame["age"].mask(frame.index % 4 == 0)
    plan = {"covariates": ["age"], "thresholds": [0.3]}
    imputed, unimputed = evaluate_frame(frame, imputation={"datasets": 3}, **plan), evaluate_frame(frame, **plan)
    for estimate in imputed.estimates:
        uses_age = unimputed.find_estimate(*estimate.key).n < estimate.n
        assert (imputed.find_estimate(*estimate.key, analysis="complete-case") is not None) == uses_age
        assert uses_age or estimate == unimputed.find_estimate(*estimate.key)
    assert imputed.find_estimate("likelihood_ratio").method.endswith("D2 rule")
    tradeoff, gain = (
        imputed.find_estimate(metric, against="established", threshold=0.3)
        for metric in ("test_tradeoff", "delta_net_benefit")
    )
    assert tradeoff.estimate == pytest.approx(1 / gain.estimate)


def test_imputing_an_input_of_the_comparator_leaves_the_signatures_estimates_unchanged():
    frame = simulate_frame(100, 1, kind="binary").drop(columns="old_risk")
    frame["old"] = frame["old"].mask(frame.index < 30)
    imputed, unimputed = evaluate_frame(frame, imputation={"datasets": 2, "inputs": ["old"]}), evaluate_frame(frame)
    assert imputed.find_estimate("brier") == unimputed.find_estimate("brier")
    assert [
        imputed.find_estimate("delta_auc", against="comparator", analysis=analysis).n
        for analysis in (None, "complete-case")
    ] == [100, 70]


def test_imputation_without_missing_values_changes_nothing():
    frame = simulate_frame(80, 1, kind="binary")
    assert evaluate_frame(frame, covariates=["age"], imputation=IMPUTED_SCORE) == evaluate_frame(
        frame, covariates=["age"]
    )


def test_imputation_depends_on_the_seed_and_not_on_row_order():
    frame = simulate_incomplete_frame("binary", 100)
    aucs = [
        evaluate_frame(patients, imputation=IMPUTED_SCORE, seed=seed).find_estimate("auc").estimate
        for patients, seed in ((frame, 1), (frame.sample(frac=1, random_state=0), 1), (frame, 2))
    ]
    assert aucs[0] == aucs[1] != aucs[2]


def test_listed_feature_is_imputed_but_a_failed_assay_or_another_feature_is_not():
    frame = simulate_frame(120, 1, kind="binary")[["score", "y"]]
    values = np.column_stack([frame["score"], np.random.default_rng(0).normal(size=120)])
    values[:30, 0], values[30:35, 1], values[35:37] = np.nan, np.nan, np.nan
    signature = {"steps": [{"name": "sum", "kind": "linear", "weights": {"A": 1, "B": 0.1}}]}
    inputs = make_inputs(
        frame, signature=signature, matrix=Matrix(("A", "B"), values), imputation={"datasets": 2, "inputs": ["A"]}
    )
    [cohort] = inputs.cohorts
    patient_table = build_patient_table(
        replace(inputs, cohorts=(replace(cohort, assayed=~np.isnan(values).all(axis=1)),))
    )
    assert patient_table.build_flow().excluded == {"assay_failed": 2, "missing_input": 5}
    first, second = (table.signature.score for table in iter_imputed_tables(patient_table))
    assert np.isfinite(first[:30]).all()
    assert np.mean(first[:30] != second[:30]) > 0.5
    np.testing.assert_array_equal(first[30:], patient_table.complete_cases.signature.score[30:])
    assert np.isnan(values[:30, 0]).all()


def test_preflight_does_not_depend_on_which_patients_had_the_event():
    frame = simulate_incomplete_frame("binary", 150)
    plan = {"imputation": IMPUTED_SCORE, "hypotheses": [make_hypothesis("auc", above=0.5, assume=0.62)]}
    preflights = [
        run_preflight_checks(inputs, [count_totals(inputs.cohorts[0])])
        for inputs in (make_inputs(patients, **plan) for patients in (frame, frame.assign(y=np.roll(frame["y"], 7))))
    ]
    assert preflights[0] == preflights[1]
    assert (preflights[0].flow.analysed, preflights[0].power[0].patients) == (150, frame["score"].count())


@pytest.mark.parametrize(
    ("kind", "patient_count", "plan", "code"),
    [
        ("binary", 100, {"imputation": {}}, "needless-imputation"),
        ("binary", 100, {"imputation": {"inputs": ["age"]}}, "unknown-input"),
        ("binary", 25, {"imputation": IMPUTED_SCORE}, "too-few-observed"),
        ("survival", 100, {"imputation": IMPUTED_SCORE, "design": "case-control"}, "unsupported-imputation"),
    ],
)
def test_unsupported_imputation_is_rejected_without_outcomes(kind, patient_count, plan, code):
    with pytest.raises(InputError) as error:
        build_patient_table(make_inputs(simulate_incomplete_frame(kind, patient_count), **plan).remove_outcomes())
    assert [problem.code for problem in error.value.problems] == [code]


def test_imputed_study_is_decided_confirmed_audited_and_reported():
    frame = simulate_incomplete_frame("binary", 300).assign(site=np.resize(["a", "b", "c"], 300))
    hypotheses = [
        make_hypothesis("auc", above=0.55),
        make_hypothesis("likelihood_ratio", id="H2", significant=True),
        make_hypothesis("odds_ratio_per_sd", id="H3", role="secondary", where={"pooled": "site"}, below=1),
    ]
    inputs = make_inputs(
        frame, covariates=["age", "grade"], imputation=IMPUTED_SCORE | {"datasets": 8}, hypotheses=hypotheses
    )
    results = assess(inputs, confirm=True)
    assert [verdict.verdict for verdict in results.hypotheses] == ["met", "met", "not-met"]
    assert results.hypotheses[0].decision_lower <= results.find_estimate("auc").lower
    assert {confirmation.status for confirmation in results.confirmations} == {"partly-confirmed"}
    flagged_rules = {finding.rule for finding in results.findings if finding.status == "flagged"}
    assert not flagged_rules & {"imputed-inputs", "excluded-patients", "specimen-attrition", "no-added-value"}
    sections = {section.key: section.model_dump_json() for section in build_report(results).sections}
    missing_count = frame["score"].isna().sum()
    assert all(f"score ({missing_count})" in sections[key] for key in ("methods", "checklists"))
    assert "ROC curve (complete cases)" in sections["results-1"]
    assert "lacking score" in sections["patients"]
    assert f"CC: {results.find_estimate('auc', analysis='complete-case').estimate:.3f}" in sections["results-1"]


def test_simulator_writes_missing_values_and_a_comparator_that_survive_a_round_trip(tmp_path):
    inputs = simulate(Scenario(patients=150, features=20, development=0, missing=0.3, paired=True))
    write_study(inputs, tmp_path)
    patient_table = build_patient_table(load_study(tmp_path))
    counts = {count.name: count.patients for count in patient_table.build_flow().missing_values}
    assert counts.keys() == {"age", inputs.signature.inputs[0]}
    assert all(35 < count < 80 for count in counts.values())
    assert (
        0.7
        < np.mean(
            (patient_table.signature.group == patient_table.comparator.group)[patient_table.comparator.group >= 0]
        )
        < 1
    )


def test_mostly_imputed_input_is_flagged():
    frame = simulate_frame(120, 1, kind="binary")[["score", "y"]]
    results = assess(make_inputs(frame.assign(score=frame["score"].mask(frame.index >= 30)), imputation=IMPUTED_SCORE))
    assert next(finding.severity for finding in results.findings if finding.rule == "imputed-inputs") == "minor"


def test_locked_values_and_skipped_inputs_are_counted_by_input():
    frame = simulate_frame(60, 1, kind="binary")[["score", "age", "y"]]
    frame.loc[:6, "score"], frame.loc[5:13, "age"] = np.nan, np.nan
    steps = [
        {"name": "marker", "kind": "linear", "weights": {"score": 1}, "missing": {"score": 0}, "max_missing": 1},
        {"name": "sum", "kind": "linear", "weights": {"marker": 1, "age": 0.01}, "missing": "skip", "max_missing": 0.5},
    ]
    flow = evaluate_plan(build_patient_table(make_inputs(frame, signature={"steps": steps}))).flow
    counts = [(count.name, count.method, count.patients) for count in flow.missing_values]
    assert counts == [("score", "locked-value", 7), ("age", "skipped", 9)]
