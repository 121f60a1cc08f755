import numpy as np
import pandas as pd
import pytest

from evaluations.core.diagnostics.far_outliers import find_outlying_inputs


def simulate_bmi(*outliers):
    return pd.DataFrame({"bmi": [*np.random.default_rng(1).normal(27, 3, 90).round(1), *outliers, np.nan]})


def make_reference(inputs):
    return pd.DataFrame({"median": inputs.median(), "sd": inputs.std(), "tolerance": 1.0})


@pytest.mark.parametrize("outliers", [[-1], [999], [0, 0, 0], [271.5], [-1] * 40, np.linspace(330, 350, 10)])
def test_codes_and_unit_errors_are_found(outliers):
    assert find_outlying_inputs(simulate_bmi(*outliers), make_reference(simulate_bmi()), ()) == ["bmi"]


def test_repeated_code_is_found_without_a_reference():
    empty_reference = make_reference(simulate_bmi())[:0]
    assert find_outlying_inputs(simulate_bmi(999, 999), empty_reference, ()) == ["bmi"]
    assert find_outlying_inputs(simulate_bmi(271.5), empty_reference, ()) == []


def test_declared_substitute_and_extreme_measurement_are_not_outliers():
    assert find_outlying_inputs(simulate_bmi(0, 0, 0, 55.2), make_reference(simulate_bmi()), [0]) == []


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.lognormal(size=shape),
        lambda rng, shape: rng.binomial(2, 0.01, shape),
    ],
    ids=["normal", "skewed", "rare-variant"],
)
def test_inputs_from_the_reference_distribution_have_no_outliers(draw):
    rng = np.random.default_rng(1)
    development, validation = (pd.DataFrame(draw(rng, (300, 200))) for _ in range(2))
    assert find_outlying_inputs(validation, make_reference(development), ()) == []
