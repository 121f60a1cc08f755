"""The demo, which runs each example study through the regular investigator and custodian actions.

It is idempotent, because a second analysis of the same patients would be post hoc.
"""

import json
import secrets
import shutil
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from django.conf import settings

from audits.queries.bundles import build_bundle
from audits.queries.published_results import get_report_pdf, load_results
from prespec.cli._progress_bar import show_progress_bar
from prespec.demo.examples import EXAMPLES, MULTI_SITE_NAME
from prespec.demo.site_runners import DemoSite, run_sites
from registry import jobs, keys
from registry.actions import accounts, cohorts, plans, signatures, teams, unblinding
from registry.actions.idempotency import IdempotencyKey, run_idempotently
from registry.core.base.errors import InputError, Problem
from registry.core.base.files import DiskFile, open_output_directory
from registry.core.base.progress import ProgressCallback
from registry.core.ledger.digests import compute_digest
from registry.core.specs import plan as plan_specs
from registry.core.specs import signature as signature_specs
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import load_spec
from registry.core.studies.lifecycle import StudyState
from registry.models import Cohort, Job, Signature, Study, Team, User
from registry.vault import upload_encryption

ROLES = ("investigator", "custodian", "operator")


def run_demo(output_directory: Path) -> None:
    passwords = {role: secrets.token_urlsafe(12) for role in ROLES}
    investigator, custodian, operator = (
        accounts.create_account(
            email=f"{role}@example.org", name=f"Demo {role}", password=password, operator=role == "operator"
        )
        for role, password in passwords.items()
    )
    accounts.vet_custodian(actor=operator, user=custodian)
    team = investigator.teams.last() or teams.create_team(actor=investigator, name="Demo team")
    for name, write_example in EXAMPLES.items():
        with TemporaryDirectory() as temporary_directory, show_progress_bar() as progress:
            study_directory = Path(temporary_directory) / name
            study_directory.mkdir()
            write_example(study_directory)
            with ExitStack() as stack:
                sites = stack.enter_context(run_sites(study_directory, custodian)) if name == MULTI_SITE_NAME else {}
                study = _DemoWorkflow(investigator, custodian, team, progress, sites).run_study(study_directory)
            with open_output_directory(output_directory / name):
                _export_study(study, study_directory, output_directory / name)
        _print_summary(study, output_directory / name)
    click.echo(
        f"\nEach directory in {output_directory} has a report, its results, a bundle, "
        "and the study's files to copy and edit."
    )
    click.echo(
        "To check a bundle offline:\n"
        f"  prespec verify {output_directory / name / 'bundle.zip'} --key {keys.load_signer().key}"
    )
    click.echo("\nAccounts, with new passwords at every run:")
    for role, password in passwords.items():
        click.echo(f"  {f'{role}@example.org':26}{password}")


@dataclass(frozen=True)
class _DemoWorkflow:
    investigator: User
    custodian: User
    team: Team
    progress: ProgressCallback
    sites: Mapping[Path, DemoSite]
    """The sites that hold the study's cohorts, by the path of their cohort.yaml."""

    def run_study(self, study_directory: Path) -> Study:
        study = self._draft_study(study_directory)
        for site in self.sites.values() if study.state != StudyState.REPORTED else ():
            site.start_runner()
        if study.state == StudyState.DRAFT:
            self._wait_for_job(Job.Kind.PREFLIGHT, study.plan_id, f"Preflight of {study.pk}")
            if problems := study.current_plan.preflight.problems:
                raise InputError(*problems)
            plans.lock_plan(actor=self.investigator, study=study, digest=study.current_plan.digest)
        if study.state in (StudyState.LOCKED, StudyState.REQUESTED):
            unblinding.request_unblinding(actor=self.investigator, study=study)
            for site in self.sites.values():
                rows = filter(None, [study.current_plan, study.signature, study.current_plan.comparator])
                site.run_command("approve", study.pk, *(f"--digest={row.digest}" for row in rows))
            for approval in study.current_plan.approvals.filter(voided_at=None):
                unblinding.approve_unblinding(actor=self.custodian, approval=approval)
        self._wait_for_job(Job.Kind.RUN, study.pk, f"Locked, approved and unblinded {study.pk}")
        study.refresh_from_db()
        if study.state != StudyState.REPORTED:
            message = f"{study.pk} is {study.state}, and has no report."
            raise InputError(Problem("no-report", message, f"Delete {settings.HOME} to reset the demo."))
        return study

    def _draft_study(self, study_directory: Path) -> Study:
        spec = load_spec(plan_specs.Plan, DiskFile(study_directory / "plan.yaml"))
        registry_ids = {
            "cohorts": tuple(self._deposit_cohort(study_directory / path).pk for path in spec.cohorts),
            "signature": self._register_signature(study_directory / spec.signature).pk,
            "comparator": spec.comparator and self._register_signature(study_directory / spec.comparator).pk,
        }
        spec = spec.model_copy(update=registry_ids)

        def create_draft() -> str:
            return plans.draft_study(actor=self.investigator, team=self.team, spec=spec).pk

        return Study.objects.get(
            pk=run_idempotently(
                actor=self.investigator,
                idempotency_key=IdempotencyKey(compute_digest(spec.to_document()), None),
                action=create_draft,
            )
        )

    def _register_signature(self, path: Path) -> Signature:
        spec = load_spec(signature_specs.Signature, DiskFile(path))
        if spec.development and spec.development.cohort:
            cohort = self._deposit_cohort(path.parent / spec.development.cohort)
            spec = spec.model_copy(update={"development": spec.development.model_copy(update={"cohort": cohort.pk})})
        return signatures.register_signature(actor=self.investigator, team=self.team, spec=spec)

    def _deposit_cohort(self, path: Path) -> Cohort:
        if path in self.sites:
            self.progress("Registering the sites", 0, 1)
            return Cohort.objects.get(pk=self.sites[path].register_cohort())
        spec = load_spec(CohortSpec, DiskFile(path))
        names = (path.name, *spec.data_paths)
        contents = {name: (path.parent / name).read_bytes() for name in names}
        cohort = cohorts.deposit_cohort(
            actor=self.custodian,
            files={
                name: upload_encryption.encrypt_stream(name, BytesIO(content)) for name, content in contents.items()
            },
            spec_path=path.name,
            idempotency_key=IdempotencyKey(sha256(b"".join(contents.values())).hexdigest(), None),
        )
        self._wait_for_job(Job.Kind.ACCEPT, cohort.pk, f"Depositing {spec.name}")
        cohort.refresh_from_db()
        if cohort.problems:
            raise InputError(*cohort.problems)
        return cohort

    def _wait_for_job(self, kind: Job.Kind, subject: object, title: str) -> None:
        while (job := jobs.get_job(kind, subject)) and job.state in jobs.UNFINISHED_STATES:
            self.progress(job.stage if kind == Job.Kind.RUN and job.stage else title, job.percent, 100)
            for site in self.sites.values():
                site.require_running()
            time.sleep(0.1)


def _export_study(study: Study, source_directory: Path, output_directory: Path) -> None:
    if not (output_directory / "plan.yaml").exists():  # The user may have edited an existing plan.
        shutil.copytree(source_directory, output_directory, dirs_exist_ok=True)
    (output_directory / "report.pdf").write_bytes(get_report_pdf(study))
    (output_directory / "results.json").write_text(json.dumps(study.evaluation.document, indent=1))
    (output_directory / "bundle.zip").write_bytes(build_bundle(study))


def _print_summary(study: Study, study_directory: Path) -> None:
    results = load_results(study)
    click.secho(f"\n{study.pk}  {study.title}", bold=True)
    for hypothesis in results.hypotheses:
        click.echo(f"  {hypothesis.id} ({hypothesis.role}): {hypothesis.verdict}. {hypothesis.explanation}")
    for severity in ("critical", "major"):
        if rules := [finding.rule for finding in results.findings if finding.severity == severity]:
            click.echo(f"  {severity.capitalize()} findings: {', '.join(rules)}")
    click.echo(f"  Report: {study_directory / 'report.pdf'}")
