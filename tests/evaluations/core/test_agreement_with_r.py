import json

import numpy as np
import pytest

from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.inference.bootstrap import evaluate_on_batch, summarize_resamples
from evaluations.core.inference.resampled_predictions import ResampleBatch
from evaluations.core.metrics import METRICS
from tests.evaluations.core.r_reference.cases import AGREEMENT_CASES, OPTIMISM_CASES, REFERENCE_DIRECTORY
from tests.support.input_factories import evaluate_frame, make_inputs

R_RESULTS = json.loads((REFERENCE_DIRECTORY / "answers.json").read_text())


@pytest.mark.parametrize("case_name", AGREEMENT_CASES)
def test_estimates_match_r(case_name):
    frame, plan = AGREEMENT_CASES[case_name]()
    evaluation = evaluate_frame(frame, **plan)
    differences = []
    for expected in map(dict, R_RESULTS[case_name]):
        metric, where, tolerance = expected.pop("metric"), expected.pop("where") or {}, expected.pop("tolerance")
        estimate = evaluation.find_estimate(metric, **where)
        actual = estimate.details | estimate.model_dump()
        differences += [
            f"{metric} {where} {field}: {actual[field]}, expected {value} from R"
            for field, value in expected.items()
            if actual[field] != pytest.approx(value, rel=tolerance, abs=tolerance)
        ]
    assert differences == []


@pytest.mark.parametrize("case_name", OPTIMISM_CASES)
def test_optimism_matches_rms_validate_on_same_resamples(case_name):
    frame, plan = OPTIMISM_CASES[case_name]()
    expected = R_RESULTS[case_name]
    analysis_set = next(iter_analysis_sets(build_patient_table(make_inputs(frame, **plan))))
    batch = ResampleBatch(np.array([list(row) for row in expected["counts"]], dtype=float)[:, analysis_set.rows].copy())
    actual = {"established": {}, "extended": {}}
    for task in declare_all_estimates(analysis_set):
        metric, where = task.key
        if metric in expected["models"].get(where.model, ()):
            statistic = task.compute()
            actual[where.model][metric] = summarize_resamples(
                statistic, evaluate_on_batch(statistic, batch), METRICS[metric]
            ).estimate
    assert actual == {
        model: pytest.approx(expected_metrics, abs=1e-4) for model, expected_metrics in expected["models"].items()
    }
