import numpy as np

from audits.core.report.build import build_report
from tests.audits.core.disclosure_control.releases import compute_released
from tests.support.unbalanced_studies import simulate_patient_frame


def get_category_counts(characteristic):
    return {value.label: value.patients for value in characteristic.values}


def test_rare_category_is_omitted_with_complementary_suppression():
    results = compute_released(
        simulate_patient_frame(200, grade={"I": 120, "II": 50, "III": 27, "rare": 3}), covariates="grade"
    )
    grade = results.characteristics[0]
    assert (get_category_counts(grade), grade.missing) == ({"I": 120, "II": 50}, None)
    assert "rare" not in results.model_dump_json()
    table = build_report(results).sections[0].blocks[1]
    assert [cell.text for cell in table.rows[2].cells] == ["", "Withheld or missing", "30 (15.0%)", ""]
    assert "complementary suppression" in table.note


def test_report_explains_suppressed_counts_and_omitted_sites():
    table = simulate_patient_frame(200, site={"P": 100, "Q": 84, **dict.fromkeys("RSTU", 4)})
    table.loc[0, "age"] = np.nan
    report = build_report(compute_released(table, covariates="age"))
    tables = {getattr(block, "title", ""): block for section in report.sections for block in section.blocks}
    adjusted_table = tables["Adjusted for the established factors"]
    assert (adjusted_table.rows[0].cells[-1].text, "[1] Withheld: differencing" in adjusted_table.note) == (
        "– [1]",
        True,
    )
    assert "too small to be shown" in tables["AUC, by site"].note


def test_site_counts_are_suppressed_with_their_estimates():
    results = compute_released(simulate_patient_frame(300, site={"P": 150, "Q": 107, "R": 40, "S": 3}))
    released_sites = {estimate.where.site for estimate in results.estimates if estimate.where.site and estimate.n}
    assert get_category_counts(results.characteristics[0]).keys() == released_sites == {"P", "Q"}


def test_quartiles_need_four_times_the_minimum():
    table = simulate_patient_frame(100)
    mostly_missing, mostly_known = (
        compute_released(
            table.assign(age=table.age.where(np.arange(100) < known_count)), covariates="age"
        ).characteristics[0]
        for known_count in (19, 98)
    )
    assert (mostly_missing.quartiles, mostly_missing.missing) == ([], 81)
    assert (len(mostly_known.quartiles), mostly_known.missing) == (3, None)
