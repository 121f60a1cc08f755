"""Tests of the endpoints and sampling designs that `prespec init` drafts from simulated sample tables."""

import numpy as np
import pandas as pd
import pytest

from registry.core.base.files import DiskFile
from registry.core.cohorts.loader import load_cohort
from tests.registry.core.scaffolding.test_init import (
    PLACEHOLDER_VALUES,
    fill_placeholders,
    load_generated_yaml,
    run_init,
)

STATUS = np.arange(40) % 2
TIMES = 100.0 + 7 * np.arange(40)
EVENT_TIMES, CENSORING_TIMES = np.where(STATUS, TIMES, np.nan), np.where(STATUS, np.nan, TIMES)
ENTRY_TIMES = TIMES / 4
PLACEHOLDERS = PLACEHOLDER_VALUES | {"event": 1, "censored": 0, "formula": "age", "cohort_size": 400}


def draft_yaml(directory, columns):
    pd.DataFrame({"id": [f"S{index}" for index in range(40)]} | columns).to_csv(directory / "samples.csv", index=False)
    assert run_init(directory).exit_code == 0
    return load_generated_yaml(directory, "cohort")


def load_draft(directory):
    fill_placeholders(directory, PLACEHOLDERS)
    return load_cohort(DiskFile(directory / "cohort.yaml"))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"days_to_last_followup": CENSORING_TIMES, "days_to_death": EVENT_TIMES},
            ["days_to_death", "days_to_last_followup"],
        ),
        ({"last_contact_days_to": TIMES - 9, "death_days_to": EVENT_TIMES}, ["death_days_to", "last_contact_days_to"]),
        ({"years_to_death": EVENT_TIMES % 4, "follow_up_years": TIMES}, ["years_to_death", "follow_up_years"]),
        ({"days_to_death": EVENT_TIMES}, None),
        ({"days_to_last_follow_up": CENSORING_TIMES}, None),
        ({"time": np.where(STATUS & (TIMES > 200), np.nan, TIMES)}, None),
        ({"days_to_death": EVENT_TIMES, "follow_up_months": TIMES}, None),
        ({"time1": ENTRY_TIMES, "time2": TIMES}, None),
        ({"os_months": TIMES, "pfs_months": ENTRY_TIMES}, None),
        ({"days_to_death": EVENT_TIMES, "time": TIMES}, "time"),
        ({"days_to_treatment": ENTRY_TIMES, "year": 1990 + STATUS + np.arange(40) % 9, "futime": TIMES}, "futime"),
        ({"days_to_enrollment": ENTRY_TIMES, "survival_days": TIMES}, "survival_days"),
    ],
)
def test_follow_up_is_drafted_only_if_it_is_complete_and_unambiguous(columns, expected, tmp_path):
    (endpoint,) = draft_yaml(tmp_path, columns | {"status": STATUS})["endpoints"].values()
    assert endpoint["time"] == expected
    assert "entry" not in endpoint


def test_event_time_is_paired_with_the_status_of_its_event(tmp_path):
    has_died = np.arange(40) % 4 == 1
    columns = {
        "months_to_relapse": EVENT_TIMES,
        "relapse": STATUS,
        "months_to_death": np.where(has_died, TIMES + 5, np.nan),
        "death": has_died.astype(int),
        "follow_up_months": TIMES + 5,
    }
    assert draft_yaml(tmp_path, columns)["endpoints"]["relapse"]["time"] == ["months_to_relapse", "follow_up_months"]
    assert "#   time: [months_to_death, follow_up_months]" in (tmp_path / "cohort.yaml").read_text("utf-8")


@pytest.mark.parametrize(
    ("entry_name", "time_name"),
    [("entry_time", "exit_time"), ("entry", "time"), ("tstart", "tstop"), ("start", "stop")],
)
def test_entry_time_is_drafted_as_entry(entry_name, time_name, tmp_path):
    (endpoint,) = draft_yaml(tmp_path, {entry_name: ENTRY_TIMES, time_name: TIMES, "status": STATUS})[
        "endpoints"
    ].values()
    assert (endpoint["entry"], endpoint["time"]) == (entry_name, time_name)
    (outcome,) = load_draft(tmp_path).outcomes.values()
    assert outcome.entry == pytest.approx(outcome.years / 4)


def test_unclear_entry_time_is_only_offered(tmp_path):
    draft_yaml(tmp_path, {"days_to_enrollment": ENTRY_TIMES, "days": TIMES, "status": STATUS})
    assert "    # entry: days_to_enrollment" in (tmp_path / "cohort.yaml").read_text("utf-8")


def test_start_date_is_left_as_a_placeholder_if_there_are_several(tmp_path):
    dates = {
        name: pd.date_range(f"{year}-01-01", periods=40).strftime("%Y-%m-%d")
        for name, year in {"dob": 1950, "diagnosis_date": 2010, "surgery_date": 2011, "last_seen": 2015}.items()
    }
    (endpoint,) = draft_yaml(tmp_path, dates | {"status": STATUS})["endpoints"].values()
    assert (endpoint["start"], endpoint["end"]) == (None, "last_seen")


@pytest.mark.parametrize(
    ("name", "values", "key"),
    [
        ("in.subcohort", np.where(STATUS, np.arange(40) % 3 == 0, True).astype(int), "subcohort"),
        ("sampling_weight", np.where(STATUS, 1, 5.5), "weight"),
        ("matched_set", np.arange(40) // 2, "matched_set"),
    ],
)
def test_sampling_design_is_drafted(name, values, key, tmp_path):
    assert draft_yaml(tmp_path, {"time": TIMES, "status": STATUS, name: values})["sampling"][key] == name
    assert load_draft(tmp_path).spec.sampling.hidden_columns == [name]


@pytest.mark.parametrize(("values", "is_offered"), [(np.where(STATUS, 1, 5.5), True), (60 + TIMES / 10, False)])
def test_plain_weight_is_offered_unless_it_is_body_weight(values, is_offered, tmp_path):
    assert "sampling" not in draft_yaml(tmp_path, {"time": TIMES, "status": STATUS, "weight": values})
    assert ("#   weight: weight" in (tmp_path / "cohort.yaml").read_text("utf-8")) == is_offered


def test_continuous_endpoint_is_drafted(tmp_path):
    assert draft_yaml(tmp_path, {"age": TIMES, "outcome": TIMES / 3})["endpoints"] == {
        "outcome": {"measurement": "outcome"}
    }
    assert load_draft(tmp_path).outcomes["outcome"].value == pytest.approx(TIMES / 3)


def test_multiclass_endpoint_is_drafted_unless_there_is_another_outcome(tmp_path):
    subtypes = np.resize(["LumA", "Basal", "Her2+, other"], 40)
    assert draft_yaml(tmp_path, {"subtype": subtypes})["endpoints"]["subtype"]["classes"] == {
        label: [label] for label in subtypes
    }
    assert np.bincount(load_draft(tmp_path).outcomes["subtype"].class_index.astype(int)).tolist() == [13, 13, 14]
    (tmp_path / "cohort.yaml").unlink()
    assert list(draft_yaml(tmp_path, {"subtype": subtypes, "relapse": STATUS})["endpoints"]) == ["relapse"]
