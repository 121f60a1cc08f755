"""Tests of the second stage, on simulated releases that have only the estimates in question."""

from types import SimpleNamespace

import numpy as np
import pytest

from audits.core.disclosure_control.rounding import round_estimates
from audits.core.federation.pooling import INCOMPLETE_REASON, build_pooled_estimates, decide_federated_verdicts
from evaluations.core.evaluate import build_result_fields
from evaluations.core.inference.estimate_tasks import EstimateResult
from evaluations.core.results import Estimate, Evaluation, Verdict
from evaluations.core.stats.intervals import Wilson
from registry.core.specs.loader import parse_spec
from registry.core.specs.plan import Plan
from tests.support import factories


def make_plan(*hypotheses, **fields):
    hypotheses = [{"id": f"H{index}", "role": "primary"} | hypothesis for index, hypothesis in enumerate(hypotheses)]
    return parse_spec(
        Plan, factories.PLAN | {"signature": "S", "cohorts": ["A", "B"], "hypotheses": hypotheses} | fields
    )


def make_release(estimates=(), hypotheses=()):
    return Evaluation.model_construct(estimates=list(estimates), hypotheses=list(hypotheses))


def release_risk(plan, event_count, patient_count):
    result = EstimateResult(event_count / patient_count, "Wilson", Wilson(event_count / patient_count, patient_count))
    estimate = Estimate(metric="risk", n=patient_count, events=event_count, **build_result_fields("risk", result, 0.05))
    exact_results = SimpleNamespace(hypotheses=[], plan=plan, find_estimate=lambda *_: estimate)
    return make_release(round_estimates([estimate], exact_results))


def test_false_claim_on_a_rare_pooled_risk_is_rarely_met():
    plan = make_plan({"metric": "risk", "where": {"pooled": "cohort"}, "above": 0.02})
    releases = [release_risk(plan, event_count, 15) for event_count in range(6)]
    met_count = 0
    for event_counts in np.random.default_rng(1).binomial(15, 0.02, (200, 40)):
        sites = {str(index): releases[event_count] for index, event_count in enumerate(event_counts)}
        [verdict] = decide_federated_verdicts(plan, sites, build_pooled_estimates(plan, list(sites.values()))[1])
        assert verdict.verdict != "not-estimable"
        met_count += verdict.verdict == "met"
    assert met_count <= 5


def test_estimate_that_one_cohort_withheld_is_not_pooled():
    plan = make_plan({"metric": "risk", "where": {"pooled": "cohort"}, "above": 0.02})
    releases = [release_risk(plan, 30, 100), release_risk(plan, 32, 100), release_risk(plan, 28, 100)]
    assert build_pooled_estimates(plan, releases)[0][0].estimate == pytest.approx(0.3, abs=0.005)
    [estimate], results = build_pooled_estimates(
        plan, [*releases, make_release([Estimate(metric="risk", estimate=None)])]
    )
    assert (estimate.estimate, estimate.reason, results) == (None, INCOMPLETE_REASON, {})


@pytest.mark.parametrize(
    ("first_fields", "expected"),
    [
        ({"p": 0.02, "decimals": {"p": 2}, "max_multiplier": 2}, ["met", "met"]),
        ({"p": 0.025, "decimals": {"p": 3}, "max_multiplier": 2}, ["met", "met"]),
        ({"p": 0.025, "decimals": {"p": 3}, "max_multiplier": 1}, ["not-met", "not-met"]),
        ({"p": None, "max_multiplier": 2}, ["met", "met"]),
        ({"p": None, "max_multiplier": 1}, ["not-met", "not-met"]),
    ],
)
def test_multiplicity_is_controlled_across_sites_despite_rounded_or_withheld_p_values(first_fields, expected):
    plan = make_plan(*({"metric": "auc", "where": {"cohort": name}, "above": 0.5} for name in "AB"))
    releases = {
        name: make_release(hypotheses=[Verdict(**dict(hypothesis), verdict="met", **fields)])
        for name, hypothesis, fields in zip("AB", plan.hypotheses, [first_fields, {"p": 0.04}], strict=True)
    }
    assert [verdict.verdict for verdict in decide_federated_verdicts(plan, releases, {})] == expected
