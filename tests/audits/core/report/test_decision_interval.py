import pandas as pd

from audits.core.engine import assess
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Table
from audits.core.report.sections.hypotheses import build_hypotheses_section
from prespec.cli._formatting import format_results
from tests.support.input_factories import make_hypothesis, make_inputs


def assess_ppv(*claims):
    frame = pd.DataFrame({"score": range(40), "group": [1] * 17 + [0] * 23, "y": [1] + [0] * 39})
    return assess(make_inputs(frame, hypotheses=[make_hypothesis("ppv", above=0.01), *claims]))


def get_verdict_rows(results):
    return next(
        block for block in build_hypotheses_section(ReportContext(results, None)).blocks if isinstance(block, Table)
    ).rows


def test_report_draws_and_names_decision_interval():
    results = assess_ppv()
    _, claim, plot, value, _ = get_verdict_rows(results)[0].cells
    assert plot.strip.lower == results.hypotheses[0].decision_lower < 0.01 < results.find_estimate("ppv").lower
    assert value.note == "0.001 to 0.287"
    assert "Clopper-Pearson" in claim.note


def test_report_draws_reported_interval_of_version_1_verdict():
    results = assess_ppv()
    verdict = results.hypotheses[0].model_copy(
        update={"decision_lower": None, "decision_upper": None, "decision_method": ""}
    )
    _, claim, plot, _, _ = get_verdict_rows(results.model_copy(update={"hypotheses": [verdict]}))[0].cells
    assert plot.strip.lower == results.find_estimate("ppv").lower
    assert "Method" not in claim.note


def test_report_draws_unbounded_limit_past_axis():
    results = assess_ppv(make_hypothesis("odds_ratio", "H2", where={"group": "g1"}, above=1))
    _, _, plot, value, _ = get_verdict_rows(results)[1].cells
    assert plot.strip.upper > plot.strip.axis.high
    assert value.note.endswith("to unbounded")


def test_terminal_summary_prints_decision_interval():
    assert "ppv 0.059 (0.001 to 0.287)" in format_results(assess_ppv())
