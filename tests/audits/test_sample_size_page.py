"""Tests of the public sample size calculator."""

import subprocess
import sys

import pytest

from tests.support.html_forms import get_page_text

pytestmark = pytest.mark.django_db

QUERY = {"endpoint_type": "binary", "event_rate": 0.22, "metric_1": "oe_ratio", "goal_1": "width", "target_1": 0.2}


def test_page_gives_sample_size_and_chart_without_account(client):
    page = client.get("/sample-size/", QUERY | {"usable": 0.5})
    assert "The study needs 2,734 patients, if 50% of them are usable." in get_page_text(page)
    assert "<svg" in page.text


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"event_rate": "nan"}, "Enter a number"),
        ({"endpoint_type": "time-to-event"}, "Horizon in years: This field is required"),
        ({"metric_1": ""}, "at least one criterion"),
        ({"target_1": -1}, "is too small"),
    ],
)
def test_invalid_input_is_explained(client, changes, expected_text):
    page = client.get("/sample-size/", QUERY | changes)
    assert page.status_code == 400
    assert expected_text in get_page_text(page).replace(" :", ":")


@pytest.mark.parametrize(
    "changes",
    [
        {"endpoint_type": "time-to-event", "horizon": 5, "follow_up": 6, "metric_1": "harrell_c", "assume_1": 0.7},
        {"endpoint_type": "continuous", "metric_1": "mean_error", "score_mean": 0, "score_sd": 1, "outcome_sd": 2},
        {"endpoint_type": "multi-class", "metric_1": "kappa", "assume_1": 0.7, "class_proportions": "0.5, 0.3, 0.2"},
        {"metric_1": "odds_ratio", "assume_1": 2, "high_share": 0.3, "design": "matched", "controls_per_case": 2},
        {"metric_1": "npv", "assume_1": 0.9, "high_share": 0.3, "design": "case-control", "controls_per_case": 1},
        {"metric_1": "auc", "assume_1": 0.8, "design": "case-cohort", "controls_per_case": 1},
    ],
)
def test_every_endpoint_type_and_design_has_a_sample_size(client, changes):
    assert "The study needs" in get_page_text(client.get("/sample-size/", QUERY | changes))


def test_missing_assumption_is_named_without_yaml_key(client):
    text = get_page_text(client.get("/sample-size/", QUERY | {"metric_1": "calibration_slope"}))
    assert "needs the score's mean and standard deviation." in text


def test_calculations_are_rate_limited(client, settings):
    settings.RATE_LIMITS = settings.RATE_LIMITS | {"sample-sizes": 1}
    assert [client.get("/sample-size/", query).status_code for query in (QUERY, QUERY, {})] == [200, 429, 200]


def test_calculator_and_analysis_plan_load_no_compiled_kernel():
    modules = [
        *("audits.core.report.analysis_plan", "evaluations.core.sample_size.calculation"),
        *(
            f"evaluations.core.endpoints.{name}.sizing"
            for name in ("binary", "time_to_event", "continuous", "multiclass")
        ),
    ]
    code = f"import sys, {', '.join(modules)}; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
