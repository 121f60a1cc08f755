import numpy as np
import pytest

from audits.core.engine import run_preflight_checks
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.horizon_checks import compute_follow_up_limit
from registry.core.base.errors import InputError
from registry.core.studies.lifecycle import StudyState
from tests.support import factories
from tests.support.input_factories import make_hypothesis, make_inputs, simulate_frame


def build_frame(cutoff, seed=1):
    frame = simulate_frame(120, seed)[["score", "age", "time", "status"]]
    return frame.assign(time=np.minimum(frame.time, cutoff), status=frame.status * (frame.time <= cutoff))


def get_problem_keys(frame, **plan):
    inputs = make_inputs(frame, **plan)
    try:
        run_preflight_checks(inputs, [count_totals(cohort) for cohort in inputs.cohorts])
    except InputError as error:
        return [(problem.code, problem.key) for problem in error.problems]
    return []


@pytest.mark.parametrize("horizons", [["10 years"], ["5 years", "10 years"]])
def test_preflight_rejects_horizon_beyond_follow_up(horizons):
    assert get_problem_keys(build_frame(7), horizons=horizons) == [("horizon-beyond-follow-up", "horizons")]


@pytest.mark.parametrize(
    ("cutoff", "horizon"), [(5, "5 years"), (1825 / 365.25, "1825 days"), (30 / 365.25, "30 days")]
)
def test_preflight_accepts_horizon_at_administrative_cutoff(cutoff, horizon):
    assert get_problem_keys(build_frame(cutoff), horizons=[horizon]) == []


def test_preflight_checks_the_cohorts_that_a_hypothesis_needs():
    frame = build_frame(7).assign(cohort=["long", "short"] * 60)
    frame.loc[frame.cohort == "short", "time"] /= 2

    def get_keys(**where):
        return get_problem_keys(frame, hypotheses=[make_hypothesis("auc", above=0.5, where=where)])

    assert get_keys() == get_keys(cohort="long") == []
    assert get_keys(cohort="short") == get_keys(pooled="cohort") == [("horizon-beyond-follow-up", "hypotheses, H1")]


def test_preflight_does_not_reveal_follow_up_of_included_patients():
    frame = build_frame(7)
    frame["age"] = np.where(frame.index.isin(frame[frame.time < 4].head(8).index), 30, 60)

    assert get_problem_keys(frame, include="age < 40") == []


def test_follow_up_limit_is_not_one_patients_time():
    frame = build_frame(7)
    limits = set()
    for max_time in (8.51, 8.54, 8.58):
        frame.loc[0, "time"] = max_time
        limits.add(compute_follow_up_limit(make_inputs(frame).cohorts[0], "outcome"))

    assert list(limits) == [pytest.approx(8.5)]


@pytest.mark.django_db
def test_registry_preflight_fails_for_horizon_beyond_follow_up():
    endpoint = {"time": "years", "unit": "years", "status": "relapse", "event": "yes", "censored": "no"}
    samples = factories.simulate_samples(1).assign(years=np.linspace(0.5, 7.31, 80))
    cohort = factories.make_cohort(samples=samples, endpoints={"relapse": endpoint})

    preflight = factories.make_study(StudyState.DRAFT, cohort=cohort, horizons=["10 years"]).plan.preflight

    assert preflight.state == "failed"
    assert "No patient was followed for 10 years" in preflight.problems[0].message
    assert "7.3" not in str(preflight.problems)
