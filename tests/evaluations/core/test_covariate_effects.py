"""Tests of the covariates' own ratios against lifelines, and of the characteristics by group against pandas."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

from evaluations.core.stats.splines import compute_spline_knots, compute_spline_term
from tests.support.input_factories import evaluate_frame, simulate_frame


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    return simulate_frame(301, 1)[["score", "group", "time", "status"]].assign(
        age=rng.normal(60, 10, 301), stage=rng.choice(["I", "II", "III"], 301), nodes=rng.integers(0, 5, 301) * 1.0
    )


@pytest.fixture(scope="module")
def evaluation(frame):
    return evaluate_frame(frame, covariates=["age", "stage", "nodes"], censor_at="never")


def fit_cox_model(frame, design):
    data = design.assign(time=frame["time"], status=frame["status"])
    return CoxPHFitter().fit(data, "time", "status", fit_options={"precision": 1e-12})


def test_ratios_agree_with_lifelines(frame, evaluation):
    age = frame["age"].to_numpy()
    stages = pd.get_dummies(frame["stage"], drop_first=True, dtype=float)
    design = (
        frame[["score", "age", "nodes"]].join(stages).assign(curve=compute_spline_term(age, compute_spline_knots(age)))
    )
    model = fit_cox_model(frame, design)
    lower_row, upper_row = np.argsort(age)[[75, 225]]
    contrast = (design.iloc[upper_row] - design.iloc[lower_row]).where(design.columns.isin(["age", "curve"]), 0)
    effects = {(effect.metric, effect.where.subgroup): effect for effect in evaluation.covariate_effects}

    assert len(effects) == 8
    for label, column in (("stage=II", "II"), ("stage=III", "III"), ("nodes", "nodes")):
        effect, row = effects["adjusted_hazard_ratio", label], model.summary.loc[column]
        expected_values = row[["exp(coef)", "exp(coef) lower 95%", "p"]].tolist()
        assert [effect.estimate, effect.lower, effect.p] == pytest.approx(expected_values, rel=1e-4)
    age_effect = effects["adjusted_hazard_ratio", "age"]
    assert age_effect.estimate == pytest.approx(np.exp(contrast @ model.params_), rel=1e-4)
    assert age_effect.se == pytest.approx(np.sqrt(contrast @ model.variance_matrix_ @ contrast), rel=1e-4)
    unadjusted_ratio = fit_cox_model(frame, stages).hazard_ratios_["III"]
    assert effects["hazard_ratio", "stage=III"].estimate == pytest.approx(unadjusted_ratio, rel=1e-4)


def test_characteristics_are_summarised_within_each_group(frame, evaluation):
    for summary, (_, members) in zip(evaluation.group_characteristics, frame.groupby("group"), strict=True):
        age, stage, _ = summary.characteristics
        assert summary.patients == len(members)
        assert age.quartiles[1] == pytest.approx(members["age"].median(), rel=1e-3)
        assert {value.label: value.patients for value in stage.values} == members["stage"].value_counts().to_dict()
