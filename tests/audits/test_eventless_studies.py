"""Tests that take a continuous and a multi-class study through the registry, from deposit to released report."""

from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from audits.queries.published_results import get_report_pdf, load_results
from registry.forms.column_mapping import build_field_name
from tests.support import clients, factories, guided_deposits
from tests.support.eventless_inputs import draw_class_columns, draw_continuous_columns
from tests.support.html_forms import open_form

pytestmark = pytest.mark.django_db

CLASS_SIGNATURE = {
    "purpose": "diagnostic",
    "groups": None,
    "steps": [{"name": f"step{index}", "kind": "formula", "formula": f"p{index}"} for index in range(3)],
    "class_probabilities": {"kind": "probability", "from": {f"c{index}": f"step{index}" for index in range(3)}},
}
VALUE_SIGNATURE = {
    "groups": None,
    "predicts": "value",
    "steps": [{"name": "last", "kind": "formula", "formula": "score"}],
}


def draw_samples(draw_columns):
    frame = pd.DataFrame(draw_columns(160, np.random.default_rng(2))).round(6)
    return frame.assign(id=[f"S{index:04}" for index in frame.index], site=["north", "south"] * 80)


def deposit_with_guidance(samples, outcome_column, contents, covariates, values):
    client = clients.make_session_client(factories.make_custodian())
    cohort = guided_deposits.upload_files(client, {"samples.csv": samples.to_csv(index=False).encode()})
    columns = {key: guided_deposits.COLUMN_FORM_DATA[key] for key in ("name", "design", "simulated", "id", "site")}
    columns |= {"status_1": outcome_column, "contents_1": contents, "name_1": "outcome"}
    columns |= {build_field_name("covariate", name): "number" for name in covariates}
    guided_deposits.map_columns(client, cohort, columns, values)
    response = open_form(client, f"/cohorts/{cohort.pk}/confirm/").submit({"checked": "on"})
    assert response.status_code == 200
    factories.run_pending_jobs()
    cohort.refresh_from_db()
    return cohort


def release_study(cohort, signature_fields, hypotheses):
    """Return the released results and the PDF's text of a study of `cohort`, after a journal check of it."""
    team = factories.make_team()
    signature = factories.make_signature(team, **signature_fields)
    plan = {"endpoints": ["outcome"], "hypotheses": hypotheses, "covariates": ["age"]}
    study = factories.make_study(team=team, signature=signature, cohort=cohort, **plan)
    client, results = clients.make_session_client(), load_results(study)
    assert [client.get(record.get_absolute_url()).status_code for record in (study, signature, cohort)] == [200] * 3
    claims = [
        {"metric": verdict.metric, "where": verdict.where.model_dump(), "role": verdict.role}
        | {"estimate": str(results.find_estimate(verdict.metric, verdict.where).estimate)}
        for verdict in results.hypotheses
    ]
    response = clients.make_api_client().post("/api/v1/checks/", {"study": study.pk, "claims": claims})
    assert {claim["status"] for claim in response.json()["claims"]} == {"match"}
    return results, " ".join(page.extract_text() for page in PdfReader(BytesIO(get_report_pdf(study))).pages)


def test_continuous_study_reaches_released_report():
    samples = draw_samples(draw_continuous_columns)
    cohort = deposit_with_guidance(samples, "value", "measurement", ["score", "age"], {})
    hypothesis = {"id": "H1", "role": "primary", "metric": "pearson_r", "above": 0.3, "assume": 0.7}
    results, text = release_study(cohort, VALUE_SIGNATURE, [hypothesis])
    assert results.find_estimate("pearson_r").is_consistent_with("estimate", samples.score.corr(samples.value))
    assert [verdict.verdict for verdict in results.hypotheses] == ["met"]
    assert "Pearson" in text


def test_multiclass_study_reaches_released_report():
    samples = draw_samples(draw_class_columns)
    values = guided_deposits.build_values("status1", "observed", **{str(index): f"c{index}" for index in range(3)})
    cohort = deposit_with_guidance(samples, "observed", "classes", ["p0", "p1", "p2", "age"], values)
    hypotheses = [
        {"id": "H1", "role": "primary", "metric": "accuracy", "above": 0.5, "assume": 0.72},
        {"id": "H2", "role": "secondary", "metric": "sensitivity", "where": {"class": "c1"}, "above": 0.95},
    ]
    results, text = release_study(cohort, CLASS_SIGNATURE, hypotheses)
    expected = np.mean(samples[["p0", "p1", "p2"]].to_numpy().argmax(axis=1) == samples.observed)
    assert results.find_estimate("accuracy").is_consistent_with("estimate", expected)
    assert [verdict.verdict for verdict in results.hypotheses] == ["met", "not-met"]
    assert "kappa" in text
