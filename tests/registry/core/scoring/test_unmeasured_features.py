from datetime import UTC, datetime

import numpy as np
import pytest

from audits.core.engine import assess, run_preflight_checks
from audits.core.history import History
from evaluations.core.data.cohort_totals import count_totals
from registry.core.scoring import get_input_values, run_steps
from tests.support.input_factories import make_inputs, simulate_frame
from tests.support.signature_factories import (
    NAN,
    compute_scores,
    get_error_message,
    make_cohort,
    make_formula_step,
    make_signature,
    simulate_genes,
)

GENES = simulate_genes(30, 6)
STEP = {"kind": "linear", "weights": {"G0": 1, "G1": 1, "G2": 1, "G3": 1}}
UNMEASURED_GENES = {
    "absent": GENES.drop(columns="G3"),
    "entirely blank": GENES.assign(G3=NAN),
    "constant": GENES.assign(G3=2.5),
}


def make_study(reason, step):
    signature = {"steps": [{"name": "score"} | step], "risk": None}
    frame = simulate_frame(len(GENES), 1, kind="binary")[["score", "y"]]
    return make_inputs(frame, matrix=make_cohort(UNMEASURED_GENES[reason]).matrix, signature=signature)


@pytest.mark.parametrize("reason", UNMEASURED_GENES)
@pytest.mark.parametrize(("missing", "term"), [("skip", 0), ({"G3": 7}, 7)])
def test_unmeasured_gene_is_missing_and_is_named(reason, missing, term):
    result = run_steps(
        make_signature(STEP | {"max_missing": 0.25, "missing": missing}), make_cohort(UNMEASURED_GENES[reason])
    )
    assert result.values["score"] == pytest.approx(GENES.G0 + GENES.G1 + GENES.G2 + term)
    assert f"'G3' ({reason})" in result.notes[0]
    assert result.imputed_inputs.keys() == {"G3"}
    assert result.is_imputed.all()


@pytest.mark.parametrize("reason", UNMEASURED_GENES)
@pytest.mark.parametrize(
    "options", [{}, {"max_missing": 0.2, "missing": "skip"}, {"max_missing": 1, "missing": {"G0": 1}}]
)
def test_unmeasured_gene_above_limit_is_rejected_by_name(reason, options):
    inputs = make_study(reason, STEP | options)
    assert "'G3'" in get_error_message(assess, inputs)
    assert "'G3'" in get_error_message(run_preflight_checks, inputs, [count_totals(inputs.cohorts[0])])


def test_locked_plan_runs_on_constant_gene_and_names_it():
    results = assess(make_study("constant", STEP), History(locked_at=datetime(2026, 3, 1, tzinfo=UTC)))
    assert results.flow.analysed == len(GENES)
    assert "constant, and were used as measured: 'G3'" in " ".join(results.notes)


def test_absent_gene_and_missing_value_count_together():
    genes = UNMEASURED_GENES["absent"].copy()
    genes.loc[0, "G0"] = NAN
    scores = compute_scores(STEP | {"max_missing": 0.25, "missing": "skip"}, make_cohort(genes))
    assert np.flatnonzero(np.isnan(scores)).tolist() == [0]


@pytest.mark.parametrize("method", ["mean", "rank", "ssgsea"])
def test_gene_set_without_absent_gene_equals_smaller_set(method):
    step, cohort = {"kind": "gene_set", "genes": ["G0", "G1"], "method": method}, make_cohort(GENES)
    tolerant_step = step | {"genes": ["ABSENT", "G0", "G1"], "max_missing": 0.5, "missing": "skip"}
    assert compute_scores(tolerant_step, cohort) == pytest.approx(compute_scores(step, cohort))
    assert list(get_input_values(make_signature(tolerant_step), cohort)) == ["G0", "G1"]


@pytest.mark.parametrize(
    ("formula", "features", "message"),
    [
        ("age + ESR1 + PGR", {"1001_at": [1]}, "'ESR1' is not among"),
        ("G0 + (grade == '3')", {"G0": [1]}, "'grade' is not among"),
        ("G0 + SEPT2", {"G0": [1], "2-Sep": [1]}, "Excel"),
    ],
)
def test_wrong_identifiers_are_rejected_despite_max_missing(formula, features, message):
    step = make_formula_step(formula, max_missing=1, missing=0)
    assert message in get_error_message(compute_scores, step, make_cohort(features, age=[50]))


def test_constant_discrete_feature_is_used_as_measured():
    step = make_formula_step("G0 + 2 * mutated", max_missing=1, missing=9)
    indicators = make_cohort({"G0": np.arange(30) % 3, "mutated": np.ones(30)})
    assert compute_scores(step, indicators).tolist() == (np.arange(30) % 3 + 2).tolist()
    signature = make_signature(step, test_vectors=[{"G0": 0.5, "mutated": 1, "expected_score": 2.5}])
    result = run_steps(signature, make_cohort(GENES.assign(mutated=1)))
    assert result.values["score"] == pytest.approx(GENES.G0 + 2)
    assert "used as measured: 'mutated'" in result.notes[0]
