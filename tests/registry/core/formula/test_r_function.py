import math

import pytest

from tests.support.signature_factories import compute_scores, get_error_message, make_cohort, make_formula_step

DEPARSED_FUNCTION = """\
function (age = 53, size = "(20,50]", treated = FALSE,
    pgr = 32.5)
{
    pgr <- log(pgr + 1)
    -1.5 - 0.01 * age + 5e-05 *
        pmax(age -
        40, 0)^3 + 0.25 * (size ==
        "(20,50]") - 0.4 * treated - 0.2 * pgr
}
<environment: 0x55f2bb972278>
"""
SOURCE_FUNCTION = (
    'function(age = 53,size = "(20,50]",treated = FALSE,pgr = 32.5) {pgr <- log(pgr + 1);'
    '-1.5-0.01*age+5e-05*pmax(age-40,0)^3+0.25*(size=="(20,50]")-0.4*treated-0.2*pgr }'
)
COHORT = make_cohort(age=[30, 60], size=["(0,20]", "(20,50]"], treated=["FALSE", "TRUE"], pgr=[0, math.e - 1])


@pytest.mark.parametrize("text", [DEPARSED_FUNCTION, SOURCE_FUNCTION, f"predict <- {SOURCE_FUNCTION}"], ids=range(3))
def test_printed_rms_function_is_scored(text):
    expected = [-1.5 - 0.3, -1.5 - 0.6 + 0.4 + 0.25 - 0.4 - 0.2]
    assert compute_scores(make_formula_step(text), COHORT) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ".join(DEPARSED_FUNCTION.split()), "Keep its line breaks"),
        ("function(age) {age\n-1}", "one expression"),
        ("function(age) {}", "one expression"),
        ("function(age) {age + 1", "enclosed in braces"),
        ("function(age) {system('true')}", "unknown function 'system'"),
        ("function(age) {" + "age <- age + age;" * 40 + "age}", "expands to over"),
    ],
    ids=range(6),
)
def test_other_r_code_is_rejected(text, message):
    assert message in get_error_message(compute_scores, make_formula_step(text), COHORT)
