"""Tests of the `sampling` and `entry` keys of cohort.yaml, and of their columns."""

import numpy as np
import pandas as pd
import pytest
import yaml

from evaluations.core.data.cohort_totals import compute_public_totals
from evaluations.core.screening.cohorts import require_no_outcome_copies
from registry.core.base.errors import InputError
from registry.core.base.files import DiskFile
from registry.core.cohorts.cohort import EVENT, MISSING, NO_EVENT
from registry.core.cohorts.loader import load_cohort

ENDPOINT = {"time": "time", "unit": "years", "status": "status", "event": 1, "censored": 0}
COLUMNS = {
    "time": [1, 2, 3, 4, 5, 6],
    "status": [1, 1, 0, 0, 0, 0],
    "entry": [0, 1, 1, 0, 2, 0],
    "weight": [1, 1, 4, 4, 5, 5],
    "subcohort": ["no", "yes", "yes", "yes", "yes", "yes"],
    "stratum": ["a", "b", "a", "a", "a", "b"],
    "set": [7, 9, 7, 7, 9, 9],
}
CASE_COHORT = {"subcohort": "subcohort", "cohort_size": 42}


@pytest.fixture
def load_samples(tmp_path):
    def load_samples(columns=None, **spec):
        pd.DataFrame(COLUMNS | (columns or {})).to_csv(tmp_path / "samples.csv", index_label="id")
        defaults = {"name": "Simulated", "design": "retrospective-cohort", "samples": "samples.csv", "id": "id"}
        (tmp_path / "cohort.yaml").write_text(yaml.safe_dump(defaults | {"endpoints": {"relapse": ENDPOINT}} | spec))
        return load_cohort(DiskFile(tmp_path / "cohort.yaml"))

    return load_samples


def test_case_cohort_weights_represent_the_non_cases(load_samples):
    assert load_samples(sampling=CASE_COHORT).outcomes["relapse"].weight.tolist() == [1, 1, 10, 10, 10, 10]
    sampling = CASE_COHORT | {"strata": "stratum", "cohort_size": {"a": 31, "B": 8}}
    assert load_samples(sampling=sampling).outcomes["relapse"].weight.tolist() == [1, 1, 10, 10, 10, 7]


def test_case_cohort_cases_are_those_of_the_most_specific_consistent_endpoint(load_samples):
    endpoints = {name: ENDPOINT | {"status": name} for name in ("any_event", "death", "status")}
    columns = {"any_event": [1, 1, 1, 0, 0, 0], "death": [0, 0, 1, 0, 0, 0]}
    cohort = load_samples(columns, sampling=CASE_COHORT, endpoints=endpoints)
    assert cohort.outcomes["death"].weight.tolist() == [1, 1, 10, 10, 10, 10]


def test_replicates_count_once_in_case_cohort_weights(load_samples):
    columns = {"patient": list("abcdee"), "time": [1, 2, 3, 4, 5, 5]}
    cohort = load_samples(columns, patient="patient", sampling=CASE_COHORT | {"cohort_size": 32})
    assert cohort.outcomes["relapse"].weight.tolist() == [1, 1, 10, 10, 10, 10]


@pytest.mark.parametrize(
    ("sampling", "columns", "message"),
    [
        ({"cohort_size": 10}, {}, "requires `weight`, `subcohort` or `matched_set`"),
        ({"subcohort": "subcohort"}, {}, "requires `cohort_size`"),
        (CASE_COHORT | {"weight": "weight"}, {}, "determines the weights"),
        (CASE_COHORT | {"strata": "stratum"}, {}, "must map each stratum"),
        (CASE_COHORT | {"strata": "stratum", "cohort_size": {"a": 30}}, {}, "not listed in `cohort_size`"),
        (CASE_COHORT | {"cohort_size": 5}, {}, "less than its number of patients"),
        (CASE_COHORT, {"subcohort": [0, 1, 0, 1, 1, 1]}, "outside the subcohort did not have the event"),
        (CASE_COHORT, {"subcohort": [0, 1, 2, 1, 1, 1]}, "neither 1 nor 0"),
        (CASE_COHORT, {"status": [1] * 6}, "No subcohort member without the event"),
        ({"weight": "weight"}, {"weight": [1, 1, 0, 4, 4, 4]}, "missing or not positive"),
        ({"weight": "weight"}, {"weight": [1, 1, None, 4, 4, 4]}, "missing or not positive"),
        ({"weight": "weight"}, {"weight": [1, 1, 0.25, 0.25, 0.2, 0.2]}, "seems to hold probabilities"),
        ({"weight": "weight", "cohort_size": 25}, {}, "do not sum to `cohort_size`"),
        ({"weight": "absent"}, {}, "absent"),
        ({"matched_set": "set"}, {"set": [1, 2, 1, None, 2, 2]}, "has no matched set"),
        ({"matched_set": "set"}, {"set": [1, 2, 3, 4, 5, 6]}, "both a case and a control"),
        ({"matched_set": "id"}, {}, "cannot name the id column"),
    ],
)
def test_invalid_sampling_is_rejected(load_samples, sampling, columns, message):
    with pytest.raises(InputError, match=message):
        load_samples(columns, sampling=sampling)


@pytest.mark.parametrize("sampling", [{"weight": "weight"}, {"matched_set": "set"}, CASE_COHORT])
def test_sampling_column_is_hidden_like_an_outcome(load_samples, sampling):
    column = next(iter(sampling.values()))
    with pytest.raises(InputError, match="both a covariate and an outcome"):
        load_samples(sampling=sampling, covariates={column: "category"})
    with pytest.raises(InputError, match="cannot name the outcome column"):
        load_samples(sampling=sampling, filter={column: 1})
    assert load_samples(sampling=sampling).remove_outcomes().outcomes == {}


def test_sampling_columns_are_not_features_of_a_combined_table(load_samples):
    cohort = load_samples(
        {"subcohort": [0, 1, 1, 1, 1, 1], "stratum": [1] * 6},
        sampling={"weight": "weight", "matched_set": "set"},
        endpoints={"relapse": ENDPOINT | {"entry": "entry"}},
        features="samples.csv",
    )
    assert cohort.matrix.features == ("subcohort", "stratum")


def test_outcome_is_missing_without_time_at_risk(load_samples):
    endpoints = {"relapse": ENDPOINT | {"entry": "entry"}}
    cohort = load_samples({"entry": [0, 2, None, 0, 2, 0]}, endpoints=endpoints)
    assert cohort.outcomes["relapse"].status.tolist() == [EVENT, MISSING, MISSING, NO_EVENT, NO_EVENT, NO_EVENT]
    for entry, message in (([0, 3, 0, 0, 0, 0], "after the end of follow-up"), ([0, -1, 0, 0, 0, 0], "negative")):
        with pytest.raises(InputError, match=message):
            load_samples({"entry": entry}, endpoints=endpoints)


def test_entry_age_may_be_a_covariate_but_exit_age_may_not(load_samples):
    rng = np.random.default_rng(0)
    entry = rng.uniform(40, 90, 300)
    time = entry + rng.uniform(0.1, 5, 300)
    columns = dict.fromkeys(COLUMNS, 1) | {"entry": entry, "time": time, "status": rng.integers(2, size=300)}
    columns |= {"age": entry.round(), "last_age": time.round()}
    endpoints = {"relapse": ENDPOINT | {"entry": "entry"}}
    cohort = load_samples(columns, endpoints=endpoints, covariates={"age": "number"})
    require_no_outcome_copies(cohort, "cohort.yaml")
    assert compute_public_totals(cohort, 5).endpoints["relapse"].person_years == pytest.approx(300 * 2.55, rel=0.05)
    with pytest.raises(InputError, match="last_age"):
        require_no_outcome_copies(load_samples(columns, endpoints=endpoints, covariates={"last_age": "number"}), "")
