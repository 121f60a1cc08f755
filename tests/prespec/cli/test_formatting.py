from dataclasses import replace

import pytest

from audits.core.engine import assess
from prespec.cli._formatting import format_results
from tests.support.input_factories import make_inputs, simulate_frame


def test_summary_omits_p_value_of_calibration_slope():
    lines = format_results(assess(make_inputs(simulate_frame(150, 1, kind="binary")))).splitlines()
    has_p = {title: "; p " in line for line in lines for title in ("Calibration slope", "Odds ratio") if title in line}
    assert has_p == {"Calibration slope": False, "Odds ratio": True}


def test_summary_states_horizon_of_event_count():
    inputs = make_inputs(simulate_frame(150, 1))
    assert f" events within {inputs.plan.horizons[0]}." in format_results(assess(inputs))


@pytest.mark.parametrize("is_simulated", [True, False])
def test_summary_labels_simulated_data(is_simulated):
    inputs = make_inputs(simulate_frame(150, 1))
    cohorts = tuple(
        replace(cohort, spec=cohort.spec.model_copy(update={"simulated": is_simulated})) for cohort in inputs.cohorts
    )
    assert ("are simulated" in format_results(assess(replace(inputs, cohorts=cohorts)))) == is_simulated
