"""Tests of studies on several cohorts, of which some or all stay at their sites."""

import io
import json
import zipfile
from datetime import timedelta

import pytest
from django.utils import timezone

from audits.core.bundle.file_format import MANIFEST_FILE_NAME, format_manifest
from audits.core.bundle.verification import TrustAnchors, VerificationError, verify_bundle
from audits.core.federation import merging
from audits.queries.bundles import build_bundle
from audits.queries.published_results import load_results
from evaluations.actions.evaluations import resume_run
from evaluations.actions.reproductions import request_reproduction
from prespec.operations.integrity import database_checks
from registry import jobs, keys
from registry.core.ledger.checkpoints import Signer
from registry.models import Job, SiteTask
from tests.audits.review_factories import Reviewer
from tests.support import factories
from tests.support.html_forms import get_page_text
from tests.support.sites import (
    POOLED_HYPOTHESIS,
    SiteMachine,
    approve_in_registry,
    draft_study,
    exchange_tasks,
    report_study,
    request_study,
)

NAMES = ("North", "South", "West")
RISK_SIGNATURE = {"risk": {"kind": "logistic"}}
SOUTH_HYPOTHESIS = {"id": "H2", "role": "primary", "metric": "auc", "where": {"cohort": "south"}, "above": 0.6}


def simulate_site(seed):
    samples = factories.simulate_samples(seed, patients=300)
    samples["id"] = "MARKED-ID-" + samples["id"]
    samples.loc[0, ["marker", "age", "grade", "site"]] = [0.123456789, 7654321, "MARKED-GRADE", "MARKED-SITE"]
    return samples.assign(notes="MARKED-NOTE")


def list_steps(members, site_keys=()):
    return [step.text for step in verify_bundle(members, TrustAnchors(keys.load_public_keys(), site_keys=site_keys))]


def unpack_bundle(study):
    archive = zipfile.ZipFile(io.BytesIO(build_bundle(study)))
    return {name: archive.read(name) for name in archive.namelist()}


def sign_again(files):
    """Return the members of a bundle with `files` and a valid manifest, as a dishonest operator could make."""
    header = files.pop(MANIFEST_FILE_NAME).decode().partition("\n")[0]
    return [*files.items(), (MANIFEST_FILE_NAME, keys.load_signer().sign(format_manifest(files, header)).encode())]


def test_three_site_study_agrees_with_central_analysis_and_sends_no_cell(network, tmp_path, client):
    samples = {name: simulate_site(seed) for seed, name in enumerate(NAMES)}
    sites = [SiteMachine.register_cohort(tmp_path / name, samples[name]) for name in NAMES]
    plan = {"hypotheses": [POOLED_HYPOTHESIS, SOUTH_HYPOTHESIS], "subgroups": ["grade"], "resamples": 400}
    study = report_study(sites, signature=factories.make_signature(**RISK_SIGNATURE), **plan)
    results = load_results(study)

    sent = b"".join(body for _, body in network.sent).decode()
    assert len(network.list_answers()) == 2 * len(sites)
    assert [marker for marker in ("MARKED", "123456789", "7654321") if marker in sent] == []
    logged_bodies = [
        json.loads(line)["body"]
        for site in sites
        for line in (site.state.directory / "sent.jsonl").read_text().splitlines()
    ]
    assert all(
        json.loads(body) in logged_bodies for path, body in network.sent if "/sites/" in path and "/poll/" not in path
    )

    deposits = [factories.make_cohort(samples=samples[name], name=name) for name in NAMES]
    central_study = draft_study(deposits, signature=factories.make_signature(**RISK_SIGNATURE), **plan)
    factories.run_pending_jobs()
    central_results = load_results(factories.advance_study(central_study, "reported"))
    assert [verdict.verdict for verdict in results.hypotheses] == ["met", "met"]
    assert [verdict.verdict for verdict in central_results.hypotheses] == ["met", "met"]
    pairs = [
        (central, estimate)
        for central in central_results.estimates
        if (central.where.cohort or central.where.pooled == "cohort") and central.estimate is not None
        if (estimate := results.find_estimate(*central.key)) and estimate.estimate is not None
        if not central.metric.endswith("_per_sd")
    ]
    assert {"auc", "oe_ratio", "calibration_slope", "risk", "sensitivity"} <= {
        central.metric for central, _ in pairs if central.where.pooled
    }
    for central, estimate in pairs:
        unit = 10.0 ** -min(central.decimals["estimate"], estimate.decimals["estimate"])
        # Rounding the pooled value's inputs can change its last digit.
        assert estimate.estimate == pytest.approx(central.estimate, abs=unit * 1.001 if central.where.pooled else 0)

    assert results.hypotheses[1].max_multiplier == 2
    statuses = {finding.rule: finding.status for finding in results.findings}
    assert (statuses["site-heterogeneity"], statuses["shared-identifiers"]) == ("passed", "not-checked")
    page_text = get_page_text(client.get(study.get_absolute_url()))
    assert all(text in page_text for text in ("AUC, by cohort", "Pooled over cohorts", "West. Results: relapse"))
    assert list(database_checks.find_document_errors()) == []


def test_mixed_study_is_published_verified_and_reproduced(network, tmp_path, client):
    site = SiteMachine.register_cohort(tmp_path / "North", simulate_site(1))
    study = report_study([site], [factories.make_cohort(samples=simulate_site(2), name="Deposited")])
    results = load_results(study)
    assert [(run.cohort, run.at_site) for run in results.cohort_runs] == [("North", True), ("Deposited", False)]
    assert (results.flow.analysed, results.find_estimate("auc", pooled="cohort").details["k"]) == (600, 2)

    files, site_key = unpack_bundle(study), site.state.load_signer().key
    assert any(
        "North signed its results with a key that you gave" in text for text in list_steps(files.items(), [site_key])
    )
    with pytest.raises(VerificationError, match="No results are signed with the site key"):
        list_steps(files.items(), [Signer.generate("other").key])
    path = f"sites/{site.cohort.pk}.json"
    with pytest.raises(VerificationError, match="another cohort, operation or document"):
        list_steps(sign_again(files | {path: files[path].replace(b'"analysed":300', b'"analysed":301')}))
    with pytest.raises(VerificationError, match="is not in the bundle"):
        list_steps(sign_again({name: content for name, content in files.items() if name != path}))

    anonymous_reviewer = Reviewer(study, anonymous=True)
    for path in ("results/", "bundle.zip", "report.pdf"):
        assert anonymous_reviewer.get(path).status_code == 200
    anonymous_text = anonymous_reviewer.get("results/").text + client.get(f"/reviews/{anonymous_reviewer.token}/").text
    assert "Pooled over cohorts" in anonymous_text
    assert [text for text in (site.cohort.pk, site_key.id.hex(), "North") if text in anonymous_text] == []

    reproduction = request_reproduction(actor=study.team.members.get(), study=study)
    exchange_tasks([site])
    reproduction.refresh_from_db()
    assert reproduction.answer == "same"


@pytest.mark.parametrize("field", ["estimates", "success", "findings"])
def test_verifier_rejects_results_that_the_registry_changed(site, monkeypatch, field):
    def change_results(study, releases, site_keys, merge_results=merging.merge_results):
        results = merge_results(study, releases, site_keys)
        changes = {
            "estimates": [results.estimates[0].model_copy(update={"estimate": 0.999}), *results.estimates[1:]],
            "success": not results.success,
            "findings": [finding for finding in results.findings if finding.status != "flagged"],
        }
        return results.model_copy(update={field: changes[field]})

    monkeypatch.setattr(merging, "merge_results", change_results)
    with pytest.raises(VerificationError, match="differs from what North signed"):
        list_steps(unpack_bundle(report_study([site])).items())


def test_results_wait_for_every_site_and_name_a_missing_one_at_the_deadline(network, tmp_path, client):
    sites = [SiteMachine.register_cohort(tmp_path / name, simulate_site(seed)) for seed, name in enumerate(NAMES)]
    west_hypothesis = SOUTH_HYPOTHESIS | {"role": "secondary", "where": {"cohort": "West"}}
    study = request_study(sites, deadline="2 weeks", hypotheses=[POOLED_HYPOTHESIS, west_hypothesis])
    for site in sites[:2]:
        site.approve_study(study)
    approve_in_registry(study)
    exchange_tasks(sites)
    status_text = client.get(f"/api/v1/studies/{study.pk}/").json()["next"]["text"]
    assert "runner of West (last seen" in status_text
    assert "has not approved this plan" in status_text
    assert "North" not in status_text
    assert client.get(f"/api/v1/studies/{study.pk}/results/").status_code != 200

    job = Job.objects.filter(kind="run")
    assert (job.get().due_at - job.get().created_at).days == 14
    SiteTask.objects.update(created_at=timezone.now() - timedelta(weeks=2))
    job.update(created_at=timezone.now() - timedelta(weeks=2), due_at=timezone.now())
    jobs.dispatch_due_jobs()
    factories.run_pending_jobs()
    study.refresh_from_db()
    results = load_results(study)
    assert (results.find_estimate("auc", pooled="cohort").n, results.hypotheses[1].verdict) == (600, "not-estimable")
    [finding] = [finding for finding in results.findings if finding.rule == "specimen-attrition"]
    assert (finding.severity, "No results arrived from West" in finding.summary) == ("major", True)
    assert any("West sent no results" in text for text in list_steps(unpack_bundle(study).items()))
    sites[2].answer_tasks()
    assert sites[2].state.list_evaluations() == []


def test_run_fails_and_can_be_resumed_if_only_the_deposited_cohort_has_results(site):
    study = request_study([site], [factories.make_cohort(name="Deposited")])
    approve_in_registry(study)
    factories.run_pending_jobs()
    for model in (Job, SiteTask):
        model.objects.update(created_at=timezone.now() - timedelta(days=31))
    jobs.dispatch_due_jobs(include_not_due=True)
    factories.run_pending_jobs()
    study.refresh_from_db()
    assert (study.state, study.failure) == ("failed", "no-site-answered")
    resume_run(actor=None, study=study)
    site.approve_study(study)
    exchange_tasks([site])
    study.refresh_from_db()
    assert study.state == "reported"


@pytest.mark.parametrize(
    ("hypothesis", "expected_text"),
    [
        ({"where": {}}, "no estimate combines their patients"),
        ({"metric": "odds_ratio", "where": {"pooled": "cohort", "group": "high"}}, "Only these metrics"),
        ({"where": {"cohort": "East"}}, "has no cohort 'East'"),
        ({"where": {"cohort": "North"}}, "No hypothesis uses 'Deposited'"),
    ],
)
def test_hypothesis_that_needs_shared_rows_fails_the_preflight(site, hypothesis, expected_text):
    deposit = factories.make_cohort(name="Deposited")
    study = draft_study([site.cohort, deposit], hypotheses=[POOLED_HYPOTHESIS | hypothesis])
    factories.run_pending_jobs()
    study.refresh_from_db()
    assert expected_text in " ".join(map(str, study.plan.preflight.problems))
