import pandas as pd
import pytest

from audits.core.claims.checks import check_manuscript
from audits.core.claims.manuscript import Manuscript
from audits.core.claims.registered_results import RegisteredResults, VerifiedResults
from audits.core.engine import assess
from tests.support.input_factories import make_hypothesis, make_inputs


@pytest.mark.parametrize(
    ("lower", "upper", "status"),
    [("0.010", "0.270", "match"), ("0.001", "0.287", "match"), ("0.001", "0.270", "mismatch")],
    ids=["Wilson", "Clopper-Pearson", "one limit of each"],
)
def test_claim_may_quote_reported_or_decision_interval(lower, upper, status):
    frame = pd.DataFrame({"score": range(40), "group": [1] * 17 + [0] * 23, "y": [1] + [0] * 39})
    results = assess(make_inputs(frame, hypotheses=[make_hypothesis("ppv", above=0.01)]))
    claim = {"metric": "ppv", "estimate": "0.059", "lower": lower, "upper": upper}
    verified_results = VerifiedResults(RegisteredResults(results), "", "", 12, ())
    check_result = check_manuscript(Manuscript.model_validate({"study": "PS-1", "claims": [claim]}), verified_results)
    assert check_result.claims[0].status == status
