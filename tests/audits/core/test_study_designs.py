"""Tests of the audit, the release and the report of sampled and left-truncated studies."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.dry_run import perform_dry_run
from audits.core.engine import assess
from audits.core.report.context import ReportContext
from audits.core.report.sections.methods import build_methods_paragraph
from audits.core.report.sections.results import build_results_sections
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.simulation import Scenario, simulate, write_study
from evaluations.core.simulation.data_requirements import DataRequirements
from evaluations.core.simulation.dummy import build_dummy_study
from registry.core.base.files import DiskFile
from registry.core.studies.directory import load_study
from tests.audits.core.rules.rule_factories import index_findings, list_flagged
from tests.support.input_factories import make_hypothesis, make_inputs, simulate_frame
from tests.support.sampled_frames import draw_case_cohort, draw_matched_sets

DESIGNS = {
    "weighted": ({"sampling": "weighted", "endpoint": "binary"}, "inverse of their probability"),
    "case-cohort": ({"sampling": "case-cohort"}, "Lin and Ying"),
    "matched": ({"sampling": "matched"}, "conditional logistic regression"),
    "delayed entry": ({"delayed_entry": True}, "left-truncated"),
}


@cache
def simulate_design(name):
    inputs = simulate(Scenario(features=20, development=0, resamples=100, **DESIGNS[name][0]))
    return replace(inputs, plan=inputs.plan.model_copy(update={"subgroups": ()}))


def find_sampling_finding(frame, **options):
    return index_findings(assess(make_inputs(frame, **options)))["undeclared-sampling"]


def release_results(inputs, min_cell_size):
    results = assess(inputs)
    return results, apply_disclosure_control(results, build_patient_table(inputs), min_cell_size=min_cell_size)


@pytest.mark.parametrize("name", DESIGNS)
def test_valid_study_passes_the_audit_and_describes_its_design(name):
    results = assess(simulate_design(name), confirm=True)
    assert (results.probes.failed, results.success, results.confirmations[0].status) == ([], True, "confirmed")
    assert not list_flagged(index_findings(results))
    assert results.power[0].power > 0.8
    context = ReportContext(results, None)
    assert DESIGNS[name][1] in build_methods_paragraph(context)
    [section] = build_results_sections(context)
    assert ("Not estimated, because" in str(section.blocks)) == (name in ("matched", "delayed entry"))


@pytest.mark.parametrize("name", ["case-cohort", "matched"])
def test_dry_run_needs_no_real_weights_or_sets(name):
    perform_dry_run(simulate_design(name).remove_outcomes(), min_cell_size=5)


@pytest.mark.parametrize("name", DESIGNS)
def test_written_study_and_its_dummy_data_keep_the_design(name, tmp_path):
    inputs = simulate_design(name)
    write_study(inputs, tmp_path / "study")
    expected = inputs.cohorts[0].outcomes["relapse"]
    actual = load_study(tmp_path / "study").cohorts[0].outcomes["relapse"]
    np.testing.assert_equal((actual.weight, actual.entry), (expected.weight, expected.entry))
    requirements = DataRequirements.from_plan_file(DiskFile(tmp_path / "study" / "plan.yaml"))
    write_study(build_dummy_study(requirements, patients=100, features=20, seed=1), tmp_path / "dummy")
    dummy = load_study(tmp_path / "dummy").cohorts[0].outcomes["relapse"]
    assert [column is None for column in vars(dummy).values()] == [column is None for column in vars(expected).values()]


def simulate_rare_outcome():
    frame = simulate_frame(3000, 5, kind="binary")[["score", "age", "risk", "y"]]
    return frame.assign(y=frame["y"] * (np.random.default_rng(5).random(len(frame)) < 0.15), risk=0.15 * frame["risk"])


def test_undeclared_matching_is_flagged_even_in_a_case_control_cohort():
    frame = simulate_rare_outcome()
    sample = draw_matched_sets(frame, 2, np.random.default_rng(0), frame["age"])
    finding = find_sampling_finding(sample.drop(columns="matched_set"), design="case-control")
    assert (finding.severity, "matched on age" in finding.summary) == ("major", True)
    assert find_sampling_finding(sample).status == "not-applicable"


def test_undeclared_enrichment_is_flagged_unless_the_design_explains_it():
    frame = simulate_rare_outcome()
    sample = draw_case_cohort(frame, 0.08, np.random.default_rng(0)).drop(columns="weight")
    assert "more than twice as common" in find_sampling_finding(sample).summary
    assert find_sampling_finding(sample, design="case-control").status == "passed"
    assert find_sampling_finding(frame).status == "passed"


def test_equal_numbers_of_cases_and_controls_are_a_minor_finding():
    sample = simulate_rare_outcome().groupby("y").head(60).drop(columns="risk")
    assert find_sampling_finding(sample).severity == "minor"


def test_estimate_on_few_matched_sets_is_withheld():
    sample = draw_matched_sets(simulate_rare_outcome(), 1, np.random.default_rng(0))[["score", "y", "matched_set"]]
    # Except in eight sets, the case and its control are at different sites.
    is_split = (sample["matched_set"] >= 8) & (sample["y"] == sample["matched_set"] % 2)
    inputs = make_inputs(sample.assign(site=np.where(is_split, "b", "a").astype(object)))
    exact_results, released_results = release_results(inputs, 10)
    assert exact_results.find_estimate("auc", site="a").estimate is not None
    assert released_results.find_estimate("auc", site="a").reason.startswith("Withheld")
    assert released_results.find_estimate("auc").estimate is not None


@pytest.mark.parametrize("has_early_event", [False, True])
def test_truncated_curve_is_withheld_after_an_event_in_a_small_risk_set(has_early_event):
    frame = simulate_frame(200, 6)[["score", "time", "status"]]
    frame = frame.assign(entry=1.0, time=frame["time"] + 1.2)
    frame.loc[:2, "entry"] = 0
    frame.loc[0, ["time", "status"]] = 0.5, int(has_early_event)
    inputs = make_inputs(frame, hypotheses=[make_hypothesis("harrell_c", above=0.5)])
    [curve] = release_results(inputs, 5)[1].curves
    assert curve.y[:12] == [None] * 12
    assert (curve.y[-1] is None) == has_early_event


def test_roc_curve_is_released_only_if_weights_depend_on_the_outcome_alone():
    for name, is_released in (("case-cohort", True), ("weighted", False)):
        inputs = simulate_design(name)
        inputs = replace(inputs, plan=inputs.plan.model_copy(update={"covariates": ()}))
        assert ("roc" in {curve.kind for curve in release_results(inputs, 5)[1].curves}) == is_released
