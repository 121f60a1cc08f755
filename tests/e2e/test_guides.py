"""Runs the shell blocks of the investigator's and custodian's guides verbatim."""

import json
import re

from evaluations.core.simulation import Scenario, simulate, write_study
from registry.models import Approval, Cohort
from tests.support import clients, doc_runner, factories


def test_guide_commands_produce_reported_study(site, worker, tmp_path):
    write_study(simulate(Scenario(patients=120, features=30, seed=1)), tmp_path / "study")
    with (tmp_path / "study" / "plan.yaml").open("a") as plan:
        plan.write("resamples: 100\n")
    draft, lock, report = doc_runner.extract_shell_blocks("investigator.md")
    deposit, decide, decline, destroy = doc_runner.extract_shell_blocks("custodian.md")
    investigator, custodian = (
        clients.make_api_token(user) for user in (factories.make_user(), factories.make_custodian())
    )
    ids = {}

    def run_block(block, token):
        return doc_runner.run_shell_block(block, tmp_path, PRESPEC_SERVER=site, PRESPEC_TOKEN=token, **ids)

    ids["COHORT"] = run_block(deposit, custodian).split()[-1]
    ids["DEVELOPMENT"] = run_block(deposit.replace("study/", "study/development/"), custodian).split()[-1]
    files = Cohort.objects.get(pk=ids["COHORT"], minimum=10).files
    assert [file.path for file in files.all()] == ["cohort.yaml", "expression.csv", "samples.csv"]

    ids["STUDY"] = re.search(r"(PS-\S+) \(draft\)", run_block(draft, investigator))[1]
    assert "(requested)" in run_block(lock, investigator)
    receipt = json.loads((tmp_path / "study" / f"{ids['STUDY']}-receipt-1.json").read_text())
    assert "plan-locked" in receipt["entry"]

    ids["APPROVAL"] = str(Approval.objects.first().pk)
    run_block(f"{decide.splitlines()[0]}\n{decline}", custodian)
    assert "declined: The consent" in run_block("prespec status $STUDY", investigator)
    assert "(requested)" in run_block(lock, investigator)

    for approval in Approval.objects.filter(voided_at=None):
        ids["APPROVAL"] = str(approval.pk)
        assert '"state":"approved"' in run_block(decide, custodian)
    assert "State: reported" in run_block(report, investigator)
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    assert "State: destroyed" in run_block(destroy, custodian)
