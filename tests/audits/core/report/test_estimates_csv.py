import csv
import io

from audits.core.report.estimates_csv import format_estimates_csv
from evaluations.core.results import Estimate
from tests.audits.core.report import result_factories


def read_csv_rows(results):
    return list(csv.DictReader(io.StringIO(format_estimates_csv(results))))


def test_every_estimate_is_written_at_full_precision():
    results = result_factories.get_prognostic_results()
    csv_values = [
        (row["metric"], row["site"] or None, float(row["estimate"]) if row["estimate"] else None)
        for row in read_csv_rows(results)
    ]

    assert csv_values == [(estimate.metric, estimate.where.site, estimate.estimate) for estimate in results.estimates]


def test_csv_escapes_formulas_but_not_negative_numbers():
    estimate = Estimate(metric="risk_difference", where={"site": "=SUM(A1)", "group": '-,"x"'}, estimate=-0.25)
    (row,) = read_csv_rows(result_factories.get_tiny_results().model_copy(update={"estimates": [estimate]}))

    assert (row["site"], row["group"], row["estimate"]) == ("'=SUM(A1)", '\'-,"x"', "-0.25")


def test_carriage_return_in_cell_does_not_start_new_row():
    estimate = Estimate(metric="auc", where={"site": "a\r=1+1"}, estimate=0.5)
    text = format_estimates_csv(result_factories.get_tiny_results().model_copy(update={"estimates": [estimate]}))

    assert [row[0] for row in csv.reader(io.StringIO(text, newline=""))] == ["metric", "auc"]
