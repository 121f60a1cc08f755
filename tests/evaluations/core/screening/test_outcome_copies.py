from dataclasses import replace
from datetime import UTC, datetime
from unittest import mock

import numpy as np
import pytest

from audits.core.engine import assess, run_preflight_checks
from audits.core.history import History
from benchmarks.screening import COLUMN_SIMULATORS, compute_rejection_rate
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.screening.cohorts import require_no_outcome_copies
from evaluations.core.screening.detection import PROGNOSTIC_ACCURACY_LIMIT
from registry.core.base.errors import InputError
from registry.core.cohorts.cohort import Matrix
from registry.core.studies.lifecycle import StudyState
from tests.support import factories
from tests.support.input_factories import make_hypothesis, make_inputs, simulate_frame

OUTCOME_COPIES = {
    "relabelled status": lambda frame, rng: np.where(frame.status == 1, "R", "N"),
    "recoded status": lambda frame, rng: 7 - 3 * frame.status,
    "status with 5% errors": lambda frame, rng: frame.status ^ (rng.random(len(frame)) < 0.05),
    "status plus noise": lambda frame, rng: frame.status + rng.normal(0, 0.2, len(frame)),
    "status in 30 levels": lambda frame, rng: np.char.mod("L%d", 2 * rng.integers(15, size=len(frame)) + frame.status),
    "status of a third of the patients": lambda frame, rng: frame.status.where(rng.random(len(frame)) < 0.33),
    "number that only events have": lambda frame, rng: frame.age.where(frame.status == 1) + rng.random(len(frame)),
    "treatment after most events": lambda frame, rng: frame.status * (rng.random(len(frame)) < 0.65),
    "time in whole months": lambda frame, rng: np.ceil(12 * frame.time),
    "decreasing function of time": lambda frame, rng: np.exp(-frame.time),
    "time with noise": lambda frame, rng: frame.time * rng.lognormal(0, 0.15, len(frame)),
    "binned time": lambda frame, rng: np.array(["b", "c", "a"])[np.digitize(frame.time, [1.3, 4])],
    "early event": lambda frame, rng: frame.status * (frame.time < 1.1),
}
PLAN_FIELDS_BY_KEY = {
    "include": {"include": "(code == 'R') == (score > 0)"},
    "covariates": {"covariates": ["code"]},
    "strata": {"strata": ["code"]},
    "subgroups": {"subgroups": ["code"]},
    "target_mix": {"target_mix": {"code": {"R": 0.5, "N": 0.5}}},
}


def build_frame(**options):
    frame = simulate_frame(300, 1, **{"slope": 0} | options)[["score", "age", "time", "status"]]
    return frame.assign(code=np.where(frame.status == 1, "R", "N"))


def screen_frame(frame, **options):
    require_no_outcome_copies(make_inputs(frame, **options).cohorts[0], "cohort.yaml")


def run_preflight(inputs):
    return run_preflight_checks(inputs, [count_totals(cohort) for cohort in inputs.cohorts])


def get_proxy_finding(results):
    return next(finding for finding in results.findings if finding.rule == "outcome-proxy")


@pytest.mark.parametrize("kind", OUTCOME_COPIES)
def test_screening_rejects_covariate_copy(kind):
    frame = build_frame()

    with pytest.raises(InputError) as exc_info:
        screen_frame(frame.assign(code=OUTCOME_COPIES[kind](frame, np.random.default_rng(2))))

    [problem] = exc_info.value.problems
    assert (problem.code, problem.key) == ("outcome-copy", "covariates")
    assert "'code'" in problem.message
    assert not any(map(str.isdigit, str(problem)))


def test_screening_rejects_copy_of_competing_event():
    frame = build_frame(kind="competing")

    with pytest.raises(InputError, match="'code'"):
        screen_frame(frame.assign(code=np.where(frame.status == 2, "dead", "alive")))


def test_screening_rejects_arm_copy():
    frame = build_frame().drop(columns="code")

    with pytest.raises(InputError, match="treatment: 'arm'"):
        screen_frame(frame.assign(arm=frame.status))


def test_screening_rejects_feature_copies_but_not_a_separating_measurement():
    frame, rng = build_frame().drop(columns="code"), np.random.default_rng(0)
    feature_values = rng.normal(size=(300, 50))
    feature_values[:, 3], feature_values[:, 4] = 1 - frame.status, np.log(frame.time)
    feature_values[:, 5] += 12 * frame.status

    with pytest.raises(InputError) as exc_info:
        screen_frame(frame, matrix=Matrix(tuple(f"G{index}" for index in range(50)), feature_values))

    assert sorted(problem.message.split()[0] for problem in exc_info.value.problems) == ["'G3'", "'G4'"]


def test_screening_accepts_strong_factors_enrolment_date_and_matched_sets():
    frame, rng = build_frame(slope=2.5).drop(columns="code"), np.random.default_rng(0)
    frame["stage"] = np.array(["I", "II", "III"])[np.digitize(frame.score, [-0.5, 0.8])]
    frame["enrolled"] = -np.where(frame.status == 0, frame.time, rng.uniform(np.maximum(frame.time, 2), 12))
    frame["pair"] = np.char.mod("set %d", frame.groupby("status").cumcount())
    frame["identifier"] = np.char.mod("id %d", np.arange(300))

    screen_frame(frame)


@pytest.mark.parametrize("patient_count", [10, 20, 50, 100])
@pytest.mark.parametrize("kind", ["noise", "a number with an AUC of 0.9", "two values, with an odds ratio of 16"])
def test_screening_has_low_false_positive_rate_for_prognostic_factor(kind, patient_count):
    assert compute_rejection_rate(COLUMN_SIMULATORS[kind], patient_count, PROGNOSTIC_ACCURACY_LIMIT, 300) <= (
        0 if kind == "noise" else 0.02
    )


@pytest.mark.parametrize("key", PLAN_FIELDS_BY_KEY)
@pytest.mark.parametrize("run", [run_preflight, assess])
def test_preflight_and_rehearsal_reject_plan_that_reads_copy(run, key):
    with pytest.raises(InputError) as exc_info:
        run(make_inputs(build_frame(), **PLAN_FIELDS_BY_KEY[key]))

    assert [(problem.code, problem.key) for problem in exc_info.value.problems] == [("outcome-copy", key)]


@pytest.mark.parametrize(("column", "key"), [("score", "signature"), ("old", "comparator")])
def test_model_input_copy_fails_preflight_and_is_flagged_in_rehearsal(column, key):
    frame = build_frame().drop(columns="code")
    inputs = make_inputs(frame.assign(**{column: frame.status + frame.score / 10}))

    with pytest.raises(InputError, match=f"{key}: '{column}'"):
        run_preflight(inputs)
    assert get_proxy_finding(assess(inputs)).severity == "critical"


@pytest.mark.parametrize(("weight_name", "column"), [("codeR", "code"), ("HER2", "ERBB2"), ("ESR1", "rna:ESR1")])
def test_copy_read_through_dummy_alias_or_data_type_fails_preflight(weight_name, column):
    frame = build_frame()
    matrix = Matrix(("ERBB2", "rna:ESR1"), np.column_stack([frame.status, frame.status]).astype(float), ("rna",))
    steps = [{"name": "score", "kind": "linear", "weights": {weight_name: 1}}]
    signature = {"steps": steps, "risk": None, "gene_aliases": {weight_name: ["ERBB2"]} if column == "ERBB2" else None}

    with pytest.raises(InputError, match=f"signature: '{column}'"):
        run_preflight(make_inputs(frame, matrix=matrix, signature=signature))


def test_locked_plan_that_reads_copy_runs_and_is_flagged():
    results = assess(
        make_inputs(build_frame(), **PLAN_FIELDS_BY_KEY["include"]), History(locked_at=datetime(2026, 3, 1, tzinfo=UTC))
    )

    assert results.find_estimate("auc").estimate > 0.8
    assert get_proxy_finding(results).severity == "critical"
    assert "'code' (in `include`)" in get_proxy_finding(results).summary


@pytest.mark.parametrize(
    "plan", [{"subgroups": ["site"]}, {"hypotheses": [make_hypothesis("risk", where={"site": "R"}, above=0.1)]}]
)
def test_preflight_rejects_plan_that_reads_site_copy(plan):
    with pytest.raises(InputError, match="'site' determines"):
        run_preflight(make_inputs(build_frame().rename(columns={"code": "site"}), **plan))


def test_preflight_rejects_within_batch_hypothesis_on_batch_copy():
    frame = build_frame().rename(columns={"code": "batch"})

    with pytest.raises(InputError, match="hypotheses: 'batch' determines"):
        run_preflight(make_inputs(frame, hypotheses=[make_hypothesis("within_batch_auc", above=0.5)]))
    assert run_preflight(make_inputs(frame)).flow.analysed == 300


def test_time_as_difference_of_two_covariates_is_rejected():
    frame, rng = build_frame().drop(columns="code"), np.random.default_rng(0)
    frame = frame.assign(last_age=(frame.age + frame.time).round(1).where(rng.random(300) < 0.9))
    frame = frame.assign(**{f"marker_{index}": rng.normal(size=300) for index in range(8)})

    screen_frame(frame.drop(columns="age"))
    with pytest.raises(InputError, match="covariates: 'age - last_age' determines"):
        screen_frame(frame)
    with pytest.raises(InputError, match="include: 'age - last_age' determines"):
        run_preflight(make_inputs(frame, include="(last_age - age < 5) == (score > 0)"))


def test_preflight_findings_do_not_depend_on_unread_copies():
    """Test that `specimen-attrition` and `batch-effect` do not compare the score with a copy of the outcome."""
    frame = build_frame(slope=2)
    inputs = make_inputs(frame.assign(batch=frame.code, score=frame.score.where(frame.score < 0.8), age=60))
    unscreened_preflight = run_preflight_checks(inputs.remove_outcomes(), [count_totals(inputs.cohorts[0])])
    blind_findings = {finding.rule: finding.status for finding in unscreened_preflight.findings}
    findings = {finding.rule: finding.status for finding in run_preflight(inputs).findings}

    for rule in ("specimen-attrition", "batch-effect"):
        assert blind_findings[rule] == "flagged"
        assert findings[rule] != "flagged"


def test_accurate_diagnostic_test_can_be_validated_but_cannot_select_patients():
    frame = simulate_frame(600, 1, kind="binary")[["y"]]
    frame["score"] = frame.y ^ (np.random.default_rng(0).random(600) < 0.07)
    inputs = make_inputs(frame, signature={"purpose": "diagnostic"})

    screen_frame(frame)
    assert run_preflight(inputs).flow.analysed == 600
    with pytest.raises(InputError, match="include: 'score'"):
        run_preflight(replace(inputs, plan=inputs.plan.model_copy(update={"include": "score > 0"})))


@pytest.mark.django_db
def test_deposit_with_copy_is_rejected():
    samples = factories.simulate_samples(1)
    cohort = factories.make_cohort(samples=samples.assign(grade=samples.relapse.map({"yes": "3", "no": "1"})))

    assert cohort.state == "rejected"
    assert [problem["code"] for problem in cohort.rejection] == ["outcome-copy"]


@pytest.mark.django_db
def test_deposit_with_confounded_site_publishes_no_site_sizes():
    samples = factories.simulate_samples(1)
    cohort = factories.make_cohort(samples=samples.assign(site=samples.relapse.map({"yes": "North", "no": "South"})))

    assert cohort.state == "accepted"
    assert not cohort.provenance.exists()
    assert factories.make_cohort(samples=samples).provenance.count() == 2


@pytest.mark.django_db
def test_preflight_returns_no_counts_for_plan_that_reads_copy_in_unscreened_cohort():
    samples = factories.simulate_samples(1)
    with mock.patch("evaluations.core.data.deposit_summary.require_no_outcome_copies"):
        cohort = factories.make_cohort(samples=samples.assign(grade=samples.relapse.map({"yes": "3", "no": "1"})))

    rejected_study = factories.make_study(
        StudyState.DRAFT, cohort=cohort, include="grade == '3' and marker > 0"
    ).plan.preflight

    assert (rejected_study.state, rejected_study.document) == ("failed", None)
    assert [problem.code for problem in rejected_study.problems] == ["outcome-copy"]
    assert factories.make_study(StudyState.DRAFT, cohort=cohort).plan.preflight.state == "passed"
