from importlib import import_module

import pytest
from django.apps import apps

from audits.core.report.build import build_report
from audits.queries import published_results
from registry.core.studies.conclusions import draw_conclusion
from registry.db import immutability_triggers
from registry.models import Study
from tests.support import factories

NOT_ESTIMABLE_HYPOTHESIS = {"id": "H1", "role": "primary", "metric": "ppv", "above": 0.5}
UNMET_HYPOTHESIS = {"id": "H2", "role": "primary", "metric": "auc", "below": 0.5}


def make_undecided_study(*hypotheses, **options):
    """Return a study whose signature has, by default, an empty upper group, so that its PPV is not estimable.

    `hypotheses` default to `NOT_ESTIMABLE_HYPOTHESIS`. `options` are passed to `factories.make_study`.
    """
    signature = options.pop("signature", None) or factories.make_signature(
        groups={"cuts": [99], "labels": ["low", "high"]}
    )
    return factories.make_study(
        signature=signature, hypotheses=list(hypotheses or [NOT_ESTIMABLE_HYPOTHESIS]), **options
    )


@pytest.mark.parametrize(
    ("multiplicity", "verdicts", "expected"),
    [
        ("holm", "not-estimable", "not-estimable"),
        ("holm", "not-met not-met", "not-met"),
        ("holm", "not-estimable met", "met"),
        ("bonferroni", "not-estimable not-met", "inconclusive"),
        ("co-primary", "met met", "met"),
        ("co-primary", "met not-estimable", "not-estimable"),
        ("co-primary", "not-estimable not-met", "not-met"),
        ("fixed-sequence", "not-estimable not-met", "not-estimable"),
        ("fixed-sequence", "met not-estimable", "met"),
    ],
)
def test_draw_conclusion_combines_primary_verdicts(multiplicity, verdicts, expected):
    assert draw_conclusion(verdicts.split(), multiplicity) == expected


@pytest.mark.django_db
def test_not_estimable_study_is_never_shown_as_failed(client):
    study = make_undecided_study(cohort=factories.make_cohort(simulated=False))
    pages = ["/", "/studies/", study.get_absolute_url(), f"/api/v1/studies/{study.pk}/badge.svg", "/feed.xml"]
    texts = {url: client.get(url).text for url in [*pages, study.signature.get_absolute_url()]}
    texts["report"] = build_report(
        published_results.load_results(study), published_results.build_registration(study)
    ).model_dump_json()

    for name, text in texts.items():
        assert "not estimable" in text.lower(), name
        assert not any(phrase in text.lower() for phrase in ("not met", "did not meet", "did not succeed")), name
    body = client.get(f"/api/v1/studies/{study.pk}/").json()
    assert (body["success"], body["conclusion"]) == (False, "not-estimable")


@pytest.mark.django_db
def test_failure_is_not_hidden_by_not_estimable_hypothesis(client):
    assert (
        "Inconclusive: none met"
        in client.get(make_undecided_study(NOT_ESTIMABLE_HYPOTHESIS, UNMET_HYPOTHESIS).get_absolute_url()).text
    )
    assert "Criteria not met" in client.get(make_undecided_study(UNMET_HYPOTHESIS).get_absolute_url()).text


@pytest.mark.django_db
def test_migration_backfills_conclusions():
    studies = [make_undecided_study(), factories.make_study(), factories.make_study("locked")]
    immutability_triggers.drop_triggers("default")
    Study.objects.update(conclusion="")

    import_module("evaluations.migrations.0004_backfill_study_conclusion").backfill_conclusions(apps, None)

    assert [Study.objects.get(pk=study.pk).conclusion for study in studies] == ["not-estimable", "met", ""]
