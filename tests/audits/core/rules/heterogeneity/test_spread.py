from types import SimpleNamespace

import numpy as np
import pytest

from audits.core.rules.alpha_allocation import ALPHA
from audits.core.rules.heterogeneity_tests import compute_risk_heterogeneity, list_group_risks
from evaluations.core.endpoints import ENDPOINT_TYPES
from evaluations.core.results import Estimate
from evaluations.core.stats.intervals import Wilson
from registry.core.specs.estimate_key import EstimateFilter
from tests.audits.core.rules.rule_factories import (
    list_flagged,
    make_inputs,
    replace_cohort_spec,
    replace_plan,
    run_audit,
    run_preflight,
)

GROUPS = ("low", "high")
CONTEXT_FIELDS = {
    "plan": SimpleNamespace(alpha=0.05),
    "signature": SimpleNamespace(group_labels=GROUPS),
    "endpoint_type": ENDPOINT_TYPES["time-to-event"],
}


def make_risk_estimate(events, patient_count, site, group):
    lower_limit, upper_limit = Wilson(events / patient_count, patient_count).compute_limits(0.05)
    where = EstimateFilter(site=str(site), group=group)
    return Estimate(
        metric="risk",
        where=where,
        estimate=events / patient_count,
        lower=lower_limit,
        upper=upper_limit,
        n=patient_count,
    )


def compute_most_significant(patient_count, *events_by_group):
    risks = [
        make_risk_estimate(int(count), patient_count, site, group)
        for group, events in zip(GROUPS, events_by_group, strict=False)
        for site, count in enumerate(events)
    ]
    return compute_risk_heterogeneity(SimpleNamespace(**CONTEXT_FIELDS), "site", risks)[0]


def test_false_positive_rate_is_controlled_for_small_homogeneous_sites():
    rng = np.random.default_rng(1)
    p_values = [
        compute_most_significant(
            patient_count, rng.binomial(patient_count, true_risk, 8), rng.binomial(patient_count, 1.5 * true_risk, 8)
        ).p
        for true_risk, patient_count in ((0.03, 12), (0.2, 5), (0.5, 12))
        for _ in range(200)
    ]

    assert np.mean(np.array(p_values) < ALPHA) <= ALPHA


def test_sd_of_true_risks_is_recovered():
    assert abs(compute_most_significant(10_000, [1000, 2000, 3000]).sd - 0.1) < 0.005


def test_joint_test_detects_shift_that_single_group_tests_miss():
    low_group_events, high_group_events = [2, 7, 2, 7], [9, 15, 9, 15]

    assert (
        min(compute_most_significant(20, low_group_events).p, compute_most_significant(20, high_group_events).p) > 0.05
    )
    assert compute_most_significant(20, low_group_events, high_group_events).p < ALPHA


def test_site_with_empty_risk_set_counts_only_if_events_emptied_it():
    def make_missing_estimate(events, group):
        return Estimate(metric="risk", where=EstimateFilter(site="A", group=group), estimate=None, n=15, events=events)

    risks_by_group = {"low": [make_missing_estimate(3, "low")], "high": [make_missing_estimate(15, "high")]}
    context = SimpleNamespace(
        **CONTEXT_FIELDS, list_declared_across=lambda key, metric, where: risks_by_group[where.group]
    )

    assert [estimate.estimate for estimate in list_group_risks(context, "site")] == [1]


def test_risk_shift_is_not_checked_in_case_control_sample():
    inputs = make_inputs("absolute-risk-shift", features=20, endpoint="binary", development=0)
    case_control_inputs = replace_plan(replace_cohort_spec(inputs, design="case-control"), prevalence=0.05)

    assert run_audit(case_control_inputs)["absolute-risk-shift"].status == "not-checked"


def test_predictive_value_dependent_on_case_mix_is_flagged():
    hypothesis = {"id": "H1", "role": "primary", "metric": "npv", "above": 0.65}
    inputs = replace_plan(
        make_inputs("case-mix", features=20, endpoint="binary", development=0), hypotheses=[hypothesis]
    )

    assert run_audit(inputs)["case-mix"].status == "flagged"


@pytest.mark.parametrize(
    ("where", "status"), [({"pooled": "site"}, "flagged"), ({"site": "SIM-1 site 1"}, "not-checked")], ids=str
)
def test_case_mix_does_not_pass_if_any_hypothesis_is_untested(where, status):
    lenient_hypothesis = {"id": "H1", "role": "primary", "metric": "risk", "where": {"group": "low"}, "below": 0.99}
    strict_hypothesis = lenient_hypothesis | {"id": "H2", "where": {"group": "low"} | where, "below": 0.5}
    inputs = make_inputs("case-mix", patients=800, features=20, endpoint="binary", development=0)

    assert (
        run_audit(replace_plan(inputs, hypotheses=[lenient_hypothesis, strict_hypothesis]))["case-mix"].status == status
    )


def test_single_site_is_not_checked_without_declared_sites():
    assert (
        run_preflight(make_inputs("missing-provenance", patients=40, features=20, cohorts=2))["single-site"].status
        == "not-checked"
    )


def test_differences_that_are_significant_but_small_are_not_flagged():
    small_flaws = {
        "absolute-risk-shift": 0.2,
        "miscalibration": 0.12,
        "batch-effect": 0.2,
        "subgroup-heterogeneity": 0.15,
    }
    findings = run_audit(make_inputs(patients=8000, features=20, development=0, flaws=small_flaws))

    assert findings["miscalibration"].evidence["oe_ratio"]["lower"] > 1
    assert not list_flagged(findings)
