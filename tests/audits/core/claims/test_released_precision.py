"""Tests that claims are compared with rounded results at the released precision."""

import numpy as np
import pytest

from audits.core import formatting
from audits.core.claims.comparison import compare_claim
from audits.core.claims.manuscript import Claim
from audits.core.claims.rounded_numbers import PrintedNumber
from evaluations.core.precision import round_to_decimals
from tests.audits.manuscript_factories import make_registered_results

ROUNDED_ESTIMATE_FIELDS = {
    "estimate": 0.72,
    "lower": 0.66,
    "upper": 0.78,
    "p": 0.03,
    "decimals": {"estimate": 2, "lower": 2, "upper": 2, "p": 2},
}


def compare_fields(released_estimate=ROUNDED_ESTIMATE_FIELDS, **fields):
    claim = Claim.model_validate({"metric": "harrell_c", "where": {"subgroup": "grade=3"}} | fields)
    return compare_claim(claim, make_registered_results(subgroup=released_estimate))


@pytest.mark.parametrize("text", ["0.72", "0.720", "0.7", "72%", "0.7213", "0.7151", "0.725", "0.724999999"])
def test_consistent_estimate_matches(text):
    assert compare_fields(estimate=text).status == "match"


@pytest.mark.parametrize("text", ["0.73", "0.71", "0.726", "0.7149", "0.8", ">0.725", "NE"])
def test_inconsistent_estimate_is_reported_at_the_released_precision(text):
    comparison = compare_fields(estimate=text)
    assert comparison.status == "mismatch"
    assert "was registered as 0.72." in comparison.detail


@pytest.mark.parametrize(("text", "status"), [("0.034", "match"), ("<0.05", "match"), ("<0.02", "mismatch")])
def test_p_value_is_compared_at_its_released_precision(text, status):
    assert compare_fields(p=text).status == status


def test_response_is_the_same_for_every_value_of_the_unreleased_digits():
    comparisons = [compare_fields(estimate=f"{value:.5f}") for value in np.linspace(0.7151, 0.7249, 50)]
    assert all(comparison == comparisons[0] for comparison in comparisons)
    assert "checked only to the released precision" in comparisons[0].detail


def test_exact_version_1_estimate_is_still_compared_in_full():
    assert compare_fields({}, estimate="0.7213").status == "match"
    assert compare_fields({}, estimate="0.7214").status == "mismatch"


def test_rounded_estimate_of_another_subset_is_recognised():
    comparison = compare_fields(where={}, estimate="0.7213", lower="0.6602")
    assert [match.where.subgroup for match in comparison.matches] == ["grade=3"]


def test_claim_more_precise_than_release_is_not_imprecise():
    comparison = compare_fields({"estimate": 10.0, "decimals": {"estimate": -1}}, estimate="14")
    assert (comparison.status, comparison.vague) == ("match", False)


def test_exact_value_and_printed_release_always_match_and_the_next_step_never_does():
    rng = np.random.default_rng(1)
    for exact_value, decimals in zip(rng.normal(0, 3, 500).tolist(), rng.integers(0, 5, 500).tolist(), strict=True):
        released_value = round_to_decimals(exact_value, decimals)
        for text in (
            formatting.format_number(released_value),
            *(f"{exact_value:.{decimal_count}f}" for decimal_count in range(7)),
        ):
            assert PrintedNumber(text).contains_value(released_value, decimals), (text, released_value, decimals)
        for step in (-(10**-decimals), 10**-decimals):
            assert not PrintedNumber(f"{released_value + step:.{decimals}f}").contains_value(released_value, decimals)
