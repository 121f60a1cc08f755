from collections import Counter

import pytest

from audits.core.report import estimates
from audits.core.report.build import build_report
from audits.core.report.document_model import Figure, Report
from audits.core.report.pdf import render_pdf
from audits.core.report.registration import Amendment
from audits.core.results import Results
from registry.core.specs.duration import Duration
from tests.audits.core.report import result_factories
from tests.audits.core.report.geometry import extract_page_texts, find_layout_errors
from tests.audits.core.report.result_factories import REGISTRATION, get_section, list_tables, mark_as_real


@pytest.fixture(params=result_factories.RESULT_FACTORIES)
def exact_results(request):
    return request.param()


@pytest.fixture(params=["rehearsed", "released"])
def results(request, exact_results):
    return exact_results if request.param == "rehearsed" else result_factories.release_results(exact_results)


def list_result_blocks(report):
    return [
        block
        for report_section in report.sections
        if report_section.key.startswith("results")
        for block in report_section.blocks
    ]


def list_charts(report):
    blocks = (block for report_section in report.sections for block in report_section.blocks)
    return [chart for block in blocks if isinstance(block, Figure) for chart in block.charts]


def render_page_texts(results, registration=None):
    return extract_page_texts(render_pdf(build_report(results, registration)))


def test_layout_has_no_clipped_text_overlap_or_empty_page(results):
    assert find_layout_errors(build_report(results, REGISTRATION)) == []


def test_every_estimate_has_value_or_reason_in_tables(results):
    result_tables = list_tables(list_result_blocks(build_report(results)))
    cells = Counter(cell.text.split(" [")[0] for table in result_tables for row in table.rows for cell in row.cells)
    notes = " ".join(table.note for table in result_tables)

    assert Counter(map(estimates.format_estimate_value, results.estimates)) <= cells
    assert all(estimate.reason in notes for estimate in results.estimates if estimate.reason)


def test_every_finding_and_hypothesis_has_anchor(exact_results):
    keys = {f"finding.{finding.rule}" for finding in exact_results.findings}
    keys |= {f"hypothesis.{verdict.id}" for verdict in exact_results.hypotheses}

    assert keys <= build_report(exact_results).list_anchors().keys()


def test_pdf_is_identical_after_json_round_trip():
    results = result_factories.get_prognostic_results()
    report = build_report(results)
    restored_report = build_report(Results.model_validate_json(results.model_dump_json()))

    assert render_pdf(Report.model_validate_json(restored_report.model_dump_json())) == render_pdf(report)


def test_each_model_has_separate_column():
    results = result_factories.get_prognostic_results()
    table = list_tables(list_result_blocks(build_report(results)))[0]
    row = next(row for row in table.rows if row.cells[0].text == "Harrell's C")
    text_by_column = {column.title: cell.text for column, cell in zip(table.columns, row.cells, strict=True)}

    for model in (None, "comparator", "established", "extended"):
        assert (
            text_by_column[estimates.MODEL_LABELS[model]]
            == f"{results.find_estimate('harrell_c', model=model).estimate:.3f}"
        )


def test_reclassification_table_rows_are_reference_model():
    results = result_factories.get_prognostic_results()
    counts = results.find_estimate("nri", against="established").details["table"]["events"]
    title = "Reclassification: established factors + signature versus established factors"
    table = next(table for table in list_tables(list_result_blocks(build_report(results))) if table.title == title)

    assert [column.title for column in table.columns[1:]] == ["Under 0.2", "0.2 to under 0.4", "0.4 or more"]
    assert [[float(cell.text) for cell in row.cells[1:]] for row in table.rows[1:4]] == counts


def test_report_includes_every_chart_type():
    titles = " ".join(chart.title for chart in list_charts(build_report(result_factories.get_prognostic_results())))
    titles += " ".join(chart.title for chart in list_charts(build_report(result_factories.get_flawed_results())))

    for chart_type in (
        "Kaplan–Meier",
        "ROC",
        "Score distribution",
        "Calibration",
        "Decision",
        "By run date",
        "random signatures",
    ):
        assert chart_type in titles


def test_numbers_at_risk_match_axis_ticks():
    results = result_factories.get_prognostic_results()
    chart = next(chart for chart in list_charts(build_report(results)) if chart.at_risk)
    curve = next(curve for curve in results.curves if curve.kind == "survival" and curve.where.group == "high")

    assert chart.x.ticks == [0, 1, 2, 3, 4, 5]
    assert chart.at_risk[1].values == [str(curve.counts[curve.x.index(tick)]) for tick in chart.x.ticks]


def test_competing_events_use_aalen_johansen_curves():
    report = build_report(result_factories.get_competing_results())
    (chart,) = (chart for chart in list_charts(report) if chart.at_risk)
    text = get_section(report, "results-1").model_dump_json()

    assert (chart.title, chart.y.title) == ("Aalen–Johansen curves of relapse, with 95% CI", "Cumulative incidence")
    assert "Hazard ratio (cause-specific)" in text
    assert "Kaplan" not in get_section(report, "methods").model_dump_json()


def test_trial_report_names_effect_pattern_and_shades_benefit_region():
    results = result_factories.get_trial_results().model_copy(update={"pattern": "benefit-confined"})
    report = build_report(results)
    strip = list_tables(report.summary)[0].rows[0].cells[2].strip

    assert "Benefit confined to some groups" in get_section(report, "results-1").model_dump_json()
    assert (strip.reference, strip.wanted) == (1, "below")


def test_rehearsal_warning_is_on_every_page():
    pages = render_page_texts(result_factories.get_tiny_results())

    assert all("Unregistered" in page and "Simulated data" in page for page in pages)
    assert "its plan was not locked" in " ".join(pages)


def test_post_hoc_warning_is_on_every_page():
    pages = render_page_texts(
        mark_as_real(result_factories.get_tiny_results()), REGISTRATION.model_copy(update={"post_hoc": True})
    )

    assert all("Post hoc study" in page and "Unregistered" not in page for page in pages)
    assert "The study is post hoc: before the lock" in " ".join(pages)


def test_prespecified_registered_study_has_no_warning():
    assert build_report(mark_as_real(result_factories.get_trial_results()), REGISTRATION).warnings == []


def test_page_one_has_findings_interval_timestamps_and_digest():
    results = mark_as_real(result_factories.get_flawed_results())
    amendment = Amendment(version=2, locked_at=REGISTRATION.locked_at.replace(day=4), digest="ef", reason="A typo")
    first_page, *other_pages = render_page_texts(results, REGISTRATION.model_copy(update={"amendments": [amendment]}))
    severe_titles = [finding.title for finding in results.findings if finding.severity in ("critical", "major")]
    verdict = next(verdict for verdict in results.hypotheses if verdict.metric == "auc")
    interval = f"{verdict.decision_lower:.3f} to {verdict.decision_upper:.3f}"

    assert "Duplicate specimens" in severe_titles
    for text in (*severe_titles, interval, "Not to be taken at face value"):
        assert text in first_page
    for text in ("2026-03-01 09:30", "2026-03-04 09:30", "2026-03-09 14:00", "ab" * 32, "prespec verify", "Category C"):
        assert text in first_page
    assert "A typo" in " ".join(other_pages)


def test_page_one_lists_all_critical_and_major_findings():
    results = result_factories.get_crowded_results()
    findings = [finding.model_copy(update={"status": "flagged", "severity": "major"}) for finding in results.findings]
    report = build_report(results.model_copy(update={"findings": findings}), REGISTRATION)
    first_page = extract_page_texts(render_pdf(report.model_copy(update={"sections": []})))[0]

    assert all(finding.title in first_page for finding in findings)
    assert "10 more" in first_page
    assert "prespec verify" in first_page
    assert find_layout_errors(report.model_copy(update={"sections": []})) == []


def test_released_report_omits_specimen_ids():
    results = result_factories.get_flawed_results()
    specimen = results.probes.duplicates.pairs[0].specimens[1]

    assert specimen in build_report(results).model_dump_json()
    assert specimen not in build_report(result_factories.release_results(results), REGISTRATION).model_dump_json()


@pytest.mark.parametrize(
    ("censor_at", "text"),
    [("horizon", "follow-up to 18 months"), ("never", "all follow-up"), (Duration("7 years"), "to 7 years")],
)
def test_results_section_states_censoring_time(censor_at, text):
    results = result_factories.get_prognostic_results()
    report = build_report(results.model_copy(update={"plan": results.plan.model_copy(update={"censor_at": censor_at})}))

    assert get_section(report, "results-2").title == "Results: relapse at 18 months"
    assert text in get_section(report, "results-2").blocks[0].text


def test_time_axis_uses_horizon_unit():
    results = result_factories.get_prognostic_results()
    plan = results.plan.model_copy(update={"horizons": (Duration("60 months"), *results.plan.horizons[1:])})
    chart = next(
        chart for chart in list_charts(build_report(results.model_copy(update={"plan": plan}))) if chart.at_risk
    )

    assert (chart.x.title, chart.x.ticks[-1], chart.series[0].x[-1]) == ("Months", 60, 60)


def test_finding_and_table_print_same_p_value():
    results = result_factories.get_trial_results()
    estimates_with_p = [
        estimate if estimate.p is None else estimate.model_copy(update={"p": 0.004912})
        for estimate in results.estimates
    ]
    finding = results.findings[0].model_copy(
        update={"status": "flagged", "severity": "major", "evidence": {"p": 0.004912}}
    )
    plan = results.plan.model_copy(update={"alpha": 0.005})
    report = build_report(
        results.model_copy(update={"estimates": estimates_with_p, "findings": [finding], "plan": plan})
    )
    tables = [table for table in list_tables(list_result_blocks(report)) if table.title == "Interaction with treatment"]

    assert {row.cells[3].text for table in tables for row in table.rows} - {""} == {"0.0049"}
    assert "p: 0.0049" in [fact.text for fact in get_section(report, "findings").blocks[2].facts]


def test_page_one_gives_reason_for_missing_estimate():
    results = result_factories.release_results(result_factories.get_tiny_results(), min_cell_size=100)
    verdicts = [verdict.model_copy(update={"verdict": "not-estimable"}) for verdict in results.hypotheses]
    first_page = render_page_texts(results.model_copy(update={"hypotheses": verdicts}))[0]

    assert "not estimable" in first_page
    assert "Withheld" in first_page
