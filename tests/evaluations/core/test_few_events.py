import numpy as np
import pandas as pd
import pytest
from scipy import stats

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from tests.support.input_factories import evaluate_frame, make_hypothesis, make_inputs, simulate_frame

COMPARATOR_FILTER = {"against": "comparator"}
THRESHOLD_FILTER = COMPARATOR_FILTER | {"threshold": 0.2}


def build_reclassified_frame(event_counts, non_event_counts=(40, 60, 100), is_time_to_event=False):
    """Return patients whose risk crosses the threshold of 0.2 upward, crosses it downward, or stays above it.

    `event_counts` and `non_event_counts` each hold those three counts. If `is_time_to_event` is true, the frame has
    `time` and `status` in place of `y`.
    """
    counts = [*event_counts, *non_event_counts]
    frame = pd.DataFrame(
        {
            "risk": np.repeat([0.3, 0.1, 0.3] * 2, counts),
            "old_risk": np.repeat([0.1, 0.3, 0.3] * 2, counts),
            "y": np.repeat([1, 1, 1, 0, 0, 0], counts),
        }
    )
    frame = frame.assign(score=frame.risk, old=frame.old_risk)
    return frame.assign(time=9 - 8 * frame.y).rename(columns={"y": "status"}) if is_time_to_event else frame


def build_plan_fields(*claims):
    """Return plan fields with a secondary hypothesis for each of `claims`, a (metric, where, criterion) tuple."""
    secondary_hypotheses = [
        make_hypothesis(name, name, "secondary", where=where, **criterion) for name, where, criterion in claims
    ]
    hypotheses = [*secondary_hypotheses, make_hypothesis("auc", above=0.5)]
    return {"thresholds": [0.2], "hypotheses": hypotheses, "multiplicity": "co-primary", "resamples": 400}


def compute_verdicts(frame, *claims, **plan):
    return [
        hypothesis.verdict for hypothesis in evaluate_frame(frame, **build_plan_fields(*claims), **plan).hypotheses[:-1]
    ]


@pytest.mark.parametrize("is_time_to_event", [False, True])
@pytest.mark.parametrize(("event_count", "verdict"), [(5, "not-met"), (7, "not-met"), (40, "met")])
def test_nri_verdict_depends_on_event_count_when_all_move_up(event_count, verdict, is_time_to_event):
    # At an NRI of 0.6, 75% of events are reclassified upward, so 7 of 7 are in 13% of studies.
    claims = [(metric, COMPARATOR_FILTER, {"above": 0.6}) for metric in ("nri", "nri_continuous")]
    assert (
        compute_verdicts(build_reclassified_frame((event_count, 0, 0), is_time_to_event=is_time_to_event), *claims)
        == [verdict] * 2
    )


@pytest.mark.parametrize(("upward_count", "verdict"), [(5, "not-met"), (8, "met")])
def test_reclassification_verdict_agrees_with_sign_test(upward_count, verdict):
    claims = (
        ("nri_events", COMPARATOR_FILTER, {"significant": True}),
        ("delta_net_benefit", THRESHOLD_FILTER, {"above": 0}),
    )
    frame = build_reclassified_frame((upward_count, 0, 60), non_event_counts=(0, 0, 200))
    assert (
        evaluate_frame(frame, **build_plan_fields(*claims)).find_estimate("nri_events", **COMPARATOR_FILTER).lower > 0
    )
    assert (stats.binomtest(upward_count, upward_count).pvalue < 0.05) == (verdict == "met")
    assert compute_verdicts(frame, *claims) == [verdict] * 2


def test_sign_test_applies_to_non_events_and_upper_bounds():
    claim = "nri_nonevents", COMPARATOR_FILTER, {"below": 0}
    verdicts = [
        compute_verdicts(build_reclassified_frame((0, 0, 60), non_event_counts=(upward_count, 0, 200)), claim)
        for upward_count in (5, 8)
    ]
    assert verdicts == [["not-met"], ["met"]]


@pytest.mark.parametrize(("downward_count", "verdict"), [(8, "not-met"), (40, "met")])
def test_delta_net_benefit_verdict_allows_for_unobserved_false_negative(downward_count, verdict):
    frame = build_reclassified_frame((0, 0, 30), non_event_counts=(0, downward_count, 200))
    assert compute_verdicts(frame, ("delta_net_benefit", THRESHOLD_FILTER, {"above": 0})) == [verdict]


def test_net_benefit_verdict_depends_on_case_count_at_perfect_sensitivity():
    claim, design = ("net_benefit", {"threshold": 0.2}, {"above": 0.14}), {"design": "case-control", "prevalence": 0.2}
    verdicts = [
        compute_verdicts(build_reclassified_frame((case_count, 0, 0), non_event_counts=(20, 180, 0)), claim, **design)
        for case_count in (6, 60)
    ]
    assert verdicts == [["not-met"], ["met"]]


def test_decision_limit_is_near_reported_limit_with_many_reclassifications():
    frame = simulate_frame(600, 1, kind="binary")
    filters_by_metric = {
        "nri": COMPARATOR_FILTER,
        "nri_continuous": {"against": "established"},
        "delta_net_benefit": THRESHOLD_FILTER,
    }
    evaluation = evaluate_frame(frame, covariates=["age"], **build_plan_fields())
    claims = [
        (name, where, {"above": estimate.lower - 0.25 * estimate.se})
        for name, where in filters_by_metric.items()
        if (estimate := evaluation.find_estimate(name, **where))
    ]
    assert compute_verdicts(frame, *claims, covariates=["age"]) == ["met"] * 3


def test_verdict_is_released_without_reclassification_table():
    inputs = make_inputs(
        build_reclassified_frame((4, 0, 60)), **build_plan_fields(("nri_events", COMPARATOR_FILTER, {"above": 0}))
    )
    results = apply_disclosure_control(assess(inputs), build_patient_table(inputs), min_cell_size=5)
    assert not results.find_estimate("nri", **COMPARATOR_FILTER).details.get("table")
    assert results.hypotheses[0].verdict == "not-met"
    assert results.hypotheses[0].explanation == "The interval is not wholly above 0."
