import numpy as np
import pytest
from lifelines import KaplanMeierFitter

from tests.support.input_factories import evaluate_frame, simulate_frame

BASE_COLUMNS = ["score", "group", "time", "status"]


def test_confidence_bands_match_greenwood_intervals():
    frame = simulate_frame(150, 1)[BASE_COLUMNS]
    frame["time"] = np.ceil(frame.time * 4) / 4
    curve, low_group = evaluate_frame(frame).curves[0], frame[frame.group == 0]
    expected = (
        KaplanMeierFitter().fit(low_group.time, low_group.status, timeline=curve.x).confidence_interval_.to_numpy()
    )
    actual = np.array([curve.lower, curve.upper], dtype=float).T
    is_before_first_event = np.equal(curve.y, 1)
    assert np.isnan(actual[is_before_first_event]).all()
    assert actual[~is_before_first_event] == pytest.approx(expected[~is_before_first_event], abs=1e-4)


@pytest.mark.parametrize(("kind", "metric"), [("survival", "survival"), ("competing", "risk")])
def test_confidence_band_matches_interval_at_each_horizon(kind, metric):
    evaluation = evaluate_frame(simulate_frame(200, 2, kind=kind)[BASE_COLUMNS], horizons=["5 years", "2 years"])
    curve = evaluation.curves[1]
    for years, horizon in ((5, None), (2, "2 years")):
        estimate, index = evaluation.find_estimate(metric, group="g1", horizon=horizon), curve.x.index(years)
        assert (curve.lower[index], curve.upper[index]) == pytest.approx((estimate.lower, estimate.upper), abs=1e-4)


def test_case_control_curve_has_no_confidence_band():
    assert (
        evaluate_frame(simulate_frame(100, 3)[BASE_COLUMNS], design="case-control", prevalence=0.1).curves[0].lower
        is None
    )


def test_baseline_characteristics_describe_analysed_patients():
    frame = simulate_frame(60, 4, kind="binary")[["score", "group", "y"]]
    frame = frame.assign(age=np.arange(60.0), sex=["f", "m", None] * 20, site=["a", "b"] * 30, arm=[0, 0, 1] * 20)
    frame.loc[:5, "y"], frame.loc[59, "age"] = -1, np.nan
    age, sex, arm, site, score, group = evaluate_frame(
        frame, covariates=["age", "site"], subgroups="sex"
    ).characteristics
    assert (age.name, age.quartiles, age.missing) == ("age", [19, 32, 45], 1)
    assert [
        ([(level.label, level.patients) for level in characteristic.values], characteristic.missing)
        for characteristic in (sex, arm, site)
    ] == [
        ([("f", 18), ("m", 18)], 18),
        ([("control", 36), ("treated", 18)], 0),
        ([("a", 27), ("b", 27)], 0),
    ]
    assert score.quartiles[1] == pytest.approx(frame.score[6:].median(), rel=1e-3)
    assert group.values[1].patients == frame.group[6:].sum()


def test_curves_span_analysed_follow_up():
    frame = simulate_frame(200, 5)[BASE_COLUMNS]
    end_times = [
        evaluate_frame(frame, horizons=["2 years"], censor_at=censor_at).curves[0].x[-1]
        for censor_at in ("horizon", "never")
    ]
    assert end_times == [2, 2 * round(frame.time.quantile(0.9) / 2)]
    assert end_times[1] > 2
