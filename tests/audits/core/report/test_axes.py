import pytest
from hypothesis import given
from hypothesis import strategies as st

from audits.core.report.axes import build_axis


@pytest.mark.parametrize(
    ("values", "log", "ticks"),
    [
        ([0, 1], False, [0, 0.2, 0.4, 0.6, 0.8, 1]),
        ([0.61, None, 0.74], False, [0.6, 0.65, 0.7, 0.75]),
        ([0.8, 2.4], True, [0.7, 1, 1.5, 2, 3]),
        ([0, 1e-9, 1e9], True, [0.001, 0.01, 0.1, 1, 10, 100, 1000]),
    ],
)
def test_ticks_are_round(values, log, ticks):
    assert build_axis(values, log=log).ticks == ticks


@given(st.lists(st.floats(-1e12, 1e12), max_size=4))
def test_axis_has_positive_length_and_spans_values(values):
    linear_axis = build_axis(values)
    tolerance = (linear_axis.high - linear_axis.low) * 1e-6

    assert linear_axis.low < linear_axis.high
    assert all(linear_axis.low - tolerance <= value <= linear_axis.high + tolerance for value in values)
    assert 0 < build_axis(values, log=True).low < build_axis(values, log=True).high
