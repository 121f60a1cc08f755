import numpy as np
import pytest

from tests.audits.core.rules.rule_factories import (
    make_inputs,
    replace_cohort,
    replace_signature,
    replace_values,
    run_audit,
)

INPUT_KINDS = {
    "the length of follow-up": (lambda outcome, uniform_draws: np.ceil(outcome.years * 12) / 12 + 25, "critical"),
    "a treatment for most who relapse": (
        lambda outcome, uniform_draws: outcome.status * (uniform_draws < 0.65),
        "critical",
    ),
    "the outcome with errors": (lambda outcome, uniform_draws: outcome.status ^ (uniform_draws < 0.09), "critical"),
    "a strong risk factor": (lambda outcome, uniform_draws: uniform_draws < 0.1 + 0.5 * outcome.status, None),
}


@pytest.mark.parametrize("input_kind", INPUT_KINDS)
def test_outcome_proxy_is_flagged_but_strong_risk_factor_is_not(input_kind):
    generate_values, severity = INPUT_KINDS[input_kind]
    inputs = make_inputs("outcome-proxy", patients=300, features=20, replicates=0, development=0)
    cohort = inputs.cohorts[0]
    visits = generate_values(cohort.outcomes["relapse"], np.random.default_rng(1).random(len(cohort))).astype(float)

    finding = run_audit(replace_cohort(inputs, covariates=cohort.covariates.assign(later_visits=visits)))[
        "outcome-proxy"
    ]

    assert finding.severity == severity


@pytest.mark.parametrize(("other_marker_count", "status"), [(0, "flagged"), (3, "passed")])
def test_near_perfect_diagnostic_feature_is_flagged_only_if_unique(other_marker_count, status):
    inputs = replace_signature(
        make_inputs(patients=150, features=40, endpoint="binary", development=0), purpose="diagnostic"
    )
    cohort = inputs.cohorts[0]
    is_input = np.isin(cohort.matrix.features, inputs.signature.inputs)
    marker_indices = [np.flatnonzero(is_input)[0], *np.flatnonzero(~is_input)[:other_marker_count]]
    difference = np.outer(cohort.outcomes["relapse"].status, 8 * np.isin(np.arange(40), marker_indices))

    assert (
        run_audit(replace_values(inputs, lambda feature_values: feature_values + difference))["outcome-proxy"].status
        == status
    )
