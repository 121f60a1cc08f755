import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.core.formula.namespace import Column
from registry.core.formula.parser import MAX_DEPTH, MAX_LENGTH, parse_formula

NAN = math.nan
INPUTS = {
    "x": Column(np.array([2.0])),
    "y": Column(np.array([-3.0])),
    "missing": Column(np.array([NAN])),
    "size mm": Column(np.array([60.0])),
    "t.dmfs": Column(np.array([4.0])),
    "łódź": Column(np.array([5.0])),
    "grade": Column(np.array([1.0]), ("2", "3.0", "Not done")),
    "arm": Column(np.array([NAN]), ("None",)),
}


def evaluate_formula(formula):
    return parse_formula(formula).evaluate(INPUTS.__getitem__, 1)[0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-x ** 2", -4),
        ("2 ** -x", 0.25),
        ("-x^2 + 2^-x + 2^3^2", 508.25),
        ("pmax(y - 1, 0)^3 + pmin(x, y) + I(x^2) + ifelse(x > 1, 10, 20)", 11),
        ("2 ** 3 ** 2", 512),
        ("8 / 4 / x - 1 - 1", -1),
        ("1e-1 + .4 + 1.", 1.5),
        ("0.01 * min(`size mm`, 50) + t.dmfs + łódź", 9.5),
        ("1 < x <= 2", 1),
        ("3 > x > 2", 0),
        ("not x == 3 and y < 0", 1),
        ("(x > 1) + (x > 0)", 2),
        ("grade == '3'", 1),
        ("3 == grade", 1),
        ('grade != "not DONE"', 1),
        ("grade in ['2', '3',]", 1),
        ("grade not in (2, 3) or x in [-2]", 0),
        ("x + y in [-1]", 1),
        ("x == '2'", 1),
        ("clip(y, 0, 1) + abs(y) + mean(x, y, 4) + max(x, y)", 6),
        ("log(exp(x)) + log2(8) + log10(100) + sqrt(9)", 10),
        ("round(2.5) + round(3.5) + round(1.26, 1)", 7.3),
        ("where(x > 1, 7, missing)", 7),
        ("where(x < 1, 7, missing)", NAN),
        ("where(missing, 1, 1)", NAN),
        ("x > 1 or missing > 1", 1),
        ("x < 1 and missing > 1", 0),
        ("x > 1 and missing > 1", NAN),
        ("not missing", NAN),
        ("missing ** 0", NAN),
        ("0 * missing", NAN),
        ("max(missing, 1)", NAN),
        ("missing != 1", NAN),
        ("arm != 'None'", NAN),
        ("arm not in ['None']", NAN),
        ("max(log(0), -5)", -5),
        ("9 ** 9 ** 9 ** 9", math.inf),
    ],
)
def test_formula_evaluates_to_expected_value(formula, expected):
    assert evaluate_formula(formula) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x > 1 & y > 1", "character 7 .* `and`"),
        ("grade = '3'", "=="),
        ("219340_s_at + 1", "backticks"),
        ("grade == ‘3’", "straight quotes"),
        ("grade == '3", "Close the quote"),
        ("sqr(x)", "Did you mean 'sqrt'"),
        ("__import__('os').system('true')", "not a valid token"),
        ("x[0]", "expected an operator"),
        ("x if y else 1", "expected an operator"),
        ("where(x, 1)", "at least 3"),
        ("log(x, 2)", "at most 1"),
        ("grade > '2'", "a label can only"),
        ("where(x, 'a', 'b')", "a label can only"),
        ("x + 1 in ['a']", "a label can only"),
        ("grade in ['2'] * 2", "in brackets"),
        ("(x", "found the end"),
        ("", "found the end"),
        ("1e999", "too large"),
        ("x" + " " * MAX_LENGTH, "characters long"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_formula_raises_descriptive_error(formula, message):
    with pytest.raises(ValueError, match=message):
        parse_formula(formula)


@pytest.mark.parametrize(
    ("opening", "closing"), [("(", ")"), ("abs(", ")"), ("-", ""), ("1**", ""), ("0 or 1<1+1*(", ")")]
)
def test_nesting_is_limited_to_max_depth(opening, closing):
    assert evaluate_formula(opening * MAX_DEPTH + "1" + closing * MAX_DEPTH) == 1
    for depth in (MAX_DEPTH + 1, 5000):
        with pytest.raises(ValueError, match="nesting depth exceeds"):
            parse_formula(opening * depth + "1" + closing * depth)


def test_long_sum_does_not_count_as_nesting():
    assert evaluate_formula(" + ".join(["-1 * (x)"] * 5000)) == -10_000


def build_expression_strategy(inner_strategy):
    """Return a strategy that extends `inner_strategy`. Binary operators are not bracketed, so that precedence is
    tested.
    """
    return st.one_of(
        st.tuples(inner_strategy, st.sampled_from(["+", "-", "*", "<", ">=", "==", "!="]), inner_strategy).map(
            " ".join
        ),
        inner_strategy.map("-{}".format),
        inner_strategy.map("({})".format),
        inner_strategy.map("({}) ** 2".format),
        st.builds("max({}, {})".format, inner_strategy, inner_strategy),
    )


@settings(max_examples=300)
@given(st.recursive(st.sampled_from(["x", "y", "0", "1", "2.5"]), build_expression_strategy, max_leaves=10))
def test_evaluation_matches_python_eval(formula):
    assert evaluate_formula(formula) == pytest.approx(float(eval(formula, {"x": 2.0, "y": -3.0})))


def test_random_text_parses_or_raises_error_with_position():
    rng = random.Random(1)
    operands = ["x", "missing", "grade", "`size mm`", "'3'", "1", "1e308", "0", "(x)", "min(x, 1)", "round(x, y)"]
    operators = ["+", "-", "**", "/", "==", "!=", "<", "and", "or", "not", "in [1, '2']", "not in (1)", ","]
    fuzz_tokens = [*"()[]'`\"\\.^\0\n٣²\ud800", "where(", "lambda", "1e", "in"]
    outcomes = []
    for _ in range(20_000):
        tokens = [
            rng.choice(fuzz_tokens if rng.random() < 0.1 else (operands, operators)[index % 2])
            for index in range(rng.randrange(10))
        ]
        try:
            program = parse_formula(rng.choice(["", " ", " ", " "]).join(tokens))
        except ValueError as error:
            outcomes.append(str(error).split()[0])
        else:
            outcomes.append(program.evaluate(lambda name: INPUTS.get(name, INPUTS["x"]), 1).shape)
    assert set(outcomes) == {"At", (1,)}
    assert outcomes.count((1,)) > 2000
