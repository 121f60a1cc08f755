"""Tests that signatures with normalisation, model terms and trees are evaluated and audited on dummy cohorts."""

import pytest

from audits.core.engine import assess
from evaluations.core.simulation.data_requirements import DataRequirements
from evaluations.core.simulation.dummy import build_dummy_study
from registry.core.steps.tree_structure import Split, build_tree_document
from tests.support.input_factories import make_inputs, simulate_frame
from tests.support.signature_factories import make_signature

GENE_STEP = {"kind": "linear", "weights": {"A": 1, "B": -1}, "center": {"A": 0, "B": 0}, "scale": {"A": 1, "B": 1}}
TREE = {0: Split("grade", ("III",), 1, 2, True), 1: 1.0, 2: Split("A", 0.5, 3, 4, False), 3: 0.0, 4: 2.0}
STEPS = {
    "counts": [{"name": "total", "kind": "counts", "to": "log-cpm"}, GENE_STEP],
    "reference-genes": [{"name": "mean", "kind": "reference_genes", "genes": "ACTB", "values": "ct"}, GENE_STEP],
    "terms": [{"kind": "linear", "weights": {"gradeII": 1, "gradeIII:age": 0.1}}],
    "trees": [{"kind": "trees", "trees": [build_tree_document(TREE)], "categories": {"grade": ["I", "II", "III"]}}],
}


def assess_dummy_study(steps, **cohort_fields):
    inputs = make_inputs(simulate_frame(50, 1, kind="binary")[["score", "y"]])
    spec = inputs.cohorts[0].spec.model_copy(
        update={"covariates": {"age": "number", "grade": "category"}} | cohort_fields
    )
    requirements = DataRequirements(inputs.plan, make_signature(*steps), None, [spec])
    return assess(build_dummy_study(requirements, patients=60, features=10, seed=1))


@pytest.mark.parametrize("name", STEPS)
def test_every_dummy_patient_is_scored(name):
    results = assess_dummy_study(STEPS[name], features=None if name == "terms" else "features.csv")
    assert (results.flow.analysed, results.probes.failed) == (60, [])


def test_choice_of_most_variable_probe_is_flagged():
    results = assess_dummy_study([GENE_STEP], features="features.csv", duplicate_features="most-variable")
    finding = next(finding for finding in results.findings if finding.rule == "cohort-dependent-score")
    assert (finding.status, "vary most" in finding.summary) == ("flagged", True)
