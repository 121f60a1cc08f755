"""Tests of recalibration, and of the signature that it writes."""

from dataclasses import replace

import pytest
import yaml

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from audits.core.recalibrated_signature import build_recalibrated_signature
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.evaluate import evaluate_plan
from evaluations.core.simulation import write_study
from prespec.rehearsal import rehearse
from registry.core.base.errors import InputError
from registry.core.ledger.digests import compute_digest
from registry.core.specs.loader import parse_spec
from registry.core.specs.signature import Signature
from tests.evaluations.core.r_reference.paired_and_imputed import load_answers, simulate_miscalibrated_frame
from tests.support import clients, factories
from tests.support.input_factories import evaluate_frame, make_hypothesis, make_inputs, simulate_frame


@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_recalibration_matches_r_and_is_corrected_for_optimism(kind):
    evaluation = evaluate_frame(simulate_miscalibrated_frame(kind), recalibrate=True)
    expected = load_answers()["recalibration"][kind]
    assert {metric: evaluation.find_estimate(metric).estimate for metric in expected} == pytest.approx(expected)
    brier = evaluation.find_estimate("brier", model="recalibrated")
    assert brier.details["apparent"] < min(brier.estimate, evaluation.find_estimate("brier").estimate)


@pytest.mark.parametrize(
    ("kind", "risk"),
    [
        ("binary", {"kind": "probability", "from": "chance"}),
        ("binary", {"kind": "logistic"}),
        ("binary", None),
        ("survival", {"kind": "probability", "from": "chance", "at": "5 years"}),
        ("survival", {"kind": "cox", "baseline_survival": {"5 years": 0.999}}),
        ("competing", None),
    ],
)
def test_new_signature_gives_the_recalibrated_risks_and_the_same_groups(kind, risk):
    frame = simulate_miscalibrated_frame(kind).drop(columns=["old", "old_risk"])
    groups = {"cuts": [5], "labels": ["low", "high"]}
    inputs = make_inputs(
        frame.assign(score=frame["score"] + 5), recalibrate=True, signature={"risk": risk, "groups": groups}
    )
    results = assess(inputs)
    new_inputs = replace(inputs, signature=build_recalibrated_signature(results, "cohort.yaml"))
    evaluation = evaluate_plan(build_patient_table(new_inputs))
    expected_brier = results.find_estimate("brier", model="recalibrated").details["apparent"]
    assert evaluation.find_estimate("brier").estimate == pytest.approx(expected_brier)
    assert evaluation.find_estimate("calibration_slope").estimate == pytest.approx(1, abs=1e-4)
    assert evaluation.find_estimate("risk", group="low") == results.find_estimate("risk", group="low")


def test_rehearsal_writes_a_signature_that_cannot_be_validated_on_the_same_cohort(tmp_path):
    inputs = make_inputs(simulate_miscalibrated_frame("binary").drop(columns=["old", "old_risk"]), recalibrate=True)
    write_study(inputs, tmp_path / "study")
    rehearse(tmp_path / "study").write(tmp_path / "out")
    plan = inputs.plan.to_document() | {"signature": "../out/recalibrated/signature.yaml", "recalibrate": False}
    (tmp_path / "study" / "plan.yaml").write_text(yaml.safe_dump(plan))
    results = rehearse(tmp_path / "study").results
    assert results.signature.development.parent.digest == compute_digest(inputs.signature.to_document())
    assert "resubstitution" in [finding.rule for finding in results.findings if finding.status == "flagged"]


def test_released_signature_has_only_rounded_parameters_and_no_threshold_counts():
    inputs = make_inputs(simulate_frame(1200, 1, kind="binary"), recalibrate=True, thresholds=[0.3])
    exact_results = assess(inputs)
    released_results = apply_disclosure_control(exact_results, build_patient_table(inputs), min_cell_size=5)
    [step] = [
        step for step in build_recalibrated_signature(released_results, "id").steps if step.name == "recalibrated"
    ]
    exact_values = [exact_results.find_estimate(f"recalibration_{name}").estimate for name in ("intercept", "slope")]
    assert [step.intercept, *step.weights.values()] == [round(value, 2) for value in exact_values]
    assert exact_results.find_estimate("sensitivity", model="recalibrated", threshold=0.3).estimate
    assert released_results.find_estimate("sensitivity", model="recalibrated", threshold=0.3).estimate is None


def test_no_signature_is_built_from_withheld_parameters_or_a_reversed_score():
    inputs = make_inputs(simulate_frame(25, 1, kind="binary"), recalibrate=True)
    exact_results = assess(inputs)
    released_results = apply_disclosure_control(exact_results, build_patient_table(inputs), min_cell_size=5)
    assert build_recalibrated_signature(exact_results, "id")
    assert build_recalibrated_signature(released_results, "id") is None
    reversed_results = assess(make_inputs(simulate_frame(200, 1, kind="binary", slope=-1), recalibrate=True))
    assert build_recalibrated_signature(reversed_results, "id") is None


@pytest.mark.parametrize(
    ("columns", "plan", "code"),
    [
        ({"cohort": ["A", "B"] * 30}, {}, "cannot-recalibrate"),
        ({}, {"design": "case-control"}, "cannot-recalibrate"),
        ({}, {"hypotheses": [make_hypothesis("brier", where={"model": "recalibrated"}, below=0.3)]}, "not-primary"),
    ],
)
def test_unsupported_recalibration_is_rejected(columns, plan, code):
    with pytest.raises(InputError) as error:
        evaluate_frame(simulate_frame(60, 1, kind="binary").assign(**columns), recalibrate=True, **plan)
    assert [problem.code for problem in error.value.problems] == [code]


@pytest.mark.django_db
def test_registered_study_serves_a_signature_that_can_be_registered():
    samples = factories.simulate_samples(seed=1, patients=1100)
    study = factories.make_study(cohort=factories.make_cohort(samples=samples), recalibrate=True)
    url = f"/api/v1/studies/{study.pk}/recalibrated.yaml"
    assert url in clients.make_session_client().get(f"/studies/{study.pk}/").text
    signature = parse_spec(Signature, yaml.safe_load(clients.make_api_client().get(url).content))
    registered_signature = factories.make_signature(study.team, **signature.to_document())
    assert registered_signature.development_cohort_id == study.plan.spec.cohorts[0]
