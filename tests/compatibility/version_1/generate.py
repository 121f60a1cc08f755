"""Write registry.tar.xz and digests.json with the code of Prespec 0.1.0. All data are simulated, all keys disposable.

This records how the two files were made; they are never regenerated. It runs only in a checkout of commit 9ce2b25:

    PYTHONPATH=. .venv/bin/python path/to/generate.py OUTPUT_DIRECTORY
"""

import json
import os
import subprocess
import sys
import tarfile
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest import mock

import django

PASSPHRASE = "a disposable passphrase"
ROOT = Path(mkdtemp(prefix="prespec-"))
os.environ.update(
    PRESPEC_HOME=str(ROOT / "home"), PRESPEC_BACKUP_PASSPHRASE=PASSPHRASE, DJANGO_SETTINGS_MODULE="prespec.settings"
)
PRESPEC = Path(sys.executable).with_name("prespec")

CENTROIDS = {"good": {"a": 1, "b": 2, "c": 4}, "bad": {"a": 3, "b": 2.5, "c": 1}}
STEPS = [
    {"kind": "linear", "weights": {"a": 1, "b": -0.5}},
    {"kind": "linear", "weights": {"a": 1}, "center": {"a": 2}, "scale": {"a": 3}, "max_missing": 0.5, "missing": 0},
    {"kind": "formula", "formula": "a + 2 * b", "max_missing": 0.5, "missing": "skip"},
    {"kind": "centroid", "centroids": CENTROIDS, "method": "pearson", "class": "bad"},
    {"kind": "nearest_centroid", "centroids": CENTROIDS, "method": "spearman"},
    {"kind": "pairs", "pairs": [["a", "b"]]},
    {"kind": "dirac", "templates": [["a", "b", 1, 0]]},
    {"kind": "gene_set", "genes": ["a", "b"], "method": "ssgsea"},
    {"kind": "call", "column": "call", "levels": ["low", "high"]},
    {"kind": "onnx", "model": "data:application/onnx;base64,AAAA", "inputs": ["a", "b"]},
]
LEARNERS = ["ridge", "lasso", "elastic_net", "tgd", "compound_covariate", "centroid", "pairs", "dirac"]
SELECTIONS = [
    {"kind": "univariate", "top": 20},
    {"kind": "intersection", "tests": [{"kind": "t", "p": 0.1}]},
    {"kind": "rfe", "top": [5, 10]},
]


def list_declared_specs():
    """Return (kind, document) pairs that use every spec class, with most keys left at their default."""
    from tests.factories import COHORT, PLAN, SIGNATURE

    description = {key: SIGNATURE[key] for key in ("name", "purpose", "population")}
    signatures = [description | {"steps": [{"name": "score"} | step]} for step in STEPS]
    signatures += [
        SIGNATURE | {"development": {"recipe": {"select": SELECTIONS, "learner": {"kind": learner}}}}
        for learner in LEARNERS
    ]
    signatures += [
        SIGNATURE | {"risk": {"kind": "logistic"}, "development": {"internal_validation": {"method": "split"}}},
        SIGNATURE
        | {
            "risk": {"kind": "cox", "baseline_survival": {"5 years": 0.8}, "from": "score"},
            "groups": {"quantiles": [0.5], "labels": ["low", "high"]},
            "test_vectors": [{"marker": 2, "expected_score": 3}],
            "reference": {"marker": {"mean": 0, "sd": 1}},
        },
    ]
    plan = PLAN | {"signature": "SG-00000-00000", "cohorts": "CO-00000-00000"}
    hypothesis = {"id": "H1", "role": "primary", "metric": "logrank", "where": {"horizon": "2 years"}}
    timed_plan = plan | {
        "horizons": ["5 years", "2 years"],
        "censor_at": "6 years",
        "target_mix": {"grade": {"1": 1, "2": 0}},
        "hypotheses": [hypothesis | {"significant": True}],
    }
    trial = COHORT | {
        "treatment": {"column": "arm", "control": "A", "treated": "B"},
        "endpoints": {"death": {"time": "days", "unit": "days", "status": "dead", "event": 1, "censored": 0}},
    }
    cohort = {key: COHORT[key] for key in ("name", "design", "samples", "id")}
    return [
        *(("signature", signature) for signature in signatures),
        *(("plan", document) for document in (plan, timed_plan)),
        *(("cohort", document) for document in (cohort, COHORT, trial)),
    ]


def write_digests(path):
    from registry.core.digests import digest
    from registry.core.specs.loading import parse_spec

    from registry.core.specs.schemas import SPECS

    rows = [
        {"kind": kind, "digest": digest(parse_spec(SPECS[kind], declared).document()), "declared": declared}
        for kind, declared in list_declared_specs()
    ]
    path.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


def draft_simulated_study(team, custodian, seed, *options):
    """Deposit the cohorts of `prespec simulate`, register its signature and draft its plan."""
    from registry.core.files import DiskFile
    from registry.core.submissions import read_submission

    from registry.actions import plans, signatures
    from tests import factories

    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory) / "study"
        size = ["--patients", "120", "--features", "25", "--sites", "3", "--seed", str(seed)]
        subprocess.run([PRESPEC, "simulate", *size, *options, directory], check=True)
        validation, development = (
            factories.deposit(
                custodian,
                {name: (parent / name).read_bytes() for name in ("cohort.yaml", "samples.csv", "expression.csv")},
            )
            for parent in (directory, directory / "development")
        )
        factories.work()
        submission = read_submission(DiskFile(directory / "plan.yaml"), [validation.pk], development.pk)
    author = team.members.first()
    signature = signatures.register_signature(by=author, team=team, spec=submission.signature)
    plan = submission.plan.model_copy(update={"signature": signature.pk, "resamples": 200})
    study = plans.draft_study(by=author, team=team, spec=plan)
    factories.work()
    return study


def sign_review(study):
    """Return the token of a review link whose review has one answered comment and is signed."""
    from audits.core.referee import STUDY, Conclusion
    from audits.review_file import ReviewFile
    from django.contrib.auth.models import AnonymousUser

    from audits.actions import review_links, reviews

    author, reviewer = study.team.members.first(), AnonymousUser()
    review, token = review_links.create_review_link(by=author, study=study, label="Reviewer 1", days=300_000)
    file = ReviewFile(review)
    comment = reviews.add_comment(by=reviewer, file=file, topic=STUDY, text="Are the data simulated?")
    review_links.answer_comment(by=author, comment=comment, text="Yes.")
    reviews.decide_comment(by=reviewer, comment=comment, disposition="dismissed", reason="Answered.")
    reviews.judge_items(by=reviewer, file=file, judgements=dict.fromkeys(file.items, ("adequate", "")))
    conclusion = Conclusion(recommendation="sound", summary="The plan was followed.", reviewer="Reviewer 1")
    reviews.sign_off(by=reviewer, file=ReviewFile(review), conclusion=conclusion)
    return token


def populate_registry():
    """Create a study in every state, and return the manifest of ids and credentials."""
    from registry.core.lifecycle import State

    from audits.actions.review_links import create_review_link
    from evaluations.actions.reproductions import queue_reproduction
    from registry import keys, rollback
    from registry.actions import cohorts, plans
    from tests import clients, factories

    investigator, custodian, operator = factories.make_user(), factories.make_custodian(), factories.make_operator()
    team = factories.make_team(investigator)
    studies = {
        "reported": factories.advance(draft_simulated_study(team, custodian, 1), State.REPORTED),
        "embargoed": factories.advance(
            draft_simulated_study(team, custodian, 2, "--binary", "--trial"),
            State.REPORTED,
            embargo_until=date(2999, 1, 1),
        ),
        "locked": factories.advance(draft_simulated_study(team, custodian, 3), State.LOCKED),
    }
    amended_spec = studies["locked"].plan.spec.model_copy(update={"thresholds": (0.3,)})
    amendment = plans.propose_plan(by=investigator, study=studies["locked"], spec=amended_spec)
    queue_reproduction(study=studies["reported"])
    factories.work()
    plans.amend_plan(by=investigator, study=studies["locked"], digest=amendment.digest, reason="Another threshold.")
    links = {
        "signed": sign_review(studies["reported"]),
        "anonymous": create_review_link(
            by=investigator, study=studies["embargoed"], label="Reviewer 2", anonymous=True, days=300_000
        )[1],
    }
    rejected_cohort = factories.make_cohort(custodian, id="absent_column")
    destroyed_cohort = factories.make_cohort(custodian)
    cohorts.destroy_data(by=custodian, cohort=destroyed_cohort)
    # The running study is last, so that its job stays queued.
    for state in (State.DRAFT, State.REQUESTED, State.WITHDRAWN, State.FAILED, State.RUNNING):
        studies[state.value] = factories.make_study(state, team=team, cohort=factories.make_cohort(custodian))
    users = {"investigator": investigator, "custodian": custodian, "operator": operator}
    manifest = {
        "passphrase": PASSPHRASE,
        "public_key": str(keys.public_keys()[0]),
        "studies": {name: study.pk for name, study in studies.items()},
        "cohorts": {"rejected": rejected_cohort.pk, "destroyed": destroyed_cohort.pk},
        "review_links": links,
        "tokens": {role: clients.token(user) for role, user in users.items()},
        "investigator": {"email": investigator.email, "password": factories.PASSWORD},
        "signature": factories.SIGNATURE,
    }
    rollback.remember()
    return manifest


def write_downloads(manifest):
    """Save the reported study's downloads, as a user of the API would have them."""
    from django.test import Client

    client = Client(headers={"Authorization": f"Bearer {manifest['tokens']['investigator']}", "Host": "localhost"})
    study_id = manifest["studies"]["reported"]
    study_url = f"/api/v1/studies/{study_id}"
    primary = client.get(f"{study_url}/results/").json()["hypotheses"][0]
    estimates = client.get(f"{study_url}/results/").json()["estimates"]
    estimate = next(row for row in estimates if (row["metric"], row["where"]) == (primary["metric"], {}))
    claim = {"metric": primary["metric"], "estimate": f"{estimate['estimate']:.3f}", "role": "primary"}
    manifest["manuscript"] = {"study": study_id, "claims": [claim]}
    responses = {
        "bundle.zip": client.get(f"{study_url}/bundle.zip"),
        "lock-receipt.json": client.get(f"{study_url}/receipts/1/"),
        "journal-check.json": client.post("/api/v1/checks/", manifest["manuscript"], content_type="application/json"),
        "checkpoint.txt": client.get("/api/v1/ledger/checkpoint"),
    }
    for name, response in responses.items():
        assert response.status_code == 200, (name, response.content)
        (ROOT / name).write_bytes(response.getvalue())


def write_postgresql_dump():
    """Restore the backup into PostgreSQL, and dump that database with its triggers."""
    from tests.services.servers import PostgreSQL, program, running

    with running(PostgreSQL) as (server,), TemporaryDirectory() as home:
        url = server.new_database()
        environment = os.environ | {"DATABASE_URL": url, "PRESPEC_HOME": home}
        subprocess.run([PRESPEC, "restore", ROOT / "backup"], env=environment, check=True)
        subprocess.run([program("pg_dump"), "--no-owner", "--file", ROOT / "postgresql.sql", url], check=True)


def main(output_directory):
    subprocess.run([PRESPEC, "manage", "prepare", "--verbosity", "0"], check=True)
    django.setup()
    from django.db import connection

    write_digests(output_directory / "digests.json")
    # The embargo and the review links must not expire, or the tests would depend on the date.
    with (
        mock.patch("registry.actions.plans._is_within_two_years", return_value=True),
        mock.patch("audits.actions.review_links.MOST_DAYS", 300_000),
    ):
        manifest = populate_registry()
    write_downloads(manifest)
    (ROOT / "manifest.json").write_text(json.dumps(manifest, indent=1))
    connection.close()
    subprocess.run([PRESPEC, "backup", ROOT / "backup"], check=True)
    write_postgresql_dump()
    with tarfile.open(output_directory / "registry.tar.xz", "w:xz") as archive:
        for path in sorted(ROOT.iterdir()):
            archive.add(path, path.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
