import pytest
from hypothesis import given
from hypothesis import strategies as st

from audits.core.claims.rounded_numbers import PrintedNumber


@pytest.mark.parametrize(
    ("text", "matching", "non_matching"),
    [
        ("0.68", 0.6849, 0.6851),
        (".68", 0.6751, 0.6749),
        ("68%", 0.684, 0.686),
        ("68.0\u202f%", 0.6804, 0.684),
        ("0·68", 0.68, 0.69),
        ("0,68", 0.68, 0.69),
        ("0,685", 0.685, 0.686),
        ("0.70", 0.704, 0.66),
        ("0.7", 0.66, 0.64),
        ("−0.12", -0.124, 0.12),
        ("–.12", -0.12, 0.12),
        ("-0.00", 0.004, 0.006),
        ("<0.001", 0.00099, 0.00101),
        ("P < .001", 0.0, 0.0014),
        ("p=0.03", 0.034, 0.036),
        ("≤0·05", 0.05, 0.051),
        (">0.99", 0.995, 0.989),
        ("1.2e-5", 1.24e-5, 1.26e-5),
        ("1.2 × 10⁻⁵", 1.24e-5, 1.26e-5),
        ("1·2×10−5", 1.24e-5, 1.26e-5),
        ("3 x 10^-120", 3.4e-120, 0.0),
        ("18.80", 18.803, 18.81),
        ("NE", None, 0.0),
        ("0", 0.2, None),
    ],
)
def test_number_matches_values_that_round_to_it(text, matching, non_matching):
    assert PrintedNumber(text).contains_value(matching)
    assert not PrintedNumber(text).contains_value(non_matching)


def test_halfway_value_matches_both_roundings():
    assert PrintedNumber("0.12").contains_value(0.125)
    assert PrintedNumber("0.13").contains_value(0.125)


@pytest.mark.parametrize(
    "text",
    ["", "-", ".", "nan", "inf", "0.6.8", "0.65-0.71", "0.68 (0.65)", "1,234", "~0.7", "1e999", "--1", "10⁵", "0.6 8"],
)
def test_invalid_number_is_rejected(text):
    with pytest.raises(ValueError, match=r"number|comma"):
        PrintedNumber(text)


@given(st.floats(-1e4, 1e4), st.integers(0, 6))
def test_value_matches_its_rounding_but_not_two_units_away(value, decimal_count):
    assert PrintedNumber(f"{value:.{decimal_count}f}").contains_value(value)
    assert not PrintedNumber(f"{value + 2 * 10**-decimal_count:.{decimal_count}f}").contains_value(value)
