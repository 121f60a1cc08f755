import datetime

import pytest

from registry.core.readers.dates import normalize_date_labels

EXPECTED_DATES = [datetime.date(2024, 3, 1), datetime.date(2024, 3, 15), datetime.date(2023, 11, 2)]
DATE_FORMATS = ["%Y-%m-%d", "%d %b %Y", "%m/%d/%y", "%d/%m/%Y", "%d.%m.%Y", "%B %d, %Y", "%d%b%Y", "%Y%m%d", "%d-%b-%y"]
TIME_SUFFIXES = ["", " 09:30", "T09:30:15Z", " 9:30:15 PM", " 09:30:15.250+01:00"]


@pytest.mark.parametrize("date_format", DATE_FORMATS)
@pytest.mark.parametrize("time", TIME_SUFFIXES)
def test_date_formats_normalize_to_iso_dates(date_format, time):
    labels = {day.strftime(date_format) + time: day.isoformat() for day in EXPECTED_DATES}
    assert normalize_date_labels(labels) == labels


def test_mixed_date_formats_normalize_to_one_batch():
    labels = ["2024-03-01", "1 Mar 2024", "03/01/24", "3/1/2024 14:05", "45352", "Friday, 1st March 2024"]
    assert set(normalize_date_labels(labels).values()) == {"2024-03-01"}


def test_ambiguous_day_month_order_still_groups_batches():
    batch_labels = normalize_date_labels(["03/01/24 09:00", "3/1/2024 17:00", "01/03/24", "04/01/24"])
    assert list(batch_labels.values()) == ["03/01/24", "03/01/24", "01/03/24", "04/01/24"]


@pytest.mark.parametrize(
    ("labels", "expected_date"),
    [
        pytest.param(["03/01/24", "13/01/24"], "2024-01-03", id="only day-first is valid"),
        pytest.param(["03/01/24", "01/13/24"], "2024-03-01", id="only month-first is valid"),
        pytest.param(["03/01/24", "99/01/24"], "2003-01-24", id="only year-first is valid"),
        pytest.param(["03/01/24", "3 Jan 2024"], "2024-01-03", id="an unambiguous date matches"),
        pytest.param(["03/01/24", "13/01/24", "01/13/24"], "03/01/24", id="no order is valid"),
        pytest.param(["Tues 3rd Sept 68"], "2068-09-03", id="last two-digit year after 2000"),
        pytest.param(["03SEP69:09:30:00"], "1969-09-03", id="first two-digit year before 2000"),
    ],
)
def test_date_is_resolved_from_its_column(labels, expected_date):
    assert normalize_date_labels(labels)[labels[0]] == expected_date


def test_non_date_labels_are_unchanged():
    labels = ["run 3", "2024-03", "2024-02-30", "99/99/99", "today", "Mar 2024", "202431", "2024-13-01", "1 marker 24"]
    assert list(normalize_date_labels(labels).values()) == labels
