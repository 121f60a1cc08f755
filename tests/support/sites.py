"""Site runners for tests. They use the real commands, and their HTTP requests reach the registry in this process."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from click.testing import CliRunner
from django.test import Client

from prespec.cli import main
from prespec.runner.registration import summarize_cohort
from prespec.runner.state import SiteState
from registry.actions import plans, unblinding
from registry.models import Cohort, User
from tests.support import clients, factories

POOLED_HYPOTHESIS = {"id": "H1", "role": "primary", "metric": "auc", "where": {"pooled": "cohort"}, "above": 0.55}


@dataclass
class Network:
    """Replaces httpx's transport. `edit_poll` can change a poll's response, as a dishonest registry would."""

    sent: list = field(default_factory=list)
    """The path and body of every request."""
    edit_poll: object = None

    def handle_request(self, request):
        self.sent.append((request.url.path, request.read()))
        headers = {
            name: request.headers[name] for name in ("Authorization", "Idempotency-Key") if name in request.headers
        }
        response = Client().generic(
            request.method, request.url.path, request.read(), "application/json", headers=headers
        )
        if self.edit_poll and request.url.path.endswith("/poll/"):
            body = response.json()
            self.edit_poll(body)
            return httpx.Response(200, json=body)
        return httpx.Response(
            response.status_code, headers={"Content-Type": response["Content-Type"]}, content=response.content
        )

    def list_answers(self):
        return [json.loads(body)["document"] for path, body in self.sent if path.endswith("/answers/")]


@dataclass
class SiteMachine:
    directory: Path
    custodian: User
    token: str
    cohort: Cohort = None

    @classmethod
    def register_cohort(cls, directory, samples=None, **spec):
        """Write a cohort named after `directory`, and register it. `spec` overrides fields of cohort.yaml."""
        write_cohort(directory, samples, **spec)
        custodian = factories.make_custodian()
        site = cls(directory, custodian, clients.make_api_token(custodian))
        site.cohort = Cohort.objects.get(pk=site.run_command("register", directory).stdout.strip())
        return site

    @property
    def state(self):
        return SiteState(self.directory / "home" / self.cohort.pk)

    def run_command(self, *arguments, status=0, **options):
        environment = {"PRESPEC_RUNNER_HOME": str(self.directory / "home"), "PRESPEC_TOKEN": self.token}
        result = CliRunner().invoke(
            main, ["runner", *map(str, arguments)], env=environment, catch_exceptions=False, **options
        )
        assert result.exit_code == status, result.output
        return result

    def answer_tasks(self, status=0):
        return self.run_command("start", "--once", "--interval", 0.1, status=status)

    def approve_study(self, study):
        self.run_command("approve", study.pk, "--digest", study.plan.digest, "--digest", study.signature.digest)


def write_cohort(directory, samples=None, **spec):
    directory.mkdir()
    for name, content in factories.make_cohort_files(samples, name=directory.name, **spec).items():
        (directory / name).write_bytes(content)


def summarize_simulated_cohort():
    with TemporaryDirectory() as temporary_directory:
        write_cohort(directory := Path(temporary_directory, "North"))
        return summarize_cohort(directory / "cohort.yaml", bytes(32), 5)


def exchange_tasks(sites):
    """Run the registry's jobs, let each of `sites` answer its tasks, and run the jobs again."""
    factories.run_pending_jobs()
    for site in sites:
        site.answer_tasks()
    factories.run_pending_jobs()


def draft_study(cohorts, *, signature=None, **plan):
    signature = signature or factories.make_signature()
    plan = ({"hypotheses": [POOLED_HYPOTHESIS]} if len(cohorts) > 1 else {}) | plan
    spec = factories.make_plan_spec(signature, cohorts[0], cohorts=[cohort.pk for cohort in cohorts], **plan)
    return plans.draft_study(actor=signature.team.members.first(), team=signature.team, spec=spec)


def request_study(sites, deposits=(), **plan):
    """Return a study on `sites` and the cohorts `deposits` that has requested unblinding."""
    study = draft_study([*(site.cohort for site in sites), *deposits], **plan)
    exchange_tasks(sites)
    return factories.advance_study(study, "requested")


def approve_in_registry(study):
    for approval in study.plan.approvals.filter(voided_at=None, state="pending"):
        unblinding.approve_unblinding(actor=approval.cohort.depositor, approval=approval)


def report_study(sites, deposits=(), **plan):
    study = request_study(sites, deposits, **plan)
    for site in sites:
        site.approve_study(study)
    approve_in_registry(study)
    exchange_tasks(sites)
    study.refresh_from_db()
    assert study.state == "reported", study.failure
    return study
