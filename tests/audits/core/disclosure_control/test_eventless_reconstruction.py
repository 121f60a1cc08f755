"""Reconstruct classes and measurements from released results, as a reader who knows every score."""

import numpy as np
import pandas as pd
import pytest

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from tests.support.eventless_inputs import draw_class_columns, draw_continuous_columns, make_eventless_inputs
from tests.support.reconstruction.eventless import find_determined_classes, find_determined_measurements
from tests.support.reconstruction.measurement import list_suppressed_primaries


def assess_and_release(frame):
    inputs = make_eventless_inputs(frame)
    patient_table = build_patient_table(inputs)
    exact = assess(inputs, patient_table=patient_table)
    return exact, apply_disclosure_control(exact, patient_table, min_cell_size=5)


def add_sites(columns):
    frame = pd.DataFrame(columns)
    return frame.assign(site=np.where(frame.index < 6, "small", np.where(frame.index % 2, "odd", "even")))


@pytest.mark.parametrize("seed", range(3))
def test_released_results_of_typical_classifier_determine_no_class(seed):
    frame = add_sites(draw_class_columns(120, np.random.default_rng(seed), prevalences=(0.6, 0.3, 0.1)))
    exact, released = assess_and_release(frame)
    assert list_suppressed_primaries(exact, released) == []
    assert not find_determined_classes(released, frame).any()


@pytest.mark.parametrize("seed", range(3))
def test_pure_predicted_class_is_determined_only_by_exact_results(seed):
    frame = add_sites(draw_class_columns(90, np.random.default_rng(seed)))
    is_predicted_first = frame[["p0", "p1", "p2"]].to_numpy().argmax(axis=1) == 0
    frame.loc[is_predicted_first, "observed"] = 0
    exact, released = assess_and_release(frame)
    assert find_determined_classes(exact, frame)[is_predicted_first].all()
    assert not find_determined_classes(released, frame).any()
    assert list_suppressed_primaries(exact, released) == []


@pytest.mark.parametrize(("patient_count", "errors"), [(40, "normal"), (120, "log-normal"), (250, "exponential")])
def test_released_results_determine_no_measurement(patient_count, errors):
    frame = add_sites(draw_continuous_columns(patient_count, np.random.default_rng(0), errors=errors))
    exact, released = assess_and_release(frame)
    assert list_suppressed_primaries(exact, released) == []
    assert not find_determined_measurements(released, frame).any()
    plotted_curves = [curve for curve in released.curves if curve.kind.endswith("-groups")]
    assert plotted_curves
    assert min(min(curve.counts) for curve in plotted_curves) >= 15


@pytest.mark.parametrize("defect", ["high leverage", "perfect fit"])
def test_measurement_is_determined_only_by_exact_results(defect):
    frame = pd.DataFrame(draw_continuous_columns(60, np.random.default_rng(1)))
    if defect == "high leverage":
        frame.loc[0, "score"] = 1000
    else:
        frame["value"] = frame["score"] + 0.001 * frame["value"]
    exact, released = assess_and_release(frame)
    assert find_determined_measurements(exact, frame)[0]
    assert not find_determined_measurements(released, frame).any()
