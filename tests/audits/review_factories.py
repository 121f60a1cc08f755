"""Factories for a study with marker names in every free-text field, and a client that reviews it."""

import io
import json
import zipfile
from contextlib import contextmanager
from datetime import timedelta

from click.testing import CliRunner
from django.db import transaction
from django.utils import timezone
from pypdf import PdfReader

from audits.actions.review_links import create_review_link
from prespec.cli import main
from registry import keys
from registry.actions import plans
from registry.core.studies.lifecycle import StudyState
from tests.support import factories
from tests.support.clients import make_api_client

AUTHOR_NAME, TEAM_NAME, INSTITUTION_NAME = "Zqauthor Zqsurname", "Zqteam Lab", "University of Zqtown"
"""The registry knows these names. The others that are planted below are in fields that it must withhold."""
EMBARGO_END = timezone.localdate() + timedelta(days=100)
REVIEW_URL_SUFFIXES = ("", "results/", "report.pdf", "bundle.zip", "referee-report.pdf")
CONCLUSION_DATA = {"recommendation": "qualified", "summary": "One <b>source</b> is shared."}


def make_named_study(embargo_until=EMBARGO_END):
    """Return a reported study with one amendment, whose team has an earlier failed study under embargo.

    `embargo_until` is the end of the embargo.
    """
    team = factories.make_team(factories.make_user(name=AUTHOR_NAME, institution=INSTITUTION_NAME), name=TEAM_NAME)
    signature = factories.make_signature(
        team,
        name="The Zqsurname score",
        population="Simulated patients of the University of Zqtown",
        rationale="As Zqmentor showed",
        steps=[{"name": "zqsurname_score", "kind": "linear", "weights": {"marker": 1.5}}],
        development={"sites": ["Zqclinic"], "sources": ["Zqtrial"]},
    )
    unmeetable_hypotheses = [{"id": "H1", "role": "primary", "metric": "auc", "above": 0.99}]
    failed_study = factories.make_study(
        signature=signature, title="Zqnickname first try", hypotheses=unmeetable_hypotheses, embargo_until=EMBARGO_END
    )
    samples = factories.simulate_samples(seed=1, patients=160).replace(
        {"North": "Zqnorth Hospital", "South": "Zqsouth"}
    )
    samples["technician"] = ["Zqtechnician", "Zqassistant"] * 80
    samples["day"] = ["2024-03-01"] * 80 + ["2024-05-17"] * 80
    samples["lot"] = ["Zqlot A", "Zqlot B", "884213", "884213"] * 40
    provenance = {"site": "site", "operator": "technician", "run_date": "day", "reagent_lot": "lot"}
    cohort = factories.make_cohort(samples=samples, name="Zqcohort", sources=["Zqtrial"], provenance=provenance)
    disclosures = {"funding": "Zqfunder", "conflicts": "Zqfirm", "code": "Zqforge", "prior_outcome_access": False}
    plan = {
        "title": "Zqteam's validation of the ZQSURNAME score",
        "subgroups": ["grade"],
        "disclosures": disclosures,
        "hypotheses": [
            {"id": "H1", "role": "primary", "metric": "auc", "above": 0.55, "assume": 0.8},
            {"id": "H2", "role": "secondary", "metric": "sensitivity", "above": 0.5},
        ],
    }
    study = factories.make_study(
        StudyState.LOCKED, signature=signature, cohort=cohort, embargo_until=embargo_until, **plan
    )
    amended_plan = plan | {"covariates": ["age"], "disclosures": disclosures | {"funding": "Zqcharity"}}
    author = team.members.get()
    proposal = plans.propose_plan(
        actor=author, study=study, spec=factories.make_plan_spec(signature, cohort, **amended_plan)
    )
    factories.run_pending_jobs()
    plans.amend_plan(actor=author, study=study, digest=proposal.digest, reason="Dr Zqsurname asked to adjust for age.")
    study = factories.advance_study(study, StudyState.REPORTED)
    study.earlier_failure = failed_study
    return study


@contextmanager
def module_transaction(django_db_blocker):
    """Wrap a module's shared rows in a transaction that is rolled back at the end."""
    with django_db_blocker.unblock(), transaction.atomic():
        yield
        transaction.set_rollback(True)


def make_link(study, **options):
    """Create a review link for `study` with `options`, and return the review and its token."""
    label = f"Zqreviewer {study.reviews.count() + 1}"
    return create_review_link(actor=study.team.members.first(), study=study, label=label, **options)


class Reviewer:
    def __init__(self, study, **options):
        self.review, self.token = make_link(study, **options)
        self.url = f"/api/v1/reviews/{self.token}/"
        self.authors_url = f"/api/v1/studies/{study.pk}/reviews/{self.review.pk}/"
        self.authors = make_api_client(study.team.members.first())
        self.user = factories.make_user("reviewer")

    def get(self, path=""):
        return make_api_client().get(self.url + path)

    def post(self, path, body=None):
        return make_api_client().post(self.url + path, body)

    def add_comment(self, topic="finding.shared-source", text="Is the trial the same?"):
        return self.post("comments/", {"topic": topic, "text": text}).json()["id"]

    def answer_comment(self, comment, text):
        return self.authors.post(f"{self.authors_url}comments/{comment}/answer/", {"text": text})

    def decide_comment(self, comment, disposition="dismissed"):
        return self.post(f"comments/{comment}/decide/", {"disposition": disposition, "reason": "It was explained."})

    def rate_all_items(self):
        checklist_items = self.get().json()["review"]["items"]
        return self.post(
            "judgements/",
            {
                "judgements": [
                    {"item": checklist_item["item"], "rating": "adequate"} for checklist_item in checklist_items
                ]
            },
        )

    def sign_review(self, client=None, **changes):
        return (client or make_api_client(self.user)).post(f"{self.url}sign-off/", CONCLUSION_DATA | changes)


def run_verify(content, directory, *options):
    (directory / "file").write_bytes(content)
    return CliRunner().invoke(
        main, ["verify", str(directory / "file"), "--key", str(keys.load_public_keys()[0]), *options]
    )


def extract_text(content):
    """Return all text in `content`, extracted from zip and PDF files where necessary."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return "\n".join(f"{name}\n{extract_text(archive.read(name))}" for name in archive.namelist())
    if content.startswith(b"%PDF"):
        pdf = PdfReader(io.BytesIO(content))
        metadata = json.dumps([dict(pdf.metadata), pdf.outline, pdf.xmp_metadata], default=str)
        return "\n".join([metadata, *(page.extract_text() for page in pdf.pages)])
    return content.decode()
