"""Tests that a site releases nothing to a registry that departs from the protocol."""

import copy
from base64 import b64encode

import pytest

from prespec.runner import state as site_state
from registry import keys
from registry.core.ledger.checkpoints import Signer
from tests.support import factories
from tests.support.sites import approve_in_registry, draft_study, exchange_tasks, report_study, request_study


def start_study(site):
    study = request_study([site])
    site.approve_study(study)
    factories.run_pending_jobs()
    return study


def collect_outcomes(network, site, edit_poll=None, status=0):
    """Let `site` poll a registry that applies `edit_poll`, and return each answer's refusal, or "response"."""
    network.sent.clear()
    network.edit_poll = edit_poll
    site.answer_tasks(status)
    network.edit_poll = None
    return [answer["refusal"] or "response" for answer in network.list_answers()]


def test_approval_in_the_registry_alone_releases_nothing(network, site):
    study = request_study([site])
    approve_in_registry(study)
    factories.run_pending_jobs()
    assert collect_outcomes(network, site) == ["not-approved"]
    assert (collect_outcomes(network, site), site.state.list_evaluations()) == ([], [])
    assert "Validation of a simulated marker" in site.run_command("approve", study.pk, input="y\n").output
    assert collect_outcomes(network, site) == ["response"]


def test_altered_task_releases_nothing(network, site):
    start_study(site)
    edits = [
        lambda task: task["plan"].update(include="age > 50"),
        lambda task: task["signature"]["steps"][0].update(weights={"age": 1}),
        lambda task: task.update(comparator=task["signature"]),
        lambda task: task.update(study="PS-00000-00000"),
        lambda task: task["entries"].pop(),
        lambda task: task["entries"][0]["proof"].reverse(),
        lambda task: task["entries"].clear(),
    ]
    for edit_task in edits:

        def edit_poll(body, edit_task=edit_task):
            body["tasks"][0]["refusal"] = None
            edit_task(body["tasks"][0])

        assert collect_outcomes(network, site, edit_poll) == ["not-proven"]
    assert site.state.list_evaluations() == []


@pytest.mark.parametrize(("size_change", "is_trusted_key"), [(0, True), (-1, True), (5, True), (5, False)])
def test_forked_ledger_stops_the_runner(network, site, caplog, size_change, is_trusted_key):
    start_study(site)
    saved_checkpoint = site.state.load_checkpoint()
    origin, size = saved_checkpoint.split("\n")[:2]
    signer = keys.load_signer() if is_trusted_key else Signer.generate(origin)
    note = signer.sign(f"{origin}\n{int(size) + size_change}\n{b64encode(bytes(32)).decode()}\n")
    assert collect_outcomes(network, site, lambda body: body.update(checkpoint=note), status=1) == []
    assert site.state.load_checkpoint() == saved_checkpoint


def test_second_evaluation_gets_only_the_stored_results(network, site):
    start_study(site)
    tasks = []
    collect_outcomes(network, site, lambda body: tasks.extend(copy.deepcopy(body["tasks"])))
    [first_answer], [evaluation] = network.list_answers(), site.state.list_evaluations()
    (site.directory / "samples.csv").unlink()

    def repeat_task(body):
        body["tasks"] = [tasks[0] | {"min_cell_size": 50}]

    collect_outcomes(network, site, repeat_task)
    assert network.list_answers() == [first_answer]
    assert site.state.list_evaluations() == [evaluation]


def test_registry_cannot_lower_the_minimum_cell_size(network, site):
    start_study(site)
    collect_outcomes(network, site, lambda body: [task.update(min_cell_size=1) for task in body["tasks"]])
    assert [evaluation.min_cell_size for evaluation in site.state.list_evaluations()] == [5]


def test_site_compares_a_plan_with_its_own_earlier_releases(network, site):
    report_study([site])
    samples = (site.directory / "samples.csv").read_text().splitlines()
    largest_value = max(float(line.split(",")[2]) for line in samples[1:])
    study = draft_study([site.cohort], include=f"other < {largest_value}")
    exchange_tasks([site])
    study.refresh_from_db()
    assert [problem.code for problem in study.plan.preflight.problems] == ["overlaps-release"]


def test_changed_files_are_not_evaluated_until_they_are_restored(network, site):
    start_study(site)
    path = site.directory / "samples.csv"
    content = path.read_text()
    path.write_text(content.replace("yes", "no", 1))
    assert collect_outcomes(network, site) == ["files-changed"]
    path.write_text(content)
    assert collect_outcomes(network, site) == ["response"]


def test_site_limits_unapproved_checks(network, site, monkeypatch):
    monkeypatch.setattr(site_state, "MAX_CHECKS_PER_DAY", 1)
    for seed in (1, 2):
        draft_study([site.cohort], seed=seed)
    factories.run_pending_jobs()
    assert collect_outcomes(network, site) == ["response", "quota"]


def test_site_compares_a_signature_only_with_those_that_it_has_evaluated(network, site):
    evaluated_signature = report_study([site]).signature
    draft_study([site.cohort], signature=factories.make_signature(name="Renamed"))
    factories.run_pending_jobs()
    other_signatures = {"SG-00000-00001": evaluated_signature.document}
    other_signatures["SG-00000-00002"] = evaluated_signature.document | {"name": "Never evaluated"}
    collect_outcomes(
        network, site, lambda body: [task.update(other_signatures=other_signatures) for task in body["tasks"]]
    )
    assert network.list_answers()[0]["response"]["similar_signature_ids"] == ["SG-00000-00001"]


def test_approval_by_digest_needs_the_digest_of_the_signature(site):
    study = request_study([site])
    site.run_command("approve", study.pk, "--digest", study.plan.digest, "--digest", "0" * 64, status=2)
    assert site.state.find_approval(study.pk) is None


def test_runner_that_cannot_read_the_plan_fails_the_preflight(network, site):
    study = draft_study([site.cohort])
    factories.run_pending_jobs()
    collect_outcomes(network, site, lambda body: [task["signature"].update(later_key=1) for task in body["tasks"]])
    factories.run_pending_jobs()
    study.refresh_from_db()
    assert [problem.code for problem in study.plan.preflight.problems] == ["runner-too-old"]
