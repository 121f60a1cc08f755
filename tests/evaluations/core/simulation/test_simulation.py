import numpy as np
import pandas as pd
import pytest

from audits.core.engine import assess
from evaluations.core.simulation import Scenario, simulate, write_study
from registry.core.base.errors import InputError
from registry.core.studies.directory import load_study


@pytest.mark.parametrize("design", [{}, {"endpoint": "binary", "cohorts": 2}, {"trial": True}])
def test_written_study_round_trips(design, tmp_path):
    inputs = simulate(Scenario(patients=30, features=25, development=20, **design))
    write_study(inputs, tmp_path)
    loaded_inputs = load_study(tmp_path)

    assert (loaded_inputs.plan, loaded_inputs.signature) == (inputs.plan, inputs.signature)
    for actual, expected in zip(
        [*loaded_inputs.cohorts, loaded_inputs.development], [*inputs.cohorts, inputs.development], strict=True
    ):
        assert actual.spec == expected.spec
        assert actual.spec.simulated
        np.testing.assert_equal(
            (actual.ids, actual.arm, actual.assayed), (expected.ids, expected.arm, expected.assayed)
        )
        np.testing.assert_equal(actual.matrix.values, expected.matrix.values)
        np.testing.assert_equal(vars(actual.outcomes["relapse"]), vars(expected.outcomes["relapse"]))
        pd.testing.assert_frame_equal(actual.covariates, expected.covariates)


def test_simulation_is_deterministic_given_seed():
    baseline, same_seed, different_seed = (
        simulate(Scenario(patients=20, seed=seed)).cohorts[0].matrix.values for seed in (1, 1, 2)
    )

    np.testing.assert_equal(baseline, same_seed)
    assert not np.allclose(baseline, different_seed, equal_nan=True)


def test_estimated_effect_matches_requested_effect():
    results = assess(simulate(Scenario(patients=4000, features=20, development=0, effect=0.6, resamples=100)))

    assert np.log(results.find_estimate("hazard_ratio_per_sd").estimate) == pytest.approx(0.6, abs=0.1)
    assert results.find_estimate("oe_ratio").estimate == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"flaws": {"duplicate-sample": 1}}, "Did you mean 'duplicate-samples'"),
        ({"flaws": {"batch-confounding": 2}}, "from 0 to 1"),
        ({"flaws": {"batch-effect": float("nan")}}, "from 0 to 10"),
        ({"flaws": {"no-interaction": None}}, "needs a trial"),
        ({"features": 5}, "too small"),
        ({"patients": 10**6, "features": 10**6}, "too large"),
    ],
)
def test_invalid_scenario_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        Scenario(**settings)
