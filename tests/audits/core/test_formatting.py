import pytest
from hypothesis import given
from hypothesis import strategies as st

from audits.core import formatting
from audits.core.supported_precision import get_p_decimals
from registry.core.base.power_format import format_power


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.6754, "0.675"),
        (-0.02, "−0.020"),
        (0.00042, "0.0004"),
        (-1e-17, "0.000"),
        (18.803, "18.8"),
        (4e7, "4.0e+07"),
        (None, "–"),
    ],
)
def test_format_number_adapts_precision_to_magnitude(value, text):
    assert formatting.format_number(value) == text


@pytest.mark.parametrize(
    ("value", "decimals", "text"),
    [(0.5, 2, "0.50"), (-0.256, 1, "−0.3"), (-0.01, 1, "0.0"), (1234, -1, "1,230"), (0.6754, None, "0.675")],
)
def test_format_rounded_prints_exactly_given_decimals(value, decimals, text):
    assert formatting.format_rounded(value, decimals) == text


@pytest.mark.parametrize(
    ("p", "alpha", "text"),
    [
        (0, 0.05, "< 0.001"),
        (0.0004, 0.05, "< 0.001"),
        (0.0004, 0.0001, "0.0004"),
        (0, 0.0001, "< 0.0001"),
        (0.0049, 0.05, "0.005"),
        (0.0049, 0.005, "0.0049"),
        (0.03141593, 0.05, "0.03"),
        (0.04996123, 0.05, "0.04996"),
        (0.096, 0.05, "0.1"),
        (None, 0.05, "–"),
    ],
)
def test_format_p_value_does_not_round_across_alpha(p, alpha, text):
    assert formatting.format_p_value(p, alpha) == text


@given(st.floats(0, 1), st.sampled_from([0.1, 0.05, 0.025, 0.01, 0.005]))
def test_exact_and_released_p_values_print_identically(p, alpha):
    released_p = round(p, get_p_decimals(p, alpha))

    assert formatting.format_p_statement(released_p, alpha) == formatting.format_p_statement(p, alpha)


@pytest.mark.parametrize(("power", "text"), [(0.796, "79%"), (0.29, "29%"), (0.8, "80%"), (1, "> 99%")])
def test_format_power_rounds_down(power, text):
    assert format_power(power) == text


@pytest.mark.parametrize(
    ("items", "text"), [("", ""), ("a", "a"), ("ab", "a and b"), ("abc", "a, b and c"), ("abcd", "a, b and 2 more")]
)
def test_format_list_counts_items_beyond_maximum(items, text):
    assert formatting.format_list(items, max_items=2) == text


@pytest.mark.parametrize(("max_length", "text"), [(30, "It is 0.80. Within, 0.51."), (20, "It is 0.80. …")])
def test_truncation_occurs_at_sentence_boundary(max_length, text):
    assert formatting.truncate_sentences("It is 0.80. Within, 0.51.", max_length) == text
