"""Tests of the statistical analysis plan that a study offers for download."""

import io

import docx
import pytest
from pypdf import PdfReader

from audits.core.report.document_model import Table
from audits.queries import published_results
from audits.queries.analysis_plans import build_study_analysis_plan
from evaluations.core.metrics import METRICS
from registry.actions import plans
from registry.models import Study
from tests.support import clients, factories
from tests.support.planned_cohorts import fulfil_cohort, make_planned_cohort

pytestmark = pytest.mark.django_db


def list_shell_labels(report):
    tables = [block for section in report.sections for block in section.blocks if isinstance(block, Table)]
    return [row.cells[0].text for table in tables if table.title.endswith("shell table") for row in table.rows]


def test_plan_written_before_the_data_lists_every_metric_that_is_reported():
    cohort = make_planned_cohort()
    study = factories.make_study("locked", cohort=cohort, covariates=["age"], subgroups=["grade"])
    labels = list_shell_labels(build_study_analysis_plan(study))
    fulfil_cohort(cohort)
    results = published_results.load_results(factories.advance_study(study, "reported"))

    expected_titles = {METRICS[estimate.metric].title for estimate in results.estimates}
    assert {title for title in expected_titles if not any(label.startswith(title) for label in labels)} == set()
    assert list_shell_labels(build_study_analysis_plan(Study.objects.get(pk=study.pk))) == labels


def test_both_formats_have_digest_sample_size_and_amendments():
    study = factories.make_study("locked", cohort=make_planned_cohort(), title="<b>Größe</b> & more")
    actor = study.team.members.get()
    plan = plans.propose_plan(actor=actor, study=study, spec=study.plan.spec.model_copy(update={"seed": 7}))
    factories.run_pending_jobs()
    plans.amend_plan(actor=actor, study=study, digest=plan.digest, reason="The ethics board asked for it.")

    client = clients.make_session_client(None)
    pdf, document = (
        io.BytesIO(client.get(f"/api/v1/studies/{study.pk}/sap.{kind}").content) for kind in ("pdf", "docx")
    )
    pdf_text = " ".join(page.extract_text() for page in PdfReader(pdf).pages)
    docx_text = " ".join(docx.Document(document).element.xpath("//w:t/text()"))
    for text in (pdf_text, docx_text):
        for expected in (plan.digest, "<b>Größe</b> & more", "The ethics board asked", "The study needs", "+seed: 7"):
            assert expected in " ".join(text.split())


def test_plan_on_deposited_cohort_gives_power_and_no_site_label():
    study = factories.make_study("draft")
    text = build_study_analysis_plan(study).model_dump_json()
    assert "Power on the deposited data" in text
    assert "At each site" in text
    assert "Draft: this plan is not locked" in text
    assert "North" not in text
