import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.core.scoring import average_replicates, run_steps
from registry.core.specs.duration import Duration
from tests.support.signature_factories import (
    NAN,
    get_error_message,
    make_cohort,
    make_formula_step,
    make_signature,
    predict_cohort,
)

IDENTITY_STEP = make_formula_step("x")
COX_RISK = {"kind": "cox", "baseline_survival": {"5 years": 0.8, "2 years": 0.9}}
TWO_LABELS = ["low", "high"]


def test_logistic_risk_handles_extreme_scores():
    risk = predict_cohort(
        make_signature(IDENTITY_STEP, risk={"kind": "logistic"}), make_cohort(x=[0, math.log(3), -1e4, 1e4])
    ).risk
    assert risk == pytest.approx([0.5, 0.75, 0, 1])


def test_cox_risk_accepts_horizon_in_any_unit():
    risk = predict_cohort(
        make_signature(IDENTITY_STEP, risk=COX_RISK), make_cohort(x=[0, math.log(2), 1e4]), Duration("24 months")
    ).risk
    assert risk == pytest.approx([0.1, 0.19, 1])


@pytest.mark.parametrize(
    ("risk", "expected_horizons"),
    [
        (None, []),
        ({"kind": "logistic"}, [None]),
        ({"kind": "probability", "at": "60 months"}, ["5 years"]),
        (COX_RISK, ["2 years", "5 years"]),
    ],
)
def test_risk_is_defined_only_at_declared_horizons(risk, expected_horizons):
    horizons = [None, *map(Duration, ["2 years", "3 years", "5 years"])]
    spec = make_signature(IDENTITY_STEP, risk=risk)
    assert [
        horizon for horizon in horizons if predict_cohort(spec, make_cohort(x=[0.5]), horizon).risk is not None
    ] == expected_horizons


def test_probability_outside_unit_interval_is_rejected():
    spec = make_signature(IDENTITY_STEP, risk={"kind": "probability"})
    assert predict_cohort(spec, make_cohort(x=[0, 1, 1.0000001])).risk.tolist() == [0, 1, 1]
    assert "outside 0 to 1" in get_error_message(run_steps, spec, make_cohort(x=[0.5, 12]))


def test_score_risk_and_group_are_missing_together():
    groups = {"by": "raw", "cuts": [5], "labels": TWO_LABELS}
    steps = make_formula_step("a", name="raw"), make_formula_step("b / 10", name="p"), IDENTITY_STEP
    spec = make_signature(*steps, risk={"kind": "probability", "from": "p"}, groups=groups)
    prediction = predict_cohort(spec, make_cohort(a=[9, NAN], b=[2, 2], x=[1, 1]))
    assert [prediction.score[0], prediction.risk[0], *prediction.group] == [1, 0.2, 1, -1]
    assert np.isnan([prediction.score[1], prediction.risk[1]]).all()


@pytest.mark.parametrize(("text", "cut"), [("x", 0.7), ("x + 0.1", 0.8), ("x - 0.4 - 0.3", 0), ("-x - 0.6", -1.3)])
def test_score_equal_to_cut_point_is_in_higher_group(text, cut):
    spec = make_signature(make_formula_step(f"{text} - below"), groups={"cuts": cut, "labels": TWO_LABELS})
    assert predict_cohort(spec, make_cohort(x=[0.7, 0.7], below=[0, 1e-11])).group.tolist() == [1, 0]


def test_risk_groups_always_use_first_horizon():
    spec = make_signature(IDENTITY_STEP, risk=COX_RISK, groups={"by": "risk", "cuts": [0.2], "labels": TWO_LABELS})
    for horizon in (None, Duration("2 years"), Duration("5 years")):
        assert predict_cohort(spec, make_cohort(x=[-0.1, 0, 0.1]), horizon).group.tolist() == [0, 1, 1]


def test_quantiles_match_r_type_7():
    # R puts these cuts at 2.2 and 3.
    spec = make_signature(IDENTITY_STEP, groups={"quantiles": [0.3, 0.5], "labels": ["a", "b", "c"]})
    assert predict_cohort(spec, make_cohort(x=[1, 2, 3, 4, 10, NAN])).group.tolist() == [0, 0, 2, 2, 2, -1]
    assert predict_cohort(spec, make_cohort(x=[NAN])).group.tolist() == [-1]


def average_scores(step, marker_values, patient):
    return average_replicates(make_signature(step), {"score": np.array(marker_values, dtype=float)}, np.array(patient))[
        "score"
    ]


def test_replicates_without_score_are_ignored():
    assert average_scores(IDENTITY_STEP, [1, NAN, 4, NAN, 7], [0, 0, 0, 1, 2]) == pytest.approx(
        [2.5, NAN, 7], nan_ok=True
    )


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=9), st.randoms())
def test_replicate_mean_is_exactly_independent_of_order(values, rng):
    count = len(values)
    means = average_scores(
        IDENTITY_STEP, values + rng.sample(values, count) + [values[0]] * count, np.repeat([0, 1, 2], count)
    )
    assert means[0] == means[1] == pytest.approx(np.mean(values), abs=1e-6)
    assert means[2] == values[0]


def test_categorical_replicates_use_rounded_mean_or_mode():
    call = {"kind": "call", "column": "x", "levels": ["a", "b", "c"]}
    centroids = {"a": {"x": 1, "y": 0}, "b": {"x": 0, "y": 1}, "c": {"x": 1, "y": 1}}
    centroid_step = {"kind": "nearest_centroid", "centroids": centroids, "method": "cosine"}
    marker_values, patient = [0, 1, 0, 0, 2], [0, 0, 1, 1, 1]
    assert average_scores(call, marker_values, patient).tolist() == [1, 1]
    assert average_scores(centroid_step, marker_values, patient) == pytest.approx([NAN, 0], nan_ok=True)
