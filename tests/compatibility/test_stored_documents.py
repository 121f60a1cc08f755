"""Tests that stored documents load through format upgrades, without the validation that new input gets."""

from typing import ClassVar
from unittest import mock

import pytest

from audits.core.results import Results
from evaluations.actions.reproductions import request_reproduction
from registry.actions import plans, signatures
from registry.core.base.errors import InputError
from registry.core.specs.base import Spec
from registry.core.specs.loader import parse_spec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.specs.stored import UnsupportedFormatError, load_stored
from registry.core.studies.lifecycle import StudyState
from registry.models import Cohort
from tests.support import clients, factories

PLAN = factories.PLAN | {"signature": "SG-00000-00000", "cohorts": ["CO-00000-00000"]}


class VersionThreeSpec(Spec):
    """Version 2 renamed `name` to `title`, and version 3 replaced `percent` with `fraction`."""

    title: str
    fraction: float
    format: int = 3

    upgrades: ClassVar = (
        lambda document: {"title": document["name"], "percent": document["percent"]},
        lambda document: {"title": document["title"], "fraction": document["percent"] / 100},
    )


@pytest.mark.parametrize(
    "document",
    [
        {"name": "A", "percent": 50},
        {"title": "A", "percent": 50, "format": 2},
        {"title": "A", "fraction": 0.5, "format": 3},
    ],
)
def test_document_of_each_version_is_upgraded_to_the_current_one(document):
    original_document = dict(document)
    assert load_stored(VersionThreeSpec, document).to_document() == {"title": "A", "fraction": 0.5, "format": 3}
    assert document == original_document


@pytest.mark.parametrize(
    ("record_class", "document", "message"),
    [
        (Plan, PLAN | {"format": 2}, "format version 2"),
        (Results, {"format": 2}, "format version 2"),
        (Plan, PLAN | {"later_key": 1}, "the key 'later_key'"),
    ],
)
def test_document_of_a_later_release_is_rejected(record_class, document, message):
    with pytest.raises(UnsupportedFormatError, match=message):
        load_stored(record_class, document)


@pytest.mark.django_db
def test_study_that_current_validators_would_reject_is_evaluated_and_served():
    """Test documents that fail field and model validators, as stored ones do once a validator becomes stricter."""
    team, long_text = factories.make_team(), "x" * 301
    author = team.members.get()
    signature_document = factories.SIGNATURE | {"population": "x" * 10_001, "benefit": "high"}
    signature = signatures.register_signature(actor=author, team=team, spec=load_stored(Signature, signature_document))
    cohort = factories.make_cohort()
    plan_document = PLAN | {"signature": signature.pk, "cohorts": [cohort.pk], "title": " Untrimmed ", "resamples": 99}
    plan_document["hypotheses"] = [PLAN["hypotheses"][0] | {"id": long_text}]
    for spec_class, document in ((Signature, signature_document), (Plan, plan_document)):
        with pytest.raises(InputError):
            parse_spec(spec_class, document)

    with mock.patch.object(Cohort, "from_db", add_cohort_source(long_text)):
        study = plans.draft_study(actor=author, team=team, spec=load_stored(Plan, plan_document))
        factories.run_pending_jobs()
        factories.advance_study(study, StudyState.REPORTED)
        request_reproduction(actor=author, study=study)
        factories.run_pending_jobs()
        study_url = f"/api/v1/studies/{study.pk}"
        urls = [f"{study_url}/{name}" for name in ("", "results/", "estimates.csv", "report.pdf", "bundle.zip")]
        urls += [model.get_absolute_url() for model in (study, signature, cohort)]
        assert {url: clients.make_session_client().get(url).status_code for url in urls} == dict.fromkeys(urls, 200)

    results = study.evaluation.document
    assert (results["plan"]["title"], results["hypotheses"][0]["id"]) == (" Untrimmed ", long_text)
    assert results["cohorts"][0]["spec"]["sources"] == [long_text]
    assert study.reproductions.get().answer == "same"
    manuscript = {"study": study.pk, "claims": [{"metric": "auc", "estimate": "0.1"}]}
    assert clients.make_api_client().post("/api/v1/checks/", manuscript, format="json").status_code == 200


def add_cohort_source(source):
    """Return a replacement for `Cohort.from_db` that sets the loaded document's sources to `[source]`.

    The stored document cannot be edited, because database triggers make it immutable.
    """
    from_db = Cohort.from_db

    def load_cohort(*arguments):
        cohort = from_db(*arguments)
        if cohort.__dict__.get("document"):
            cohort.document["sources"] = [source]
        return cohort

    return load_cohort
