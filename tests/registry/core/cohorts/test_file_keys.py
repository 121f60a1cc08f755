"""Tests of the cohort.yaml keys that describe a tool's export, and of the checks for biased exclusions."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import fisher_exact

from registry.core.cohorts.loader import load_cohort, read_cohort
from registry.core.cohorts.loader.selection_bias import compute_fisher_p
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import load_spec, parse_spec
from registry.core.specs.stored import load_stored
from tests.support.file_factories import COHORT_KEYS, get_only_problem, load_files, make_upload, write_workbook

STATUS_KEYS = {"status": "status", "event": "Dead", "censored": "Alive"}
DEATH = {"death": {"time": "days", "unit": "days", **STATUS_KEYS}}
LONG_LAYOUT = {"specimen": "Sample Name", "feature": "Target Name", "value": "CT"}
TWO_SAMPLES = "id,age\nS1,50\nS2,60\n"


def simulate_samples(**columns):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"id": [f"S{index}" for index in range(80)], "days": rng.integers(1, 3000, 80)})
    return table.assign(status=["Dead", "Alive"] * 40).assign(**columns)


def load_samples(table, **keys):
    return load_files({"samples.csv": table.to_csv(index=False)}, **{"endpoints": DEATH} | keys)


def load_accepted(files, **keys):
    return read_cohort(parse_spec(CohortSpec, COHORT_KEYS | keys), make_upload(files), is_accepted=True)


def read_days(text, **keys):
    cohort = load_files({"samples.csv": text}, endpoints={"death": STATUS_KEYS | keys})
    return cohort.outcomes["death"].years * 365.25


def test_first_time_column_with_a_value_is_used():
    text = "id,status,death,visit\na,Dead,10,-1\nb,Alive,'--,20\nc,Alive,,\n"
    np.testing.assert_allclose(read_days(text, time=["death", "visit"], unit="days"), [10, 20, np.nan])


@pytest.mark.parametrize(
    ("start", "end"),
    [("2020-02-01", "2020-03-13 10:00"), ("01/02/2020", "13/03/2020"), ("2/1/20", "3/13/20"), ("43862", "13MAR2020")],
)
def test_follow_up_is_the_difference_of_dates(start, end):
    text = f"id,status,start,death,visit\na,Dead,{start},{end},\nb,Alive,{start},,{end}\n"
    np.testing.assert_allclose(read_days(text, start="start", end=["death", "visit"]), [41, 41])


def test_date_order_is_the_one_in_which_no_end_precedes_its_start():
    text = "id,status,start,end\na,Dead,25/12/19,04/02/20\n"
    np.testing.assert_allclose(read_days(text, start="start", end="end"), [41])


@pytest.mark.parametrize(
    ("start", "end", "code"),
    [
        ("01/02/2020", "03/04/2020", "ambiguous-date"),
        ("13/02/2020", "03/14/2020", "ambiguous-date"),
        ("2020-01-02", "13/03/2020", "ambiguous-date"),
        ("2020-02-01", "2020-02-30", "not-a-date"),
        ("2020-02-01", "2021", "not-a-date"),
        ("2020-02-01", "2020-01-31", "negative-time"),
    ],
)
def test_ambiguous_or_invalid_dates_are_rejected(start, end, code):
    text = f"id,status,start,end\na,Dead,{start},{end}\n"
    assert get_only_problem(read_days, text, start="start", end="end").code == code


@pytest.mark.parametrize(("name", "status"), [("days_to_death", "Dead"), ("days_to_last_follow_up", "Alive")])
def test_time_that_is_missing_by_status_is_rejected(name, status):
    samples = simulate_samples()
    is_moved = (samples.status == status) & (samples.index < 50)
    samples = samples.assign(**{name: samples.days.where(is_moved), "days": samples.days.mask(is_moved)})
    problem = get_only_problem(load_samples, samples)
    assert problem.code == "time-missing-by-status"
    assert (f"[{name}, days]" if status == "Dead" else f"[days, {name}]") in problem.detail
    assert load_accepted({"samples.csv": samples.to_csv(index=False)}, endpoints=DEATH).notes == (problem.message,)


def test_time_that_is_missing_at_random_is_accepted():
    samples = simulate_samples()
    assert len(load_samples(samples.assign(days=samples.days.mask(samples.index < 21)))) == 80


def test_status_that_is_empty_for_all_survivors_is_rejected():
    assert get_only_problem(load_samples, simulate_samples(status=["Dead", ""] * 40)).code == "status-missing-by-status"


@pytest.mark.parametrize("counts", [(12, 1, 3, 20), (0, 5, 9, 2), (300, 700, 350, 650)])
def test_fisher_p_is_twice_the_smaller_tail(counts):
    first, second = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], counts, axis=1).astype(bool)
    tails = [fisher_exact(np.reshape(counts, (2, 2)), side).pvalue for side in ("less", "greater")]
    assert compute_fisher_p(first, second) == pytest.approx(2 * min(tails))


def test_filter_drops_rows_before_validation():
    text = "id,tissue,visit,age\na,Tumor,1,50\na,Normal,1,old\nb,tumor,1.0,60\nc,Tumor,2,70\nd,,1,80\n"
    keys = {"covariates": {"age": "number"}, "filter": {"tissue": "Tumor", "visit": [1]}}
    cohort = load_files({"samples.csv": text}, **keys)
    assert (list(cohort.ids), cohort.notes) == (["a", "b"], ("`filter` kept 2 of the sample table's 5 rows.",))
    assert get_only_problem(load_files, {"samples.csv": text.replace("60", "?")}, **keys).line == 4
    assert get_only_problem(load_files, {"samples.csv": text}, filter={"tissue": "Tumour"}).code == "empty-filter"


@pytest.mark.parametrize("name", ["status", "DAYS", "id"])
def test_filter_cannot_name_an_outcome_or_id(name):
    assert "`filter` cannot name" in get_only_problem(load_samples, simulate_samples(), filter={name: "1"}).message


@pytest.mark.parametrize(
    "select",
    [
        lambda table: table.status == "Dead",
        lambda table: (table.status == "Alive") | (table.index < 40),
        lambda table: (table.status == "Dead") ^ (table.index < 2),
        lambda table: table.days > 1000,
    ],
    ids=["status", "some-events", "noisy-status", "time"],
)
def test_filter_on_a_copy_of_the_outcome_is_rejected(select):
    assert (
        get_only_problem(load_samples, simulate_samples(keep=select), filter={"keep": "true"}).code == "outcome-filter"
    )


def test_filter_on_a_prognostic_column_is_accepted():
    samples = simulate_samples(keep=lambda table: (table.status == "Dead") ^ (table.index < 16))
    assert len(load_samples(samples, filter={"keep": "true"})) == 40


def add_second_specimens(first_template, second_template):
    samples = simulate_samples(id=list(map(first_template.format, range(80))))
    return pd.concat([samples, samples[:10].assign(id=list(map(second_template.format, range(10))))])


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        ("TCGA-ZZ-{:04}-01A", "TCGA-ZZ-{:04}-11A", "normal-tissue"),
        ("TCGA.ZZ.{:04}.01", "TCGA.ZZ.{:04}.06", "repeated-patient"),
        ("TARGET-20-P{:05}-09A", "TARGET-20-P{:05}-14A", "normal-tissue"),
        ("P{}-T", "P{}-N", "normal-tissue"),
    ],
)
def test_second_specimens_require_filter_or_patient(first, second, code):
    samples = add_second_specimens(first, second)
    assert get_only_problem(load_samples, samples).code == code
    assert len(load_samples(samples, patient="id")) == 90


def test_barcodes_supply_patient_and_sample_type_columns():
    samples = add_second_specimens("TCGA-ZZ-{:04}-01A", "TCGA-ZZ-{:04}-11A")
    assert len(load_samples(samples, filter={"barcode_sample_type": "01"})) == 80
    cohort = load_samples(samples, patient="barcode_patient")
    assert (len(set(cohort.patients)), "normal tissue" in cohort.notes[0]) == (80, True)


def test_undeclared_patient_column_is_rejected_only_if_outcomes_agree():
    samples = add_second_specimens("A{}", "B{}").assign(PATIENT_ID=lambda table: table.id.str[1:])
    assert "patient: PATIENT_ID" in get_only_problem(load_samples, samples).mend
    assert len(load_samples(samples.assign(days=range(90)))) == 90


@pytest.mark.parametrize(
    "text",
    [
        "id,redcap_event_name,site,age,days,status\na,1,N,50,,\nb,1,S,60,,\nb,2,S,,7,Alive\na,2,N,,9,Dead\n",
        "id,treatment,site,age,days,status\na,x,N,50,9,Dead\na,y,N,50,9,Dead\nb,x,S,60,7,Alive\nb,y,S,60,7,Alive\n",
        "id,visit,site,age,days,status\na,1,,,,\na,,N,50,9,Dead\nb,,S,60,7,Alive\nb,1,,,,\nb,1,,,,\n",
    ],
    ids=["REDCap", "GDC", "empty"],
)
def test_rows_that_repeat_an_id_without_conflict_are_merged(text):
    cohort = load_files({"samples.csv": text}, covariates={"age": "number", "site": "category"}, endpoints=DEATH)
    assert (list(cohort.ids), cohort.covariates.to_numpy().tolist()) == (["a", "b"], [[50, "N"], [60, "S"]])
    np.testing.assert_allclose(cohort.outcomes["death"].years * 365.25, [9, 7])


@pytest.mark.parametrize(
    "text", ["id,age,x\na,1,1\na,1,1\n", "id,age,x\na,1,1\na,2,2\n", "id,age,Event Name\na,1,1\na,2,2\n"]
)
def test_conflicting_or_identical_rows_are_rejected(text):
    assert get_only_problem(load_files, {"samples.csv": text}, covariates={"age": "number"}).code == "repeated-id"


def test_missing_values_apply_to_columns_and_features():
    files = {"samples.csv": "id,bmi,stage\nS1,999.0,X\nS2,25,NAT\n", "m.csv": "gene,S1,S2\nESR1,-1,2\nPGR,-1,3\n"}
    keys = {"features": "m.csv", "covariates": {"bmi": "number", "stage": "category"}}
    cohort = load_files(files, missing_values={"bmi": [-1, 999], "stage": "x", "ESR1": -1}, **keys)
    assert cohort.covariates.isna().to_numpy().tolist() == [[True, True], [False, False]]
    np.testing.assert_array_equal(cohort.matrix.values, [[np.nan, -1], [2, 3]])
    assert get_only_problem(load_files, files, missing_values={"bmj": -1}, **keys).key == "missing_values"


def test_double_minus_is_a_label_beside_other_signs():
    cohort = load_files({"samples.csv": "id,a,b\nS1,--,--\nS2,++,I\n"}, covariates={"a": "category", "b": "category"})
    assert cohort.covariates.isna().to_numpy().tolist() == [[False, True], [False, False]]


QPCR_EXPORT = (
    "* Block Type = 96-Well\n\n[Sample Setup]\nWell\tSample Name\n1\tS1\n\n[Results]\n"
    "Omit\tSample Name\tTarget Name\tCT\n"
    "false\tS2\tESR1\t20\nfalse\tS2\tESR1\t22\ntrue\tS2\tESR1\t35\nfalse\tNTC\tESR1\tno signal\n"
    "false\tS1\tPGR\tUndetermined\nfalse\tS1\tESR1\t25\n\nAnalysis Type\tSingleplex\n\n[Melt Curve]\n1\t2\t3\t4\t5\n"
)


def test_long_table_is_pivoted_with_replicate_wells():
    files = {"samples.csv": TWO_SAMPLES, "ct.txt": QPCR_EXPORT}
    keys = {"features": "ct.txt", "features_long": LONG_LAYOUT, "feature_substitutions": {"Undetermined": 40}}
    assert load_files(files, **keys).matrix.features == ("ESR1", "ESR1", "PGR")
    matrix = load_files(files, duplicate_features="mean", **keys).matrix
    np.testing.assert_array_equal(matrix.values, [[25, 40], [21, np.nan]])


def test_data_types_are_joined_by_specimen_each_in_its_own_layout():
    files = {
        "samples.csv": TWO_SAMPLES,
        "rna.csv": "gene,S2,S1\nprobe1,2,1\n",
        "protein.csv": "protein,Score,LFQ S1\nESR1,9,3\n",
        "ct.csv": "Sample Name,Target Name,CT\nS2,ESR1,30\n",
        "map.csv": "feature,name\nprobe1,ESR1\n",
    }
    paths = {name: f"{name}.csv" for name in ("rna", "protein", "ct")}
    cohort = load_files(files, features=paths, features_prefix="LFQ ", features_long=LONG_LAYOUT, feature_map="map.csv")
    assert cohort.matrix.features == ("ct:ESR1", "protein:ESR1", "rna:ESR1")
    np.testing.assert_array_equal(cohort.matrix.values, [[np.nan, 3, 1], [30, np.nan, 2]])
    assert set(cohort.spec.data_paths) == files.keys()


def test_outcome_is_not_a_feature_of_any_data_type():
    files = {"samples.csv": simulate_samples(ESR1=1).to_csv(index=False), "cn.csv": "gene,S1\nDays,5\nPGR,1\n"}
    cohort = load_files(files, features={"rna": "samples.csv", "cn": "cn.csv"}, endpoints=DEATH)
    assert cohort.matrix.features == ("cn:PGR", "rna:ESR1")


def test_accepted_deposit_with_cells_that_are_now_rejected_still_loads():
    files = {
        "samples.csv": write_workbook(Data=[["id", "age"], ["S1", "=1+1"], ["S2", 60]]),
        "m.csv": "id,ESR1,PGR\nS1,1,Undetermined\nS2,2,Undetermined\n",
    }
    cohort = load_accepted(files, features="m.csv", covariates={"age": "number"})
    assert (cohort.covariates["age"].count(), cohort.matrix.features) == (1, ("ESR1",))


def test_new_keys_survive_storage():
    text = yaml.safe_dump(COHORT_KEYS) + (
        "features: {rna: a, cn: b}\nfeatures_prefix: 'LFQ '\n"
        "feature_substitutions: {0: null, ND: NA, Undetermined: 40}\n"
        "filter: {tissue: Tumor}\nmissing_values: {bmi: [-1]}\nencoding: cp1252\n"
        "endpoints: {death: {start: a, end: [b, c], status: d, event: 1, censored: 0}}\n"
    )
    spec = load_spec(CohortSpec, make_upload({"cohort.yaml": text}))
    assert spec.feature_substitutions == {"0": "missing", "ND": "missing", "Undetermined": 40}
    assert load_stored(CohortSpec, spec.to_document()).model_dump() == spec.model_dump()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"encoding": "rot13"}, "not a text encoding"),
        ({"features": "a", "feature_substitutions": {"ND": "low"}}, "neither a number"),
        ({"features_prefix": "LFQ "}, "`features`, which is not set"),
        ({"features": {"a:b": "c"}}, "colon"),
        ({"endpoints": {"death": {"start": "a", **STATUS_KEYS}}}, "`start` and `end`"),
        ({"endpoints": {"death": {"time": [], "unit": "days", **STATUS_KEYS}}}, "too few entries"),
    ],
)
def test_invalid_layout_keys_are_rejected(keys, expected):
    upload = make_upload({"cohort.yaml": yaml.safe_dump(COHORT_KEYS | keys)})
    assert expected in get_only_problem(load_cohort, upload).message
