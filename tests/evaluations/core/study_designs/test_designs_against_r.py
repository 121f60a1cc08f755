"""Comparison of sampled and left-truncated studies with R's stored answers, and with double programming."""

import json
from dataclasses import replace
from functools import cache

import pytest
import yaml

from evaluations.core.confirmation.comparison import confirm_hypotheses
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.evaluate import evaluate_plan
from evaluations.core.metrics import METRICS
from evaluations.core.results import Verdict
from registry.core.base.files import DiskFile
from registry.core.cohorts.loader import load_cohort
from registry.core.specs.estimate_key import EstimateFilter
from tests.evaluations.core.r_reference.design_cases import CASES, PLAN, REFERENCE_DIRECTORY, simulate_case_cohort
from tests.support.input_factories import make_hypothesis, make_inputs

ANSWERS = json.loads((REFERENCE_DIRECTORY / "design_answers.json").read_text())
HYPOTHESES = [make_hypothesis("likelihood_ratio", significant=True)]


@cache
def evaluate_case(name):
    patient_table = build_patient_table(make_inputs(CASES[name](), hypotheses=HYPOTHESES, **PLAN))
    return patient_table, evaluate_plan(patient_table)


@pytest.mark.parametrize("name", CASES)
def test_estimates_agree_with_r(name):
    _, evaluation = evaluate_case(name)
    differences = []
    for answer in ANSWERS[name]:
        estimate = evaluation.find_estimate(answer["metric"], EstimateFilter(**dict(answer["where"])))
        differences += [
            (str(estimate.key), field, getattr(estimate, field), answer[field])
            for field in answer.keys() & {"estimate", "lower", "upper", "se"}
            if getattr(estimate, field) != pytest.approx(answer[field], rel=answer["tolerance"])
        ]
    assert not differences


@pytest.mark.parametrize("name", CASES)
def test_double_programming_agrees_on_every_metric(name):
    patient_table, evaluation = evaluate_case(name)
    # One estimate for each metric and model keeps the test fast.
    estimates = {
        (estimate.metric, estimate.where.against): estimate
        for estimate in evaluation.estimates
        if estimate.estimate is not None and METRICS[estimate.metric].claim != "none" and not estimate.where.model
    }
    verdicts = [
        Verdict.model_construct(id=str(estimate.key), metric=estimate.metric, where=estimate.where)
        for estimate in estimates.values()
    ]
    confirmations = confirm_hypotheses(patient_table, evaluation.model_copy(update={"hypotheses": verdicts}))
    reasons = {confirmation.id: confirmation.reason for confirmation in confirmations}
    assert not {key: reason for key, reason in reasons.items() if "The second computation" in (reason or "")}
    assert sum(confirmation.status == "confirmed" for confirmation in confirmations) >= 3


@pytest.mark.parametrize("name", ["case_cohort", "stratified_case_cohort"])
def test_case_cohort_hazard_ratio_agrees_with_cch(name, tmp_path):
    frame = simulate_case_cohort()
    sampling = {"subcohort": "subcohort", "cohort_size": len(frame)}
    if name == "stratified_case_cohort":
        sampling |= {"strata": "stratum", "cohort_size": frame["stratum"].value_counts().to_dict()}
    frame = frame[(frame["status"] == 1) | (frame["subcohort"] == 1)]
    inputs = make_inputs(
        frame[["score", "group", "time", "status"]], hypotheses=[make_hypothesis("harrell_c", above=0.5)]
    )
    frame.to_csv(tmp_path / "samples.csv", index_label="id")
    (tmp_path / "cohort.yaml").write_text(yaml.safe_dump(inputs.cohorts[0].spec.to_document() | {"sampling": sampling}))
    inputs = replace(inputs, cohorts=(load_cohort(DiskFile(tmp_path / "cohort.yaml")),))
    estimate, [answer] = (
        evaluate_plan(build_patient_table(inputs)).find_estimate("hazard_ratio", group="g1"),
        ANSWERS[name],
    )
    assert estimate.estimate == pytest.approx(answer["estimate"], rel=1e-6)
    # `cch` adds the sampling variance to the model-based one, and Prespec uses the jackknife for both.
    assert estimate.se == pytest.approx(answer["se"], rel=0.05)
