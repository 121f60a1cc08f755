"""Factories for accounts, simulated cohorts and studies, which call the production actions and tasks."""

import io
import itertools
import json
import zlib
from contextlib import nullcontext
from importlib import import_module
from unittest import mock

import numpy as np
import pandas as pd
from celery import current_app
from django.db.models import Q

from audits import sandbox_runner
from audits.core.runner import sandbox_process
from audits.core.runner.sandbox_protocol import SandboxInput, decode_reply, encode_reply
from registry import jobs
from registry.actions import accounts, cohorts, plans, signatures, studies, teams, unblinding
from registry.core.specs.loader import parse_spec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.studies.lifecycle import StudyState
from registry.models import Job
from registry.queries import overlap
from registry.vault import upload_encryption

PASSWORD = "correct horse battery staple"
COHORT = {
    "name": "Simulated cohort",
    "design": "prospective-cohort",
    "simulated": True,
    "samples": "samples.csv",
    "id": "id",
    "covariates": {"marker": "number", "other": "number", "age": "number", "grade": "category"},
    "provenance": {"site": "site"},
    "endpoints": {"relapse": {"column": "relapse", "positive": ["yes"], "negative": ["no"]}},
}
SIGNATURE = {
    "name": "Simulated marker",
    "purpose": "prognostic",
    "population": "Simulated patients",
    "steps": [{"name": "score", "kind": "linear", "weights": {"marker": 1.5}}],
    "groups": {"cuts": [0], "labels": ["low", "high"]},
}
PLAN = {
    "title": "Validation of a simulated marker",
    "endpoints": ["relapse"],
    "hypotheses": [{"id": "H1", "role": "primary", "metric": "auc", "above": 0.55, "assume": 0.8}],
    "resamples": 100,
    "disclosures": {"funding": "None", "conflicts": "None", "prior_outcome_access": False},
}
_sequence = itertools.count(1)
_sample_seeds = itertools.count(1000)


def run_pending_jobs(*, in_process=True, dry_run=False):
    """Run jobs until none is pending. If `in_process` is true, requests run in this process to save start-up time.

    An in-process preflight skips its dry run, which takes most of its time, unless `dry_run` is true.
    """
    for module in current_app.conf.include:
        import_module(module)
    with (
        mock.patch.object(
            sandbox_runner, "_iter_replies", run_sandbox_in_process if in_process else sandbox_runner._iter_replies
        ),
        nullcontext() if dry_run else mock.patch("audits.core.runner.handlers.perform_dry_run"),
    ):
        is_pending = Q(state=Job.State.QUEUED) | Q(state=Job.State.WAITING) & ~Q(failure=jobs.AWAITING_SITE_CODE)
        while job := Job.objects.filter(is_pending).order_by("pk").first():
            Job.objects.filter(pk=job.pk).update(state=Job.State.QUEUED)
            current_app.tasks[job.kind].run(job.pk)


def run_sandbox_in_process(sandbox_input, stored_names, timeout_seconds):
    source, lines = io.BytesIO(), []
    sandbox_runner._stream_ciphertext(source, sandbox_input, stored_names)
    source.seek(0)
    parsed_input = SandboxInput.model_validate_json(sandbox_input.model_dump_json())
    sandbox_process.execute_request(parsed_input, source, lambda reply: lines.append(encode_reply(reply)), lambda: None)
    yield from map(decode_reply, lines)


def make_user(role="investigator", **columns):
    """Create a user with the password PASSWORD and a verified email address. `columns` override model fields.

    `role` is the prefix of its name and email address, and grants no permission.
    """
    number = next(_sequence)
    user = accounts.create_account(
        email=f"{role}{number}@example.org", name=f"{role.title()} {number}", password=PASSWORD
    )
    for name, value in columns.items():
        setattr(user, name, value)
    user.save()
    return user


def make_custodian(**columns):
    return make_user("custodian", is_custodian=True, **columns)


def make_operator():
    return make_user("operator", is_operator=True)


def make_team(actor=None, name="Simulated team"):
    return teams.create_team(actor=actor or make_user(), name=name)


def add_team_member(team, user):
    teams.invite_member(actor=team.members.first(), team=team, email=user.email)
    teams.join_team(actor=user, team=team)


def reset_sample_seeds(test_id):
    """Make the default seeds of `simulate_samples` depend on `test_id`, and not on the order of the tests."""
    global _sample_seeds
    _sample_seeds = itertools.count(zlib.crc32(test_id.encode()))


def simulate_samples(seed=None, patients=80):
    """Return a simulated sample table with `patients` rows. Each call differs unless `seed` is set."""
    rng = np.random.default_rng(next(_sample_seeds) if seed is None else seed)
    marker = rng.normal(size=patients)
    prefix = rng.integers(10**5, 10**6)
    return pd.DataFrame(
        {
            "id": [f"S{prefix}x{row}" for row in range(patients)],
            "marker": marker.round(5),
            "other": rng.normal(size=patients).round(5),
            "age": rng.integers(35, 80, patients),
            "grade": rng.choice(["1", "2"], patients),
            "site": rng.choice(["North", "South"], patients),
            "relapse": np.where(2.5 * marker + rng.logistic(size=patients) > 0, "yes", "no"),
        }
    )


def make_cohort_files(samples=None, **spec):
    """Return cohort.yaml (`spec` as JSON, which is valid YAML) and samples.csv (`samples`), keyed by path."""
    samples = simulate_samples() if samples is None else samples
    return {"cohort.yaml": json.dumps(COHORT | spec).encode(), "samples.csv": samples.to_csv(index=False).encode()}


def deposit_files(actor, files, **options):
    encrypted_files = {path: upload_encryption.encrypt_stream(path, io.BytesIO(data)) for path, data in files.items()}
    return cohorts.deposit_cohort(actor=actor, files=encrypted_files, **options)


def make_cohort(actor=None, samples=None, **spec):
    """Deposit `samples` as user `actor` and run the validation job. `spec` overrides fields of cohort.yaml.

    Return the cohort, whose custodian is `cohort.depositor`.
    """
    cohort = deposit_files(actor or make_custodian(), make_cohort_files(samples, **spec))
    run_pending_jobs()
    cohort.refresh_from_db()
    return cohort


def make_signature(team=None, **spec):
    team = team or make_team()
    return signatures.register_signature(
        actor=team.members.first(), team=team, spec=parse_spec(Signature, SIGNATURE | spec)
    )


def make_plan_spec(signature, cohort, **spec):
    return parse_spec(Plan, PLAN | {"signature": signature.pk, "cohorts": [cohort.pk]} | spec)


def make_study(state=StudyState.REPORTED, *, team=None, signature=None, cohort=None, embargo_until=None, **spec):
    """Create a study and advance it to `state`. A draft has a finished preflight; a running study has a queued job.

    `team`, `signature` and `cohort` are created if they are None. `spec` overrides fields of the plan. `embargo_until`
    is the end of the embargo that is set at the lock.
    """
    team = team or (signature.team if signature else make_team())
    plan = make_plan_spec(signature or make_signature(team), cohort or make_cohort(), **spec)
    study = plans.draft_study(actor=team.members.first(), team=team, spec=plan)
    run_pending_jobs()
    return advance_study(study, state, embargo_until=embargo_until)


def advance_study(study, state, *, embargo_until=None):
    """Advance `study` from its current state to `state`, locking a draft with `embargo_until`."""
    actor = study.team.members.first()
    study.refresh_from_db()
    while study.state != state:
        if study.state == StudyState.DRAFT:
            assert not study.plan.preflight.problems, study.plan.preflight.problems
            plans.lock_plan(actor=actor, study=study, digest=study.plan.digest, embargo_until=embargo_until)
        elif state == StudyState.WITHDRAWN:
            studies.withdraw_study(actor=actor, study=study, reason="The assay was discontinued.")
        elif study.state == StudyState.LOCKED:
            unblinding.request_unblinding(actor=actor, study=study)
        elif study.state == StudyState.REQUESTED:
            for approval in study.plan.approvals.filter(voided_at=None, state="pending"):
                unblinding.approve_unblinding(actor=approval.cohort.depositor, approval=approval)
            if overlap.get_held_studies().contains(study):
                run_pending_jobs()
                assert not overlap.get_held_studies().contains(study), overlap.get_overlap_status(study.plan)
        elif state == StudyState.FAILED:
            with mock.patch.object(
                sandbox_runner.SandboxRunner, "execute", side_effect=jobs.JobError("out-of-time", is_final=True)
            ):
                run_pending_jobs()
        else:
            assert study.state == StudyState.RUNNING, (study.state, study.failure)
            run_pending_jobs()
        study.refresh_from_db()
    return study
